// The filters and pins live in the address, after "#", so that Back, reload and a copied link all keep them.
const NO_FILTERS = { q: "", domain: "", keyword: "", only: "", lasso: "" };

function readState() {
  const fields = new URLSearchParams(location.hash.slice(1));
  const filters = Object.keys(NO_FILTERS).map((name) => [name, fields.get(name) ?? ""]);
  return { ...Object.fromEntries(filters), pin: fields.getAll("pin") };
}

/** Each change is a step for Back, unless it `amends` the one before. */
function writeState(changes, amends = false) {
  const entries = Object.entries({ ...readState(), ...changes });
  const fields = new URLSearchParams(entries.flatMap(([name, value]) => [value].flat().filter(Boolean).map((each) => [name, each])));
  if (`${fields}` !== location.hash.slice(1)) history[amends ? "replaceState" : "pushState"](null, "", `#${fields}`);
}

/** A lasso is kept as its corners on the map, `x_y_x_y…`, which stays short however many clips it holds. */
function formatLasso({ x, y }) {
  return x.flatMap((each, at) => [each.toFixed(4), y[at].toFixed(4)]).join("_");
}

function parseLasso(text) {
  const numbers = text.split("_").map(Number);
  const isPolygon = numbers.length >= 6 && numbers.length % 2 === 0 && numbers.every(Number.isFinite);
  return isPolygon ? numbers.flatMap((x, at) => (at % 2 ? [] : [[x, numbers[at + 1]]])) : null;
}
