// The list of clips and its filters. A clip is a position in `data.ids`, where the picks come first, by rank.
// Users' text reaches the page only as text nodes.
const LISTED_AT_ONCE = 40, TYPING_MS = 150;
const byId = (id) => document.getElementById(id);
const all = (selector) => [...document.querySelectorAll(selector)];
const format = (number) => number.toLocaleString("en");
const countClips = (number) => `${format(number)} clip${number === 1 ? "" : "s"}`;

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter(Boolean));
  return element;
}

class Explorer {
  constructor(data) {
    this.data = data;
    this.search = new CaptionSearch(data.index, data.captions);
    this.positions = new Map(data.ids.map((id, clip) => [id, clip]));
    this.pictures = new Map(all("[data-clip] img").map((image) => [image.closest("[data-clip]").dataset.clip, image.src]));
    this.map = byId("map") && new ClipMap(byId("map"), data, {
      hover: (clip, event) => this.showTooltip(clip, event),
      click: (clip) => this.togglePin(clip),
      lasso: (corners) => this.change({ lasso: formatLasso(corners) }),
    });
    this.listen();
    this.restore();
  }

  listen() {
    const box = byId("search");
    box.addEventListener("input", () => {
      clearTimeout(this.timer);
      this.timer = setTimeout(() => {
        this.change({}, this.isTyping);
        this.isTyping = true;
      }, TYPING_MS);
    });
    box.addEventListener("change", () => this.change({}, this.isTyping));
    window.addEventListener("popstate", () => this.restore());
    for (const button of all("#legend button")) {
      const { name, value } = button;
      button.onclick = () => this.change({ [name]: readState()[name] === value ? "" : value });
    }
    // Buttons elsewhere on the page start afresh with one filter.
    for (const button of all("button.jump")) {
      button.onclick = () => {
        box.value = "";
        this.change({ ...NO_FILTERS, [button.name]: button.value });
        byId("clips").scrollIntoView();
      };
    }
    byId("clear").onclick = () => {
      box.value = "";
      this.change(NO_FILTERS);
    };
    byId("more").onclick = () => this.listMore(this.shown + 5 * LISTED_AT_ONCE);
    byId("copy").onclick = () => this.copyIds();
    byId("download").onclick = () => this.download();
  }

  change(changes, amends = false) {
    clearTimeout(this.timer);
    this.isTyping = false;
    const before = location.hash;
    writeState({ q: byId("search").value, ...changes }, amends);
    if (location.hash !== before) this.update();
  }

  restore() {
    clearTimeout(this.timer);
    this.isTyping = false;
    byId("search").value = readState().q;
    this.update();
  }

  togglePin(clip) {
    const id = this.data.ids[clip], { pin } = readState();
    this.change({ pin: pin.includes(id) ? pin.filter((each) => each !== id) : [...pin, id] });
  }

  /** The clips that a query finds, its clauses, and how it was read. */
  find(query) {
    const { ids } = this.data, text = query.trim(), clips = [...ids.keys()];
    const findIds = (holds, reading) => ({ clips: clips.filter((clip) => holds(ids[clip])), clauses: [], reading });
    if (!text) return findIds(() => true, "");
    if (text.startsWith("id:")) return findIds((id) => id.includes(text.slice(3).trim()), "Searched the ids.");
    let found;
    try {
      const clauses = this.search.parser.parse(query);
      const reading = `Read as: ${clauses.map(describeClause).join(" and ")}`;
      found = { clips: clips.filter((clip) => this.search.matches(clip, clauses)), clauses, reading };
    } catch (error) {
      if (!(error instanceof QueryError)) throw error;
      found = findIds(() => false, error.message);
    }
    return !found.clips.length && this.positions.has(text) ? findIds((id) => id === text, "Read as a clip's id.") : found;
  }

  update() {
    const { groups, domains, points, picks } = this.data, state = readState();
    const { clips, clauses, reading } = this.find(state.q);
    const keyword = state.keyword ? [this.search.parseKeyword(state.keyword)] : [];
    const lasso = this.map && parseLasso(state.lasso);
    const pinned = state.pin.map((id) => this.positions.get(id)).filter((clip) => clip !== undefined);
    const listed = clips.filter((clip) =>
      (!state.domain || domains[groups[clip]].name === state.domain)
      && (state.only !== "picked" || clip < picks.length)
      && (state.only !== "pinned" || pinned.includes(clip))
      && (!lasso || isInside(points[clip], lasso))
      && this.search.matches(clip, keyword));
    // Pinning a clip far down the list must not lose the reader's place.
    const isSameList = `${listed}` === `${this.listed}`, { scrollTop } = byId("results");
    Object.assign(this, { listed, pinned, clauses: [...clauses, ...keyword] });
    byId("list").replaceChildren();
    this.listMore(isSameList ? this.shown : LISTED_AT_ONCE);
    byId("results").scrollTop = isSameList ? scrollTop : 0;
    byId("pinned").replaceChildren(...pinned.slice(-1).map((clip) => this.renderClip(clip)));
    byId("count").textContent = `${format(listed.length)} of ${countClips(this.data.ids.length)}`;
    byId("reading").textContent = reading;
    byId("coverage").textContent = this.describeCoverage(state);
    this.showFilters(state, lasso);
    this.showTooltip(null);
    this.map?.draw(listed, pinned, lasso);
  }

  showFilters(state, lasso) {
    for (const button of all("#legend button")) button.setAttribute("aria-pressed", state[button.name] === button.value);
    byId("only-pinned").textContent = `Pinned (${this.pinned.length})`;
    byId("only-pinned").hidden = !this.pinned.length && state.only !== "pinned";
    const chip = (name, label) => make("button", { onclick: () => this.change({ [name]: "" }) }, `${label} ×`);
    byId("chips").replaceChildren(...[state.keyword && chip("keyword", `Keyword: ${state.keyword}`), lasso && chip("lasso", "Lasso")].filter(Boolean));
    byId("clear").hidden = Object.keys(NO_FILTERS).every((name) => !state[name]);
    byId("copy").textContent = "Copy ids";
    byId("copy").disabled = byId("download").disabled = !this.listed.length;
  }

  /** On a sampled page, what the count leaves out. */
  describeCoverage({ q, keyword, lasso, domain, only }) {
    const { ids, total, picks, picked, domains, is_drawn: isDrawn } = this.data;
    if (only === "picked") return picks.length < picked ? `This page holds only ${format(picks.length)} of the ${format(picked)} picks.` : "";
    if (ids.length === total || only === "pinned") return "";
    const sample = `This page holds a sample of the ${countClips(total)}`;
    if (!(q || keyword || lasso)) {
      const size = domains.find(({ name }) => name === domain)?.size;
      return `${sample}${size ? `, of which this domain has ${format(size)}` : ""}.`;
    }
    const drawn = this.listed.filter((clip) => isDrawn[clip]).length;
    const estimate = Number(((drawn * total) / isDrawn.filter(Boolean).length).toPrecision(2));
    return `${sample}, so it cannot count them all${drawn >= 10 ? `: it suggests about ${format(estimate)}` : ""}. “drivemosaic find” counts every clip.`;
  }

  listMore(upTo) {
    const list = byId("list"), { listed } = this;
    this.shown = upTo;
    list.append(...listed.slice(list.children.length, upTo).map((clip) => this.renderClip(clip)));
    byId("more").hidden = upTo >= listed.length;
    byId("more").textContent = `Showing ${format(upTo)} of ${format(listed.length)}. Show more`;
  }

  renderClip(clip, hasButton = true) {
    const { ids, groups, domains, captions, picks, splits } = this.data;
    const { name, colour } = domains[groups[clip]], pick = picks[clip], text = captions[clip];
    const caption = make("span", { className: "text" });
    let end = 0;
    for (const range of this.search.findHighlights(clip, this.clauses)) {
      caption.append(text.slice(end, range[0]), make("mark", {}, text.slice(...range)));
      end = range[1];
    }
    caption.append(text.slice(end));
    const item = make("li", { className: "clip" },
      hasButton && make("button", { onclick: () => this.togglePin(clip) }, this.pinned.includes(clip) ? "Unpin" : "Pin"),
      this.pictures.has(ids[clip]) && make("img", { src: this.pictures.get(ids[clip]), alt: "" }),
      make("small", {}, pick && make("span", { className: "rank" }, `#${pick.rank}`),
        make("span", { className: "id" }, ids[clip]), ` · ${name}`, splits[clip] && ` · ${splits[clip]} set`),
      pick && make("small", { className: "why" }, pick.why),
      caption);
    item.style.setProperty("--colour", colour);
    return item;
  }

  showTooltip(clip, event) {
    const tooltip = byId("tooltip");
    tooltip.replaceChildren(...(clip === null ? [] : [this.renderClip(clip, false)]));
    if (clip === null) return;
    tooltip.style.left = `${Math.max(0, Math.min(event.clientX + 16, innerWidth - tooltip.offsetWidth - 24))}px`;
    tooltip.style.top = `${Math.max(0, Math.min(event.clientY + 16, innerHeight - tooltip.offsetHeight - 8))}px`;
  }

  // The table's cells come from Python's CSV writer, so no spreadsheet runs one as a formula.
  async copyIds() {
    const ids = this.listed.map((clip) => this.data.table[clip + 1][0]);
    const text = ids.map((id) => (/["\t\r\n]/.test(id) ? quoteCell(id) : id)).join("\n");
    try {
      await navigator.clipboard.writeText(text);
      byId("copy").textContent = `Copied ${format(ids.length)}`;
    } catch {
      byId("copy").textContent = "The browser refused: download them";
    }
  }

  download() {
    const { table } = this.data;
    const lines = [table[0], ...this.listed.map((clip) => table[clip + 1])].map((cells) => `${cells.map(quoteCell)}\n`);
    make("a", { href: URL.createObjectURL(new Blob(lines, { type: "text/csv" })), download: "clips.csv" }).click();
  }
}

function quoteCell(cell) {
  return cell && `"${cell.replaceAll('"', '""')}"`;
}

async function openExplorer() {
  const bytes = Uint8Array.from(atob(byId("packed").textContent), (letter) => letter.charCodeAt(0));
  const packed = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
  return new Explorer({ ...JSON.parse(byId("data").textContent), ...packed });
}

const explorer = openExplorer();
