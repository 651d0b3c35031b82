// An explorer's controls. The selection is the rows that pass all filters.

const SHORT_LEGEND = 20;
const MOST_IN_LEGEND = 300;
const ROWS_AT_ONCE = 30;
const TYPING_PAUSE = 200; // milliseconds

const figures = (n) => n.toLocaleString("en");
const tag = ({ number }) => element("small", {}, number < 0 ? "" : `\u00a0#${number}`);

/** The legend, the selection and the panel beside the map. */
class Explorer {
  constructor(content, view) {
    const { clusters, families, clusterOf } = content;
    Object.assign(this, { content, clusters, families, clusterOf });
    this.rows = new Rows(content);
    this.map = new DotMap(view, content, this.rows);
    this.byCluster = {
      name: "Cluster",
      labels: clusters.map((cluster) => cluster.title),
      colours: clusters.map((cluster) => cluster.colour),
      codes: clusterOf,
    };
    this.colourings = [this.byCluster, ...content.colourings];
    this.colouring = this.byCluster;
    // By "search", "area" or a colouring: a `label`, a `mask` of rows, and what was `picked`.
    this.filters = new Map();
    this.clicked = null;
    byId("colour").append(...this.colourings.map(({ name }) => new Option(clip(name, 40))));
    this.listenToControls();
    this.listenToMap(view.model);
    this.map.colour(this.colouring);
    this.update();
  }

  listenToControls() {
    byId("colour").onchange = ({ target }) => {
      this.colouring = this.colourings[target.selectedIndex];
      this.map.colour(this.colouring);
      this.update();
    };
    byId("search").oninput = ({ target }) => {
      clearTimeout(this.typing);
      this.typing = setTimeout(() => {
        const query = target.value.trim();
        this.filter("search", query && { label: `Search: ${query}`, mask: this.rows.search(query) });
      }, TYPING_PAUSE);
    };
    byId("move").onclick = () => this.use("move");
    byId("lasso").onclick = () => this.use("lasso");
    byId("zoom-in").onclick = () => this.map.zoom(2);
    byId("zoom-out").onclick = () => this.map.zoom(1 / 2);
    byId("whole").onclick = () => this.map.zoom(0);
    byId("clear").onclick = () => this.remove(...this.filters.keys());
    byId("more").onclick = () => this.listMore();
    byId("save").onclick = () => {
      const href = URL.createObjectURL(this.rows.csv(this.selection));
      element("a", { href, download: "selection.csv" }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60_000);
    };
  }

  listenToMap(plot) {
    plot.document.event_manager.subscribed_models.add(plot);
    const on = (name, handle) => plot.on_event(name, { execute: handle });
    on("mousemove", (event) => this.point(this.map.groupAt(event) ? null : this.map.rowAt(event), event));
    for (const name of ["mouseleave", "panstart", "wheel"]) on(name, () => this.point(null));
    on("tap", (event) => {
      const group = this.map.groupAt(event);
      const row = group ? null : this.map.rowAt(event);
      if (group) this.pickGroup(group);
      else if (row === null) this.remove(this.byCluster);
      else this.pickGroup(this.clusters[this.clusterOf[row]], row);
    });
    on("selectiongeometry", ({ geometry, final }) => {
      if (!final) return;
      this.filter("area", { label: "Drawn area", mask: this.map.within(geometry) });
      setTimeout(() => this.use("move"));
    });
  }

  /** Let dragging "move" the map, or draw a "lasso". */
  use(tool) {
    this.map.plot.document.get_model_by_name(tool).active = true;
    for (const id of ["move", "lasso"]) byId(id).setAttribute("aria-pressed", id === tool);
  }

  /** Show a row beside the pointer, or with null none. */
  point(row, event) {
    const tip = byId("tip");
    this.map.ring(row);
    tip.hidden = row === null;
    if (row === null) return;
    const cluster = this.clusters[this.clusterOf[row]];
    tip.replaceChildren(
      element("b", {}, dot(cluster.colour), cluster.title),
      element("div", { className: "faint" }, this.rows.name(row)),
      this.rows.preview(row, this.leadingColumns(row)),
    );
    const beside = (at, size, room) => `${at > room / 2 ? at - size - 14 : at + 14}px`;
    tip.style.left = beside(event.sx, tip.offsetWidth, tip.parentNode.clientWidth);
    tip.style.top = beside(event.sy, tip.offsetHeight, tip.parentNode.clientHeight);
  }

  /** The names of the columns to show first of a row: the colour's, and its cluster's own. */
  leadingColumns(row) {
    const lines = this.clusters[this.clusterOf[row]].tables[0]?.slice(1) ?? [];
    return [this.colouring.name, ...lines.map(([name]) => name.split(": ")[0])];
  }

  /** Select the rows of a family or a cluster, of which one may have been clicked. */
  pickGroup(group, clicked = null) {
    const isIn = this.clusters.map((one) => one === group || this.families[one.family] === group);
    const mask = Uint8Array.from(this.clusterOf, (c) => isIn[c]);
    this.filter(this.byCluster, { label: group.title, mask, picked: group }, clicked);
  }

  /** Select the rows of one entry of the legend. */
  pickEntry(code) {
    const { name, labels, codes } = this.colouring;
    const mask = Uint8Array.from(codes, (its) => its === code);
    this.filter(this.colouring, { label: `${name}: ${labels[code]}`, mask, picked: code });
  }

  /** Set a filter, or remove it if there is none. */
  filter(key, filter, clicked = null) {
    if (filter) this.filters.set(key, filter);
    else this.filters.delete(key);
    this.clicked = clicked;
    this.update();
  }

  remove(...keys) {
    if (keys.includes("search")) byId("search").value = "";
    for (const key of keys) this.filters.delete(key);
    this.clicked = null;
    this.update();
  }

  /** Mark the rows that pass all filters but the one with this key. */
  passing(key) {
    const passed = new Uint8Array(this.clusterOf.length).fill(1);
    for (const [its, { mask }] of this.filters) {
      if (its !== key) mask.forEach((passes, row) => (passed[row] &= passes));
    }
    return passed;
  }

  update() {
    if (!this.filters.has("search")) this.rows.words = [];
    this.map.selected = this.passing();
    this.selection = [];
    this.map.selected.forEach((isSelected, row) => isSelected && this.selection.push(row));
    this.map.redraw();
    this.showLegend();
    this.showSelection();
  }

  /** List the colours, with how many rows of each pass the other filters. */
  showLegend() {
    const { labels, colours, codes } = this.colouring;
    const totals = labels.map(() => 0);
    const counts = labels.map(() => 0);
    this.passing(this.colouring).forEach((passes, row) => {
      totals[codes[row]]++;
      counts[codes[row]] += passes;
    });
    const picked = this.filters.get(this.colouring)?.picked;
    const entry = (what, pick, count, className, ...label) => {
      const onclick = () => (what === picked ? this.remove(this.colouring) : pick.call(this, what));
      const number = element("span", { className: "faint" }, figures(count));
      const button = element("button", { className, onclick }, ...label, number);
      button.classList.toggle("empty", !count);
      button.setAttribute("aria-pressed", what === picked);
      return button;
    };

    const isByCluster = this.colouring === this.byCluster;
    // A short legend stays as it is. In a long one, empty lines would hide the others.
    const listed = labels.length > SHORT_LEGEND ? counts : totals;
    const present = [...labels.keys()].filter((code) => listed[code]);
    const largest = [...present].sort((a, b) => counts[b] - counts[a]).slice(0, MOST_IN_LEGEND);
    const familyOf = (code) => (isByCluster ? (this.clusters[code].family ?? this.families.length) : 0);
    const sum = (some) => some.reduce((total, code) => total + counts[code], 0);
    const entries = [];
    largest.sort((a, b) => familyOf(a) - familyOf(b) || a - b).forEach((code, place) => {
      const family = isByCluster && this.families[familyOf(code)];
      const members = family ? present.filter((other) => familyOf(other) === familyOf(code)) : [];
      const isMember = members.length > 1;
      if (isMember && (!place || familyOf(largest[place - 1]) !== familyOf(code))) {
        entries.push(entry(family, this.pickGroup, sum(members), "family", family.title));
      }
      const [what, pick] = isByCluster ? [this.clusters[code], this.pickGroup] : [code, this.pickEntry];
      const label = element("span", {}, labels[code], isByCluster ? tag(what) : "");
      entries.push(entry(what, pick, counts[code], isMember ? "member" : "", dot(colours[code]), label));
    });
    if (present.length > largest.length) {
      const rest = `${figures(present.length - largest.length)} smaller ones are not listed.`;
      entries.push(element("p", { className: "faint" }, rest));
    }
    const focused = [...byId("legend").children].indexOf(document.activeElement);
    byId("legend").replaceChildren(...entries);
    entries[focused]?.focus({ preventScroll: true });
  }

  /** Show the filters, the profile of any cluster that is picked, and the first selected rows. */
  showSelection() {
    const { noun, isSample } = this.content;
    const n = this.selection.length;
    const isFiltered = this.filters.size > 0;
    byId("count").textContent = `${figures(n)} ${isSample ? "sampled " : ""}${noun}${n === 1 ? "" : "s"}`;
    byId("clear").hidden = !isFiltered;
    byId("help").hidden = isFiltered;
    byId("save").disabled = !n;
    const chip = ([key, { label }]) =>
      element("button", { title: "Remove", onclick: () => this.remove(key) }, `${clip(label, 44)} ×`);
    byId("filters").replaceChildren(...[...this.filters].map(chip));

    const clicked = this.clicked === null ? [] : [this.card(this.clicked)];
    byId("clicked").replaceChildren(...clicked);
    const group = this.filters.get(this.byCluster)?.picked;
    byId("profile").replaceChildren(...(group ? this.profile(group) : []));
    const typical = (group?.typical ?? []).filter((row) => this.map.selected[row]);
    this.unlisted = isFiltered ? [...typical, ...this.selection.filter((row) => !typical.includes(row))] : [];
    const heading = n ? `Selected ${noun}s${typical.length ? ", typical ones first" : ""}` : "Nothing matches.";
    byId("rows").replaceChildren(isFiltered ? element("h3", {}, heading) : "");
    this.listMore();
    byId("details").scrollTop = 0;
  }

  /** The elements that describe a cluster or a family. */
  profile(group) {
    if (!group.colour) {
      const n = this.clusters.filter((cluster) => this.families[cluster.family] === group).length;
      const said = `A family of ${figures(n)} cluster${n === 1 ? "" : "s"}. Click a dot to see its own.`;
      return [element("h2", {}, group.title), element("p", {}, said)];
    }
    return [
      element("h2", {}, dot(group.colour), group.title, tag(group)),
      ...group.said.map((sentence) => element("p", {}, `${sentence}.`)),
      ...group.tables.map(([headings, ...lines]) => table(lines, headings)),
    ];
  }

  card(row) {
    const card = this.rows.card(row, this.leadingColumns(row));
    card.onmouseenter = () => this.map.ring(row);
    card.onmouseleave = () => this.map.ring(null);
    return card;
  }

  listMore() {
    byId("rows").append(...this.unlisted.splice(0, ROWS_AT_ONCE).map((row) => this.card(row)));
    byId("more").hidden = !this.unlisted.length;
  }
}

let explorer;
Promise.all([
  unpack(byId("content").textContent),
  Bokeh.embed.embed_item(JSON.parse(byId("figure").textContent), "plot"),
]).then(([content, views]) => {
  explorer = new Explorer(content, views.roots[0]);
  for (const id of ["content", "loading"]) byId(id).remove();
  requestAnimationFrame(() => document.body.removeAttribute("aria-busy"));
});
