// Plotly would read tags in users' text, so it gets numbers only. Names are in the page's own keys.
for (const element of document.querySelectorAll(".chart")) {
  const { lines, axes, stacked, range, level } = JSON.parse(element.dataset.chart);
  const traces = lines.flatMap(({ x, y, low, high, dots, colour, marked }) => [
    low && {
      x: [...x, ...[...x].reverse()], y: [...high, ...[...low].reverse()],
      fill: "toself", fillcolor: `${colour}30`, mode: "none", hoverinfo: "skip",
    },
    { x, y, mode: marked ? "lines+markers" : "lines", line: { color: colour }, hoverinfo: "x+y", ...(stacked && { stackgroup: "all" }) },
    dots && { x: dots.map(([clips]) => clips), y: dots.map(([, gain]) => gain), mode: "markers", marker: { color: colour, size: 8 }, hoverinfo: "x+y" },
  ]).filter(Boolean);
  const wholePool = { type: "line", xref: "paper", x0: 0, x1: 1, y0: level, y1: level, line: { dash: "dot", width: 1 }, label: { text: "whole pool", textposition: "start" } };
  Plotly.newPlot(element, traces, {
    showlegend: false, margin: { l: 56, r: 8, t: 16, b: 40 }, shapes: level == null ? [] : [wholePool],
    xaxis: { title: { text: axes[0] }, rangemode: "tozero" }, yaxis: { title: { text: axes[1] }, range },
  }, { displayModeBar: false, responsive: true });
}
