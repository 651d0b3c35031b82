"""The rows with the highest outlier scores, and the values in which each stands out."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from swarmcluster.clustering.core.rows import Readable, read
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.flows.preparation.vectors import output_blocks
from swarmcluster.flows.record.outputs import OUTLIER_SCORE
from swarmcluster.flows.results.curation.outliers import scored
from swarmcluster.flows.results.report.examples import cell
from swarmcluster.flows.results.report.findings import Findings
from swarmcluster.flows.results.wording import clip, number
from swarmcluster.storage.readers.names import match_names

_SHOWN = 10
_MOST_SCORED = 2**20  # of a fit's rows, so that a report stays quick
_MOST_VALUES = 3
_STANDS_OUT = 2  # standard deviations of the row's cluster


class Unusual(NamedTuple):
    """A table of the most unusual rows, as text."""

    header: list[str]
    rows: list[list[str]]
    are_all_scored: bool


def unusual_rows(found: Findings) -> Unusual | None:
    """List the most unusual rows; None if no row has a score."""
    run, table = found.run, found.run.table
    wanted = None
    if table.n_rows > _MOST_SCORED and OUTLIER_SCORE not in run.outputs:
        labels, distances = (output_blocks(run._parts, name) for name in ("labels", "distance"))
        share = _MOST_SCORED / table.n_rows
        wanted = [partial(_farthest, share, *both) for both in zip(labels, distances, strict=True)]
    positions, scores = np.zeros(0, np.int64), np.zeros(0, np.float32)
    with scored(run, {}, wanted) as pieces:
        for start, block in zip(table.starts, map(read, pieces or []), strict=False):
            at = np.flatnonzero(block > (scores[-1] if len(scores) == _SHOWN else 0))
            positions, scores = np.append(positions, start + at), np.append(scores, block[at])
            best = np.argsort(-scores, kind="stable")[:_SHOWN]
            positions, scores = positions[best], scores[best]
    if not len(positions):
        return None
    clusters = run.outputs["labels"].take(positions).tolist()
    titles = {-1: "Noise", -2: "Set aside"} | run.titles
    columns: list[tuple[str, list[Any]]] = [(table.id_name, table.ids_at(positions))]
    if len(table.sources) > 1:
        columns.append(("file", [table.sources[i] for i in table.source_of(positions)]))
    columns.append(("Score", [number(score) for score in scores.tolist()]))
    columns.append(("Cluster", [titles.get(one, one) for one in clusters]))
    shown = [(clip(name, 40), [cell(one) for one in values]) for name, values in columns]
    shown += _contents(found, positions, clusters)
    header, cells = zip(*shown, strict=True)
    return Unusual(list(header), [list(row) for row in zip(*cells, strict=True)], wanted is None)


def _farthest(share: float, labels: Readable, distances: Readable) -> Array:
    """The positions of a share of a block's rows: those in no cluster, then the most distant."""
    remoteness = np.where(read(labels) < 0, np.inf, read(distances))
    count = math.ceil(share * len(remoteness))
    return np.sort(np.argpartition(-remoteness, count - 1)[:count])


def _contents(
    found: Findings, positions: Array, clusters: list[int]
) -> list[tuple[str, list[str]]]:
    """Columns that show the rows: their texts or places, or else their most striking values."""
    table, stats = found.run.table, found.clustered
    layout = table.layout
    plain = [*layout.texts, *(found.space["places"][0] if found.on_globe else [])]
    if not plain and (stats is None or table.sparse):
        return []
    # A prediction's input may spell the names otherwise.
    spelt = match_names(plain or (stats.spans if stats else []), layout.needed)
    if not spelt:
        return []
    taken = table.take(positions, list(spelt.values())).to_pydict()
    values = {name: taken[its] for name, its in spelt.items()}
    if plain:
        cells = {name: [cell(one, is_text=True) for one in its] for name, its in values.items()}
        return [(clip(name, 40), its) for name, its in cells.items()]
    rows = [{name: its[i] for name, its in values.items()} for i in range(len(positions))]
    return [("Stands out in", list(map(partial(_striking, found), rows, clusters)))]


def _striking(found: Findings, row: dict[str, Any], cluster: int) -> str:
    """Name the values of a row that lie furthest from its cluster's means, or else the run's."""
    stats = found.clustered
    assert stats is not None
    means, sds = stats.overall
    if len(label := np.flatnonzero(found.scores["numbers"] == cluster)):
        means = stats.means[label[0]]
        sds = np.where(stats.sds[label[0]] > 0, stats.sds[label[0]], sds)
    gaps, phrases = [], []
    for j, (name, feature, kind, level) in enumerate(stats.columns):
        value = row.get(feature)
        if kind == "vector" and isinstance(value, list):
            value = value[j - stats.spans[feature].start]
        if kind == "category" and str(value) == level:
            measured = 1.0
        elif kind in ("number", "flag", "vector") and isinstance(value, int | float):
            measured = value
        else:
            continue
        if sds[j] > 0 and (gap := abs(measured - means[j]) / sds[j]) >= _STANDS_OUT:
            gaps.append(gap)
            phrases.append(f"{clip(name, 40)}: {cell(value)}")
    order = np.argsort(gaps)[::-1][:_MOST_VALUES]
    return "; ".join(phrases[i] for i in order) or "No single column"
