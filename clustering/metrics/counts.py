"""Figures that need no features: the clusters' sizes, and their agreement with known classes."""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csc_array, csr_array

from swarmcluster.clustering.core.passes import reduce_blocks
from swarmcluster.clustering.core.rows import Block, Rows, block_rng
from swarmcluster.clustering.core.streams import Stream
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.metrics import agreement
from swarmcluster.clustering.metrics.agreement import Contingency

# BCubed for lists and overlaps needs the rows themselves. Past this many it takes a sample.
_BCUBED_ROWS = 200_000


class Counts(NamedTuple):
    """Counts by cluster. Noise is counted last."""

    sizes: Array  # rows whose main cluster it is
    mass: Array  # their weight
    members: Array  # rows that belong to it at all, where clusters overlap


class _Tables(NamedTuple):
    """What a pass collects to compare clusters with known classes."""

    main: Contingency  # of each row's main cluster, with noise as a last cluster
    cover: Contingency  # of all its clusters
    with_lists: int  # rows that have several classes
    sample: list[tuple[Array, Array, Array]]


def count_rows(rows: Rows, k: int) -> Counts:
    """Count each cluster's rows, weight and members in one pass, without reading features.

    The rows have `labels` from −1 to k − 1 attached.
    """
    return reduce_blocks("counting clusters", _without_features(rows), _count, k)


def _without_features(rows: Rows) -> Rows:
    """The same rows with only their weights and attached columns, which are quick to read."""
    columns = {name: sources for name, sources in rows.sources.items() if name != "x"}
    return Rows.without_features(rows.sizes, **columns)


def _count(block: Block, k: int) -> Counts:
    """Count one block's rows, weight and members by cluster, with noise last."""
    labels = noise_last(block.columns["labels"], k)
    cover = noise_last(block.columns.get("member_of", labels), k).ravel()
    return Counts(
        np.bincount(labels, minlength=k + 1),
        np.bincount(labels, block.w, k + 1),
        np.bincount(cover, minlength=k + 1),
    )


def noise_last(labels: Array, k: int) -> Array:
    """Replace negative labels by k, so that labels can index an array with noise last."""
    return np.where(labels < 0, k, labels)


def compare_with_truth(
    rows: Rows, k: int, n_classes: int, *, overlapping: bool = False, seed: int = 0
) -> tuple[dict[str, float], Contingency]:
    """Score clusters against known classes in one pass: F, ARI, NMI and BCubed.

    Also returns the table of weight that classes and clusters share.

    `truth` is attached beside `labels`: a class number or a cover, negative where unknown. With
    `overlapping`, F and BCubed judge all of `member_of` and not only the main cluster.
    """
    rate = _BCUBED_ROWS / len(rows)
    arguments = ((n_classes, k), "member_of" if overlapping else "labels", rate, seed)
    tables = reduce_blocks(
        "comparing with the truth", _without_features(rows), _tabulate, *arguments
    )
    tables = tables._replace(main=_whole(tables.main), cover=_whole(tables.cover))
    if not tables.cover.classes.sum():
        return {}, tables.cover
    figures = {"f_measure": agreement.best_match_f(tables.cover)}
    if not tables.with_lists:
        figures["ari"] = agreement.adjusted_rand(tables.main)
        figures["nmi"] = agreement.normalised_mutual_information(tables.main)
    if tables.with_lists or overlapping:
        classes, clusters, w = zip(*tables.sample, strict=True)
        b = agreement.cover_bcubed(_stack(classes), _stack(clusters), np.concatenate(w))
    else:
        b = agreement.partition_bcubed(tables.cover)
    figures |= {f"bcubed_{name}": value for name, value in b._asdict().items()}
    return figures, tables.cover


def _tabulate(block: Block, shape: tuple[int, int], judged: str, rate: float, seed: int) -> _Tables:
    """One block's tables of classes against clusters, and a sample of its rows for BCubed.

    `judged` names the column with each row's clusters.
    """
    n = len(block.w)
    n_classes, k = shape
    classes = block.columns["truth"].reshape(n, -1)
    cover = block.columns[judged].reshape(n, -1)
    main = noise_last(block.columns["labels"], k)[:, None]
    per_row = (classes >= 0).sum(axis=1)
    known = np.flatnonzero((per_row > 0) & (block.w > 0))
    kept = block_rng(seed, Stream.BCUBED_SAMPLE, block.number).random(len(known)) < rate
    # One row of each block stays whatever the draw, so that sparse truth leaves something to score.
    kept[:1] = True
    return _Tables(
        _compact(agreement.contingency(classes, main, block.w, (n_classes, k + 1))),
        _compact(agreement.contingency(classes, cover, block.w, shape)),
        int((per_row > 1).sum()),
        [(classes[known[kept]], cover[known[kept]], block.w[known[kept]])],
    )


def _compact(table: Contingency) -> Contingency:
    """Convert a contingency table to a form that takes no room for absent classes."""
    return table._replace(shared=csc_array(table.shared), classes=csr_array(table.classes[None]))


def _whole(compact: Any) -> Contingency:
    """Convert a contingency table from the form of `_compact` back to the usual one."""
    return Contingency(csr_array(compact.shared), compact.classes.toarray()[0], *compact[2:])


def _stack(covers: tuple[Array, ...]) -> Array:
    """Concatenate arrays of rows' groups, padding the narrower ones with −1."""
    width = max(cover.shape[1] for cover in covers)
    padded = (np.pad(c, [(0, 0), (0, width - c.shape[1])], constant_values=-1) for c in covers)
    return np.concatenate(list(padded))
