"""Each cluster's typical rows, read back from the input as it was written.

A report is passed on, so it shows only what was clustered, the ID, the file and the true class.
"""

from typing import Any, NamedTuple

import numpy as np

from swarmcluster.flows.results.report.findings import Findings, ShownCluster
from swarmcluster.flows.results.wording import clip, listing
from swarmcluster.storage.readers.names import match_names

_MOST_COLUMNS = 7
_LONGEST_TEXT = 300


class Examples(NamedTuple):
    """A table of one cluster's typical rows, as text."""

    header: list[str]
    rows: list[list[str]]


class _ExampleColumn(NamedTuple):
    """A column of a table of typical rows: its heading, and where the input has its values."""

    title: str
    name: str  # in the input
    place: int | None = None  # in a vector


def examples(found: Findings) -> dict[int, Examples]:
    """Make a table of typical rows for each cluster in the report, by cluster number.

    Its columns are the ID, any file, true class and text, and those that set the cluster apart.
    """
    table = found.run.table
    layout = table.layout
    wanted = [typical_positions(found, cluster.label) for cluster in found.clusters]
    positions = np.array([position for its in wanted for position in its], np.int64)
    always = [_ExampleColumn(name, name) for name in (layout.truth, *layout.texts) if name]
    common = found.clustered.distinguishing(_MOST_COLUMNS) if found.clustered else []
    columns = [always + _defining(found, cluster, common) for cluster in found.clusters]
    # A prediction's input may spell the names otherwise.
    spelt = match_names(dict.fromkeys(one.name for its in columns for one in its), layout.needed)
    taken = table.take(positions, list(spelt.values())).to_pydict() if spelt else {}
    keys: list[tuple[str, list[Any]]] = [(table.id_name, table.ids_at(positions))]
    if len(table.sources) > 1:
        keys.append(("file", [table.sources[i] for i in table.source_of(positions)]))
    tables = {}
    start = 0
    for cluster, own, its in zip(found.clusters, wanted, columns, strict=True):
        shown = [one for one in its if one.name in spelt]
        rows = [
            [cell(values[i]) for _, values in keys]
            + [
                cell(taken[spelt[one.name]][i], one.place, spelt[one.name] in layout.texts)
                for one in shown
            ]
            for i in range(start, start + len(own))
        ]
        header = [clip(title, 40) for title, *_ in [*keys, *shown]]
        tables[cluster.number] = Examples(header, rows)
        start += len(own)
    return tables


def typical_positions(found: Findings, label: int) -> list[int]:
    """The positions in the input of a cluster's typical rows or documents."""
    if (number := int(found.scores["numbers"][label])) in found.topics:
        return [document["row"] for document in found.topics[number]["typical"]]
    return [at for at in found.scores["typical"][label].tolist() if at >= 0]


def _defining(found: Findings, cluster: ShownCluster, common: list[int]) -> list[_ExampleColumn]:
    """Pick the columns in which to show a cluster's typical rows.

    First come those in which it differs, then those in `common`, which set other clusters apart.
    For places, they are the latitude and longitude.
    """
    if found.on_globe:
        return [_ExampleColumn(name, name) for name in found.space["places"][0]]
    if (stats := found.clustered) is None or found.run.table.sparse:
        return []
    columns = []
    for j in [*(one.column for one in cluster.differences), *common]:
        name, feature, kind, _ = stats.columns[j]
        place = j - stats.spans[feature].start if kind == "vector" else None
        columns.append(_ExampleColumn(feature if kind == "tags" else name, feature, place))
    return list(dict.fromkeys(columns))[:_MOST_COLUMNS]


def cell(value: Any, place: int | None = None, is_text: bool = False) -> str:
    """Format an input value for a table of typical rows. `place` picks one member of a vector."""
    if place is not None and value is not None:
        value = (
            value.removeprefix("0b")[place : place + 1] if isinstance(value, str) else value[place]
        )
    if isinstance(value, list):
        return listing(value, 4)
    if isinstance(value, float):
        digits = max(len(f"{abs(value):.0f}") + 2, 5)
        return "" if np.isnan(value) else f"{value:.{min(digits, 15)}g}"
    return clip(value, _LONGEST_TEXT if is_text else 60)
