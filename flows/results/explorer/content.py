"""Gather all that an explorer shows, and pack it into the room that its file has."""

import base64
import gzip
import json
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from swarmcluster.flows.record.outputs import COARSE, FINE, LEVELS, OUTLIER_SCORE
from swarmcluster.flows.results.coordinates import map_coordinates
from swarmcluster.flows.results.curation.outliers import scores_at
from swarmcluster.flows.results.explorer import cells, clusters, colourings
from swarmcluster.flows.results.explorer.sample import draw_rows
from swarmcluster.flows.results.report.examples import typical_positions
from swarmcluster.flows.results.report.findings import Findings
from swarmcluster.flows.results.wording import clip, listing
from swarmcluster.storage.export import formulas, free_name
from swarmcluster.storage.readers import values
from swarmcluster.storage.store.arrays import Array
from swarmcluster.storage.wording import count

MOST_ROWS = 200_000
MOST_PACKED = 37_000_000  # bytes in the file, which with its scripts stays under 40 MB
MOST_UNPACKED = 80_000_000  # bytes of JSON; a browser reads them in about two seconds
_MARGIN = 0.95  # a second attempt aims below the limit, so that it is mostly the last
_DIGITS = 7  # of a coordinate: a few metres on a map of the world


class Packed(NamedTuple):
    """An explorer's content as JSON in gzip in base64, and notes on what it leaves out."""

    text: str
    notes: list[str]


class Content:
    """A sample of a run's rows with their coordinates, cells and colours, and its clusters."""

    def __init__(self, found: Findings) -> None:
        """Draw the sample, and read or compute all that is shown of it."""
        self.found = found
        run = found.run
        sizes = found.scores["sizes"]
        labels = np.lexsort((found.scores["numbers"], -sizes))[: np.count_nonzero(sizes)].tolist()
        typical = {label: typical_positions(found, label) for label in labels}
        self.positions, self.ranks = draw_rows(run, MOST_ROWS, list(typical.values()))
        self.xy = map_coordinates(run._parts, self.positions).astype(np.float64)
        self.numbers = run.outputs["labels"].take(self.positions)
        is_sampled = np.isin(found.scores["numbers"], self.numbers)
        labels = [label for label in labels if is_sampled[label]]
        self.typical = [typical[label] for label in labels]
        self.clusters = clusters.profiles(found, labels)
        numbers = np.array([cluster["number"] for cluster in self.clusters])
        order = np.argsort(numbers)
        self.cluster_of = order[np.searchsorted(numbers[order], self.numbers)]

        self.results = self._results()
        names, self.too_many = cells.shown_columns(found)
        self.cells = cells.read_cells(run.table, self.positions, names, MOST_UNPACKED)
        taken = set(self.results)
        self.id_heading = free_name(run.table.id_name, taken)
        self.headings = {name: free_name(name, taken) for name in self.cells.columns}
        self.ids = pa.array(run.table.ids_at(self.positions), pa.string())
        self.colourings = list(self._colourings())

    def packed(self) -> Packed:
        """Pack as much as fits. Long texts are cut first, and then rows are dropped."""
        n_rows = len(self.positions)
        held = self.cells
        while True:
            kept = np.flatnonzero(self.ranks < n_rows)
            shown = held._replace(columns={n: one.take(kept) for n, one in held.columns.items()})
            content = self._as_json(kept, shown)
            raw = json.dumps(content, ensure_ascii=False, separators=(",", ":")).encode()
            if (fitting := MOST_UNPACKED / len(raw)) >= 1:
                text = base64.b64encode(gzip.compress(raw, compresslevel=5, mtime=0)).decode()
                if (fitting := MOST_PACKED / len(text)) >= 1 or n_rows == 1:
                    return Packed(text, self._notes(n_rows, held.longest))
            excess = len(raw) * (1 - _MARGIN * fitting)
            shorter = cells.shortened(
                held, cells.length_for(shown, cells.text_bytes(shown) - excess)
            )
            if shorter.longest == held.longest:
                n_rows = max(int(n_rows * _MARGIN * fitting), 1)
            held = shorter

    def _results(self) -> dict[str, pa.Array]:
        """The sample's columns that are not from the input, under the names that exports use."""
        run = self.found.run
        table = run.table
        titles = pa.array([cluster["title"] for cluster in self.clusters])
        made = {"cluster": pa.array(self.numbers), "cluster_title": titles.take(self.cluster_of)}
        for name in LEVELS:
            if name in run.outputs:
                made[name] = pa.array(run.outputs[name].take(self.positions))
        if (scores := scores_at(run, self.positions)) is not None:
            made[OUTLIER_SCORE] = pa.array(scores, from_pandas=True)
        if len(table.sources) > 1:
            made["source"] = pa.array(table.sources).take(table.source_of(self.positions))
        if table.layout.is_cytometry:
            made["event"] = pa.array(table.within_source(self.positions))
        return made

    def _colourings(self) -> Iterator[tuple[str, colourings.Colouring]]:
        """The ways to colour the sample other than by cluster, each with its name."""
        run = self.found.run
        results = self.results
        if run.families:
            titles = {number: family["title"] for number, family in run.families.items()}
            yield "Family", colourings.by_level(results[COARSE].to_numpy(), "Family", titles)
        if FINE in results and len(results[FINE].unique()) > len(results["cluster"].unique()):
            yield "Fine cluster", colourings.by_level(results[FINE].to_numpy(), "Fine cluster", {})
        if OUTLIER_SCORE in results:
            yield OUTLIER_SCORE, colourings.by_number(results[OUTLIER_SCORE].to_numpy(False), {})
        if 1 < len(run.table.sources) <= run.table.n_rows / 2:  # unless each file is a document
            yield "source", colourings.by_category(results["source"])
        for name, column in self.cells.columns.items():
            if name not in run.table.layout.texts:
                yield self.headings[name], colourings.by_column(run, name, column)

    def _as_json(self, kept: Array, shown: cells.Cells) -> dict[str, Any]:
        """What the page's script reads of the `kept` rows of the sample, which have these cells."""
        run = self.found.run
        layout = run.table.layout
        xy = self.xy[kept]
        cluster_of = self.cluster_of[kept]
        family_of = np.array([-1 if c["family"] is None else c["family"] for c in self.clusters])
        row_at = dict(zip(self.positions[kept].tolist(), range(len(kept)), strict=True))
        middles = clusters.title_rows(xy, cluster_of, len(self.clusters) - 1)
        family_middles = clusters.title_rows(xy, family_of[cluster_of], len(run.families))
        decimals = _DIGITS - int(np.ceil(np.log10(np.ptp(xy, axis=0).max() or 1)))
        columns = [_column(self.id_heading, self.ids.take(kept), "id")]
        for name, column in self.results.items():
            role = "result" if name.startswith("cluster") else "value"
            columns.append(_column(name, column.take(kept), role))
        for name, column in shown.columns.items():
            role = "text" if name in layout.texts else "value"
            columns.append(_column(self.headings[name], column, role))
        return {
            "noun": self.found.noun,
            "isSample": len(kept) < self.found.n_kept,
            "isGlobe": self.found.on_globe,
            "x": xy[:, 0].round(decimals).tolist(),
            "y": xy[:, 1].round(decimals).tolist(),
            "clusterOf": cluster_of.tolist(),
            "clusters": [
                cluster | {"middle": middle, "typical": [row_at[at] for at in its if at in row_at]}
                for cluster, middle, its in zip(
                    self.clusters, [*middles, None], [*self.typical, []], strict=True
                )
            ],
            "families": [
                {"title": clip(family["title"], 200), "middle": middle}
                for family, middle in zip(run.families.values(), family_middles, strict=True)
            ],
            "columns": columns,
            "colourings": [
                {"name": name, **one._replace(codes=one.codes[kept].tolist())._asdict()}
                for name, one in self.colourings
            ],
        }

    def _notes(self, n_rows: int, longest: int | None) -> list[str]:
        """Say what an explorer of so many rows, with texts of this length, leaves out."""
        found = self.found
        notes = []
        if n_rows < found.n_kept:
            notes.append(
                f"The explorer shows a sample of {n_rows:,} of the {found.n_kept:,} {found.noun}s, "
                "in which small clusters get more than their share. Its counts, search and saved "
                "CSV cover only the sample."
            )
        if longest:
            notes.append(
                f"Texts are cut to their first {longest:,} characters, also in the search and the "
                "saved CSV."
            )
        if self.too_many:
            notes.append(
                f"Of the clustered columns, it holds the {cells.MOST_CLUSTERED} that tell the "
                f"clusters apart best, and not {listing(self.too_many, 3)}."
            )
        if n_aside := found.metrics["set_aside"]:
            notes.append(f"Set aside, and so not on the map: {count(n_aside, found.noun)}.")
        return notes


def _column(name: str, column: pa.Array, role: str) -> dict[str, Any]:
    """A column as JSON. Its cells are text, as in an export, so that no digit is lost.

    If most cells are repeats, `values` has each once, and `codes` each row's place in it.
    `formulas` are the places of the values that a spreadsheet would run.
    """
    is_number = values.is_numeric(column.type)
    text = values.as_text(column).fill_null("")
    coded = pc.dictionary_encode(text)
    codes = None
    if 2 * len(coded.dictionary) < len(text):
        text = coded.dictionary
        codes = coded.indices.to_numpy().tolist()
    return {
        "name": name,
        "nameIsFormula": formulas(pa.array([name]))[0].as_py(),
        "role": role,
        "isNumber": is_number,
        "values": text.to_numpy(zero_copy_only=False).tolist(),
        "codes": codes,
        "formulas": [] if is_number else pc.indices_nonzero(formulas(text)).to_pylist(),
    }
