// Line charts. Plotly would read tags in users' text, so it gets numbers only. Names are in the page's own keys.
for (const element of document.querySelectorAll(".chart")) {
  const { lines, axes, stacked, ranges = [], level, picked } = JSON.parse(element.dataset.chart);
  const traces = lines.flatMap(({ x, y, low, high, dots, colour, marked }) => [
    low && {
      x: [...x, ...[...x].reverse()], y: [...high, ...[...low].reverse()],
      fill: "toself", fillcolor: `${colour}30`, mode: "none", hoverinfo: "skip",
    },
    { x, y, mode: marked ? "lines+markers" : "lines", line: { color: colour }, hoverinfo: "x+y", ...(stacked && { stackgroup: "all" }) },
    dots && { x: dots.map(([clips]) => clips), y: dots.map(([, gain]) => gain), mode: "markers", marker: { color: colour, size: 8 }, hoverinfo: "x+y" },
  ]).filter(Boolean);
  const rule = { type: "line", line: { dash: "dot", width: 1.5, color: "#1c2330" } };
  const shapes = [
    level != null && { ...rule, xref: "paper", x0: 0, x1: 1, y0: level, y1: level, label: { text: "whole pool", textposition: "start" } },
    picked != null && { ...rule, yref: "paper", x0: picked, x1: picked, y0: 0, y1: 1 },
  ].filter(Boolean);
  const annotations = picked == null ? [] : [{ x: picked, yref: "paper", y: 1, yanchor: "bottom", showarrow: false, text: `${picked.toLocaleString("en")} picked` }];
  Plotly.newPlot(element, traces, {
    showlegend: false, margin: { l: 56, r: 28, t: 22, b: 40 }, shapes, annotations, font: { family: "system-ui, sans-serif" },
    xaxis: { title: { text: axes[0] }, rangemode: "tozero", range: ranges[0] }, yaxis: { title: { text: axes[1] }, range: ranges[1] },
  }, { displayModeBar: false, responsive: true });
}
