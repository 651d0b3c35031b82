// An explorer's map. Bokeh moves, zooms and draws it; this fills its image and places the titles.

const INK = 0.1; // the share of the map that the dots in view would cover if none overlapped
const SMALLEST_RADIUS = 0.8;
const LARGEST_RADIUS = 4;
const DIMMED = 0xdadfe6; // of the rows that are not selected
const CLUSTER_ZOOM = 1.5; // from here on, clusters have titles in place of their families
const FEW_CLUSTERS = 12; // so many have their own titles at any zoom
const MOST_TITLES = 24;
const GAP = 10; // between titles, in pixels
const DOTS_FOR_A_MIDDLE = 4000;
const ROWS_WITH_TITLES = 60; // with so few dots in view, each is titled
const MANY_DOTS = 20000;
const REST = 250; // milliseconds after a move
const REACH = 12; // of the pointer, in pixels
const STRIDE = 1000003; // a prime above any number of rows, whose multiples shuffle them

/** A colour such as 0x3b6fb6 as the bytes of a pixel. */
const asPixel = (rgb) => ((rgb & 0xff) << 16) | (rgb & 0xff00) | (rgb >> 16);

/** Paint a disc for each of the `dots`, with its pixel of `colours`, onto an opaque image. */
function paint(image, width, dots, left, top, radius, colours) {
  const offsets = [];
  const opacities = []; // out of 256
  const reach = Math.ceil(radius);
  for (let down = -reach; down <= reach; down++) {
    for (let across = -reach; across <= reach; across++) {
      const cover = Math.min(radius + 0.5 - Math.hypot(across, down), 1);
      if (cover < 0.1) continue;
      offsets.push(down * width + across);
      opacities.push(Math.round(215 * cover));
    }
  }
  for (let i = 0; i < dots.length; i++) {
    const row = dots[i];
    const centre = top[row] * width + left[row];
    const redBlue = colours[row] & 0xff00ff;
    const green = colours[row] & 0xff00;
    for (let j = 0; j < offsets.length; j++) {
      const at = centre + offsets[j];
      const share = opacities[j];
      const old = image[at];
      const first = (Math.imul(redBlue, share) + Math.imul(old & 0xff00ff, 256 - share)) >>> 8;
      const second = (green * share + (old & 0xff00) * (256 - share)) >>> 8;
      image[at] = 0xff000000 | (first & 0xff00ff) | (second & 0xff00);
    }
  }
}

/** The dots and titles in a Bokeh plot. Positions on the screen are pixels within the plot. */
class DotMap {
  constructor(view, content, rows) {
    const { clusterOf, clusters, families, isGlobe } = content;
    Object.assign(this, { view, plot: view.model, rows, clusterOf, clusters, families });
    this.x = Float64Array.from(content.x);
    this.y = Float64Array.from(content.y);
    const n = this.x.length;
    // A file's rows are often sorted, and the last ones would hide the others.
    this.order = Int32Array.from(this.x, (_, i) => (i * STRIDE) % n);
    this.left = new Int32Array(n); // of each dot in the image
    this.top = new Int32Array(n);
    this.colours = new Int32Array(n);
    this.dimmed = new Int32Array(n).fill(asPixel(DIMMED));
    this.selected = new Uint8Array(n).fill(1);
    this.inView = new Int32Array(n);
    this.titles = new Map(); // their elements and sizes, by what they are the titles of
    this.shownTitles = [];

    const ends = (values) => [Math.min, Math.max].map((end) => values.reduce((a, b) => end(a, b)));
    this.bounds = [...ends(this.x), ...ends(this.y)];
    // Half way up a map of places, a kilometre east is as long as one north.
    const latitude = ((this.bounds[2] + this.bounds[3]) / 2) * (Math.PI / 180);
    this.stretch = isGlobe ? 1 / Math.max(Math.cos(latitude), 0.1) : 1;

    view.canvas_view.events_el.style.outline = "none";
    this.zoom(0);
    for (const range of [this.plot.x_range, this.plot.y_range]) {
      range.change.connect(() => this.moved());
    }
    for (const size of [this.plot.properties.inner_width, this.plot.properties.inner_height]) {
      size.change.connect(() => this.zoom(1));
    }
  }

  /** The units of y in a pixel when the whole map is in view. */
  get wholeScale() {
    const [west, east, south, north] = this.bounds;
    const { width, height } = this.view.frame.bbox;
    const across = (east - west) / this.stretch / Math.max(0.88 * width, 1);
    return Math.max(across, (north - south) / Math.max(0.84 * height, 1)) || 0.01;
  }

  /** Zoom about the middle by a factor, or with 0 to the whole map. */
  zoom(factor) {
    const { x_range: xs, y_range: ys } = this.plot;
    const { width, height } = this.view.frame.bbox;
    const [west, east, south, north] = factor ? [xs.start, xs.end, ys.start, ys.end] : this.bounds;
    this.zoomed = factor ? this.zoomed * factor : 1;
    const scale = this.wholeScale / this.zoomed;
    const around = (middle, span) => ({ start: middle - span / 2, end: middle + span / 2 });
    xs.setv(around((west + east) / 2, scale * this.stretch * Math.max(width, 1)));
    ys.setv(around((south + north) / 2, scale * Math.max(height, 1)));
  }

  /** Colour each row as the entry of a legend that its code names. */
  colour({ colours, codes }) {
    const pixels = colours.map((hex) => asPixel(parseInt(hex.slice(1), 16)));
    codes.forEach((code, row) => (this.colours[row] = pixels[code]));
  }

  /** Follow a move. On a dense screen, many dots are drawn coarsely until it has ended. */
  moved() {
    clearTimeout(this.resting);
    this.isCoarse = devicePixelRatio > 1 && this.x.length > MANY_DOTS;
    this.redraw();
    if (!this.isCoarse) return;
    this.resting = setTimeout(() => {
      this.isCoarse = false;
      this.redraw();
    }, REST);
  }

  /** Draw before the next frame, however often that is asked for. */
  redraw() {
    this.pending ??= requestAnimationFrame(() => {
      this.pending = null;
      if (this.view.frame.bbox.is_empty) return;
      this.drawTitles(this.drawDots());
      this.ring(null);
    });
  }

  /** Draw the dots in view, the selected ones on top, and return those. */
  drawDots() {
    const { x, y, left, top, order, selected, inView } = this;
    const { x_range: xs, y_range: ys } = this.plot;
    const box = this.view.frame.bbox;
    this.zoomed = (this.wholeScale * box.height) / (ys.end - ys.start);
    const sharpness = this.isCoarse ? 1 : Math.min(devicePixelRatio, 2);
    const margin = Math.ceil(LARGEST_RADIUS * sharpness); // so that no disc leaves the image
    const width = Math.round(box.width * sharpness);
    const height = Math.round(box.height * sharpness);
    const [west, south] = [xs.start, ys.start];
    const perX = width / (xs.end - west);
    const perY = height / (ys.end - south);
    let nLit = 0; // `inView` fills from both ends
    let firstDimmed = inView.length;
    for (let row = 0; row < x.length; row++) {
      const across = (x[row] - west) * perX;
      const up = (y[row] - south) * perY;
      left[row] = across >= 0 && across < width && up >= 0 && up < height ? across + margin : -1;
      top[row] = up + margin;
    }
    for (let i = 0; i < order.length; i++) {
      const row = order[i];
      if (left[row] >= 0) inView[selected[row] ? nLit++ : --firstDimmed] = row;
    }
    const lit = inView.subarray(0, nLit);
    const dimmed = inView.subarray(firstDimmed);
    this.nInView = lit.length + dimmed.length;
    const radius = (n) => {
      const covering = Math.sqrt((INK * box.width * box.height) / (Math.PI * n));
      return sharpness * Math.min(Math.max(covering, SMALLEST_RADIUS), LARGEST_RADIUS);
    };
    const shape = [height + 2 * margin, width + 2 * margin];
    const image = new Int32Array(shape[0] * shape[1]).fill(-1);
    paint(image, shape[1], dimmed, left, top, radius(this.nInView), this.dimmed);
    paint(image, shape[1], lit, left, top, radius(Math.sqrt(nLit * this.nInView)), this.colours);
    const { ndarray } = Bokeh.require("core/util/ndarray");
    this.plot.renderers[0].data_source.data = {
      image: [ndarray(image.buffer, { dtype: "uint32", shape })],
      x: [west - margin / perX],
      y: [south - margin / perY],
      dw: [shape[1] / perX],
      dh: [shape[0] / perY],
    };
    return lit;
  }

  /** The families, or else the clusters, of some dots, largest first, each with its title's row. */
  groupsOf(dots) {
    const { clusters, families, clusterOf } = this;
    const counts = new Int32Array(clusters.length);
    for (let i = 0; i < dots.length; i++) counts[clusterOf[dots[i]]]++;
    const byFamily = this.zoomed < CLUSTER_ZOOM && counts.filter(Boolean).length > FEW_CLUSTERS;
    const groupOf = clusters.map((cluster) => (byFamily && families[cluster.family]) || cluster);
    const sizes = new Map();
    counts.forEach((n, c) => n && sizes.set(groupOf[c], n + (sizes.get(groupOf[c]) ?? 0)));
    const some = dots.subarray(0, DOTS_FOR_A_MIDDLE);
    const middle = (group, size) => {
      if (this.left[group.middle] >= 0 && this.selected[group.middle]) return group.middle;
      if (size * MOST_TITLES < dots.length) return undefined; // strays of a group that is elsewhere
      return this.middleOf(some.filter((row) => groupOf[clusterOf[row]] === group));
    };
    return [...sizes]
      .filter(([group]) => group.middle !== null)
      .sort((a, b) => b[1] - a[1])
      .slice(0, 3 * MOST_TITLES)
      .map(([group, size]) => ({ group, row: middle(group, size) }))
      .filter(({ row }) => row !== undefined);
  }

  /** The one of some dots that is nearest to their median. */
  middleOf(dots) {
    const median = (places) => dots.map((row) => places[row]).sort()[dots.length >> 1];
    const [left, top] = [median(this.left), median(this.top)];
    const distance = (row) => Math.hypot(this.left[row] - left, this.top[row] - top);
    return dots.reduce((a, b) => (distance(b) < distance(a) ? b : a), dots[0]);
  }

  /** Show the titles of some dots' groups, and of the dots if they are few, as far as they fit. */
  drawTitles(dots) {
    const wanted = this.groupsOf(dots);
    if (this.nInView <= ROWS_WITH_TITLES && this.zoomed >= CLUSTER_ZOOM) {
      wanted.push(...Array.from(dots, (row) => ({ row })));
    }

    const box = this.view.frame.bbox;
    const { offsetLeft: middle, offsetTop: top, offsetWidth: width, offsetHeight: height } = byId("tools");
    const taken = [{ left: middle - width / 2, top, width, height }];
    const shown = [];
    for (const { group, row } of wanted) {
      const title = this.title(group, row);
      const [x, y] = this.onScreen(row);
      title.left = Math.min(Math.max(x - title.width / 2, box.left), box.right - title.width);
      const meets = (other) =>
        title.left < other.left + other.width + GAP && other.left < title.left + title.width + GAP &&
        title.top < other.top + other.height + GAP && other.top < title.top + title.height + GAP;
      const fitsAt = (top) => {
        title.top = top;
        return top >= box.top && top + title.height <= box.bottom && !taken.some(meets);
      };
      if (shown.length < MOST_TITLES && [y - title.height - 7, y + 7].some(fitsAt)) {
        shown.push(title);
        taken.push(title);
      }
    }
    for (const { node, left, top } of shown) node.style.translate = `${left | 0}px ${top | 0}px`;
    byId("titles").replaceChildren(...shown.map((title) => title.node));
    this.shownTitles = shown;
  }

  /** The title of a family or cluster, or else of a row. It is made and measured once. */
  title(group, row) {
    if (!this.titles.has(group ?? row)) {
      const text = group?.title ?? (this.rows.text(row) || this.rows.cell(this.rows.id, row));
      const className = !group ? "row" : group.colour ? "cluster" : "family";
      const node = element("div", { className }, clip(text, group ? 70 : 50));
      byId("titles").append(node);
      this.titles.set(group ?? row, { group, node, width: node.offsetWidth, height: node.offsetHeight });
    }
    return this.titles.get(group ?? row);
  }

  onScreen(row) {
    const { x_scale, y_scale } = this.view.frame;
    return [x_scale.compute(this.x[row]), y_scale.compute(this.y[row])];
  }

  /** Circle a row's dot, or with null none. */
  ring(row) {
    byId("ring").hidden = row === null;
    if (row === null) return;
    const [x, y] = this.onScreen(row);
    Object.assign(byId("ring").style, { left: `${x}px`, top: `${y}px` });
  }

  /** The family or cluster whose title is at an event of Bokeh's, if any. */
  groupAt({ sx, sy }) {
    const isHit = ({ left, top, width, height }) =>
      sx >= left && sx <= left + width && sy >= top && sy <= top + height;
    return this.shownTitles.find(isHit)?.group;
  }

  /** The nearest row within reach of an event, a selected one by preference; or null. */
  rowAt({ x, y }) {
    const reach = ((REACH * this.wholeScale) / this.zoomed) ** 2;
    let nearest = null;
    let least = Infinity;
    for (let row = 0; row < this.x.length; row++) {
      const squared = ((this.x[row] - x) / this.stretch) ** 2 + (this.y[row] - y) ** 2;
      const cost = this.selected[row] ? squared : squared + reach;
      if (squared < reach && cost < least) [nearest, least] = [row, cost];
    }
    return nearest;
  }

  /** Mark the rows within a lasso's polygon. */
  within({ x, y }) {
    const { point_in_poly } = Bokeh.require("core/hittest");
    const isInside = (_, row) => this.left[row] >= 0 && point_in_poly(this.x[row], this.y[row], x, y);
    return Uint8Array.from(this.x, isInside);
  }
}
