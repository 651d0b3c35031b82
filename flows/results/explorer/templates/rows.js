// An explorer's rows: unpack, search, show and save them. Users' text only ever becomes text nodes.
"use strict";

const PREVIEW_LENGTH = 160;
const PREVIEW_CELLS = 4;

const byId = (id) => document.getElementById(id);
const clip = (text, length) =>
  text.length > length ? `${text.slice(0, length - 1).replace(/[\ud800-\udbff]$/, "")}…` : text;

/** Make an element with some properties, and children that are elements or text. */
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** Make a legend's dot. */
const dot = (colour) => element("i", { className: "dot", style: `background: ${colour}` });

/** Make a table of lines of text, under any headings. */
function table(lines, headings = []) {
  const line = (tag, cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, cell)));
  return element("table", {}, line("th", headings), ...lines.map((cells) => line("td", cells)));
}

/** Read the JSON that content.py has packed. */
function unpack(base64) {
  const binary = atob(base64);
  const bytes = new Uint8Array(binary.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = binary.charCodeAt(i);
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("gzip"))).json();
}

/** The cells of all rows. A row is known by its place, from 0. */
class Rows {
  constructor({ columns, clusters, clusterOf }) {
    Object.assign(this, { columns, clusters, clusterOf });
    this.id = columns[0];
    this.texts = columns.filter((column) => column.role === "text");
    this.values = columns.filter((column) => column.role === "value");
    this.words = []; // of the last search, as patterns
  }

  cell(column, row) {
    return column.values[column.codes ? column.codes[row] : row];
  }

  /** A cell for reading. Five digits of a fraction are enough. */
  readable(column, row) {
    const cell = this.cell(column, row);
    if (!/^-?\d+\.\d{4,}$/.test(cell)) return cell || "–";
    return String(Number(Math.abs(cell) < 1000 ? Number(cell).toPrecision(5) : Number(cell).toFixed(2)));
  }

  text(row) {
    return this.texts.map((column) => this.cell(column, row)).join("\n").trim();
  }

  name(row) {
    return `${clip(this.id.name, 30)} ${clip(this.cell(this.id, row), 80)}`;
  }

  /** Mark the rows whose ID or text has every word or "quoted phrase", in any case. */
  search(query) {
    const parts = [...query.matchAll(/"([^"]+)"|\S+/g)].map((match) => match[1] ?? match[0]);
    const literal = (part) => part.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&").replace(/\s+/g, "\\s+");
    this.words = parts.map((part) => new RegExp(literal(part), "i"));
    const searched = [this.id, ...this.texts];
    const has = (word, row) => searched.some((column) => word.test(this.cell(column, row)));
    return Uint8Array.from(this.clusterOf, (_, row) => this.words.every((word) => has(word, row)));
  }

  /** A row in brief: its text from the first match, or a few cells. Columns named `first` lead. */
  preview(row, first) {
    const leading = first.flatMap((name) => this.values.filter((column) => column.name === name));
    const shown = [...new Set(this.texts.length ? leading : [...leading, ...this.values])];
    const cells = shown.slice(0, PREVIEW_CELLS).map((column) => {
      return `${clip(column.name, 30)}: ${clip(this.readable(column, row), 40)}`;
    });
    const text = this.text(row);
    const found = this.words.length ? text.search(this.words[0]) : 0;
    const passage = clip(found > 60 ? `…${text.slice(found - 50)}` : text, PREVIEW_LENGTH);
    const anyWord = new RegExp(`(${this.words.map((word) => word.source).join("|") || "(?!)"})`, "i");
    const parts = passage.split(anyWord).map((part, i) => (i % 2 ? element("mark", {}, part) : part));
    const figures = element("div", { className: "faint" }, cells.join(" · "));
    return element("div", { className: "preview" }, ...parts, figures);
  }

  /** A row as a card that opens to show all its cells. */
  card(row, first) {
    const cluster = this.clusters[this.clusterOf[row]];
    const name = element("b", {}, dot(cluster.colour), this.name(row));
    const cells = this.values.map((column) => [column.name, this.readable(column, row)]);
    return element(
      "details",
      {},
      element("summary", {}, name, this.preview(row, first)),
      element("p", { className: "text", dir: "auto" }, this.text(row)),
      table([["cluster", cluster.title], ...cells]),
    );
  }

  /** Some rows as a CSV file. As in an export, text is quoted, and a formula gets a ' in front. */
  csv(rows) {
    const quoted = (text, isFormula) => `"${isFormula ? "'" : ""}${text.replaceAll('"', '""')}"`;
    const writers = this.columns.map((column) => {
      const formulas = new Set(column.formulas);
      return (row) => {
        const cell = this.cell(column, row);
        return column.isNumber || !cell ? cell : quoted(cell, formulas.has(column.codes?.[row] ?? row));
      };
    });
    const heading = this.columns.map((column) => quoted(column.name, column.nameIsFormula));
    const lines = [heading, ...rows.map((row) => writers.map((write) => write(row)))];
    return new Blob([lines.map((cells) => `${cells.join(",")}\n`).join("")], { type: "text/csv" });
  }
}
