"""Each cluster's typical rows, read back from the input as it was written.

A report is passed on, so it shows only what was clustered, the ID, the file and the true class.
"""

from typing import Any, NamedTuple

import numpy as np

from swarmcluster.flows.results.profiles import feature_spans
from swarmcluster.flows.results.report.findings import Findings
from swarmcluster.flows.results.wording import clip, listing

_MOST_COLUMNS, _LONGEST_TEXT = 8, 300


class Examples(NamedTuple):
    header: list[str]
    rows: dict[int, list[list[str]]]  # by the cluster's number


def examples(found: Findings) -> Examples:
    """A small table for each cluster that is shown."""
    table, layout = found.run.table, found.run.table.layout
    chosen = [
        (cluster.number, position)
        for cluster in found.clusters
        for position in _positions(found, cluster.label, cluster.number)
    ]
    positions = np.array([position for _, position in chosen], np.int64)
    features = _feature_columns(found)
    names = [name for name in (layout.truth, layout.text) if name]
    read = list(dict.fromkeys([*names, *(name for _, name, _ in features)]))
    taken = table.take(positions, read).to_pydict() if read else {}
    columns: list[tuple[str, list[Any]]] = [(table.id_name, table.ids_at(positions))]
    if len(table.sources) > 1:
        columns.append(("file", [table.sources[i] for i in table.source_of(positions)]))
    columns += [(name, taken[name]) for name in names]
    for title, name, place in features:
        cells = [v if place is None or v is None else v[place] for v in taken[name]]
        columns.append((title, cells))
    rows: dict[int, list[list[str]]] = {cluster.number: [] for cluster in found.clusters}
    for i, (number, _) in enumerate(chosen):
        rows[number].append([_cell(values[i], title == layout.text) for title, values in columns])
    return Examples([clip(title, 40) for title, _ in columns], rows)


def _positions(found: Findings, label: int, number: int) -> list[int]:
    if number in found.topics:
        return [document["row"] for document in found.topics[number]["typical"]]
    return [position for position in found.scores["typical"][label].tolist() if position >= 0]


def _feature_columns(found: Findings) -> list[tuple[str, str, int | None]]:
    """The title and input column of the distinguishing features, and their place in a vector."""
    if not found.profiles or found.run.table.sparse:
        return []
    shown, titles = found.distinguishing_columns(_MOST_COLUMNS), found.profiles["columns"]
    columns: list[tuple[str, str, int | None]] = []
    for name, kind, span in feature_spans(found.profiles):
        inside = [j for j in shown if j in span]
        if kind == "vector":
            columns += [(titles[j], name, j - span.start) for j in inside]
        elif inside:
            columns.append((name, name, None))
    return columns


def _cell(value: Any, is_text: bool) -> str:
    if isinstance(value, list):
        return listing(value, 4)
    if isinstance(value, float):
        digits = max(len(f"{abs(value):.0f}") + 2, 5)
        return "" if np.isnan(value) else f"{value:.{min(digits, 15)}g}"
    return clip(value, _LONGEST_TEXT if is_text else 60)
