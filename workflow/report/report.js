// Users' text reaches the page only through textContent. Plotly, which would read tags in it, gets numbers only.
const { domains, ids, groups, captions, points } = JSON.parse(document.getElementById("data").textContent);
const [map, search, count, results] = ["map", "search", "count", "results"].map((id) => document.getElementById(id));
const buttons = [...document.querySelectorAll("#legend button")];
const searchable = ids.map((id, clip) => `${id} ${captions[clip]}`.toLowerCase());
const MOST_LISTED = 40;
let chosenDomain = null;
let matches = [];

function list(clips) {
  results.replaceChildren(...clips.slice(0, MOST_LISTED).map((clip) => {
    const item = document.createElement("li");
    const label = document.createElement("small");
    label.textContent = `${ids[clip]} · ${domains[groups[clip]].name}`;
    item.style.setProperty("--colour", domains[groups[clip]].colour);
    item.append(label, document.createTextNode(captions[clip]));
    return item;
  }));
  results.scrollTop = 0;
}

function trace(clips, marker) {
  return {
    type: "scatter", mode: "markers", hoverinfo: "none", customdata: clips,
    x: clips.map((clip) => points[clip][0]), y: clips.map((clip) => points[clip][1]),
    marker: { size: ids.length < 300 ? 10 : 5, ...marker },
  };
}

function draw() {
  const matching = new Set(matches);
  const others = trace([...ids.keys()].filter((clip) => !matching.has(clip)), { color: "#e3e6eb" });
  const coloured = domains.map(({ colour }, group) =>
    trace(matches.filter((clip) => groups[clip] === group), { color: colour, opacity: 0.75 }));
  const axis = () => ({ visible: false, range: [-0.04, 1.04] });
  const layout = { showlegend: false, margin: { l: 0, r: 0, t: 0, b: 0 }, xaxis: axis(), yaxis: axis(), hovermode: "closest", uirevision: 1 };
  return Plotly.react(map, [others, ...coloured], layout, { displayModeBar: false, responsive: true });
}

function update() {
  // Quotes keep words together: "no pedestrians".
  const words = (search.value.toLowerCase().match(/"[^"]+"|[^\s"]+/g) ?? []).map((word) => word.replaceAll('"', ""));
  matches = [...ids.keys()].filter((clip) =>
    (chosenDomain === null || groups[clip] === chosenDomain) && words.every((word) => searchable[clip].includes(word)));
  count.textContent = `${matches.length.toLocaleString("en")} of ${ids.length.toLocaleString("en")} clips`;
  list(matches);
  return map && draw();
}

buttons.forEach((button, group) => button.addEventListener("click", () => {
  chosenDomain = chosenDomain === group ? null : group;
  buttons.forEach((other, index) => other.setAttribute("aria-pressed", index === chosenDomain));
  update();
}));
let typing;
search.addEventListener("input", () => {
  clearTimeout(typing);
  typing = setTimeout(update, 120);
});
update()?.then(() => map.on("plotly_hover", ({ points: [{ customdata: hovered }] }) =>
  list([hovered, ...matches.filter((clip) => clip !== hovered)])));
