// The map of captions. Plotly would read tags in users' text, so it gets numbers only.
const INK = "#1c2330", FADED = "#e3e6eb";

class ClipMap {
  /** `handlers` has `hover(clip, event)`, with null on leaving, `click(clip)` and `lasso(corners)`. */
  constructor(element, data, handlers) {
    Object.assign(this, { element, data, handlers });
  }

  async draw(listed, pinned, lasso) {
    const { ids, groups, points, domains, picks } = this.data;
    const size = ids.length < 300 ? 9 : 5, isListed = new Set(listed);
    const trace = (clips, marker) => ({
      type: "scatter", mode: "markers", hoverinfo: "none", customdata: clips, marker: { size, ...marker },
      x: clips.map((clip) => points[clip][0]), y: clips.map((clip) => points[clip][1]),
    });
    const byDomain = (clips, marker) => domains.map(({ colour }, group) =>
      trace(clips.filter((clip) => groups[clip] === group), { color: colour, ...marker }));
    const traces = [
      trace([...ids.keys()].filter((clip) => !isListed.has(clip)), { color: FADED }),
      ...byDomain(listed.filter((clip) => clip >= picks.length), { opacity: picks.length ? 0.45 : 0.75 }),
      ...byDomain(listed.filter((clip) => clip < picks.length), { symbol: "diamond", size: size + 2, line: { color: INK, width: 1 } }),
      { ...trace(pinned, { symbol: "circle-open", size: size + 12, color: INK, line: { width: 2 } }), hoverinfo: "skip" },
    ];
    const axis = () => ({ visible: false, range: [-0.04, 1.04] });
    const isFirst = !this.element.data;
    await Plotly.react(this.element, traces, {
      showlegend: false, margin: { l: 0, r: 0, t: 24, b: 0 }, hovermode: "closest", dragmode: "lasso",
      // Zoom stays from one drawing to the next. Plotly's own selection goes, as the state has it.
      xaxis: { ...axis(), uirevision: 1 }, yaxis: { ...axis(), uirevision: 1 }, selections: [],
      shapes: lasso ? [{ type: "path", path: `M${lasso.join("L")}Z`, line: { color: INK, width: 1, dash: "dot" } }] : [],
    }, { responsive: true, displaylogo: false, displayModeBar: true, modeBarButtons: [["lasso2d", "zoom2d", "pan2d", "resetScale2d"]] });
    if (isFirst) this.listen();
  }

  listen() {
    const { element, handlers } = this;
    element.on("plotly_hover", ({ points, event }) => handlers.hover(points[0].customdata, event));
    element.on("plotly_unhover", () => handlers.hover(null));
    element.on("plotly_click", ({ points }) => handlers.click(points[0].customdata));
    // Plotly is still finishing the drag when it reports it.
    element.on("plotly_selected", (selected) => selected?.lassoPoints && setTimeout(handlers.lasso, 0, selected.lassoPoints));
  }
}

/** The even-odd rule. */
function isInside([x, y], corners) {
  const crossed = corners.filter(([x1, y1], at) => {
    const [x0, y0] = corners.at(at - 1);
    return y0 > y !== y1 > y && x < x0 + ((x1 - x0) * (y - y0)) / (y1 - y0);
  });
  return crossed.length % 2 === 1;
}
