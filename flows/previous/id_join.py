"""Join two runs by ID in bounded memory: scatter both into buckets by hash, and join each."""

import itertools
import math
from collections.abc import Iterator
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import pandas

from swarmcluster.clustering.core.inputs import SET_ASIDE
from swarmcluster.clustering.core.passes import add
from swarmcluster.clustering.core.rows import Block, Rows, Window
from swarmcluster.clustering.core.tasks import run_tasks, task
from swarmcluster.clustering.core.workspace import Piece, Workspace
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.metrics.matching import count_pairs
from swarmcluster.storage.store.arrays import StoredArray

IDS_A_TASK = 2**20
"""So many IDs of each run are sorted or joined by one task."""

_OLD, _NEW, _FOUND = "old ids", "new ids", "found ids"
_HASH, _LABEL, _POSITION = range(3)


class Side(NamedTuple):
    """One run's IDs, with labels in the same order, one piece a block."""

    ids: StoredArray
    labels: list[Piece]


class Joined(NamedTuple):
    """`count_pairs` for the rows whose ID both runs have, and how many only one of them has."""

    pairs: Any
    dropped: int
    added: int


class _Scattered(NamedTuple):
    """Entries in the order of the tasks that will read them."""

    entries: Piece
    bounds: Array


def join_by_id(
    old: Side, new: Side, shape: tuple[int, int], old_labels: StoredArray, workspace: Workspace
) -> Joined:
    """Also writes each new row's old label, or −2, to `old_labels`.

    IDs are compared by a 64-bit hash. One that the old run repeats stands for its first row there.
    """
    n_buckets = math.ceil(max(len(old.ids), len(new.ids)) / IDS_A_TASK)
    span = old_labels.chunk_rows * max(IDS_A_TASK // old_labels.chunk_rows, 1)
    n_spans = math.ceil(len(new.ids) / span)
    sides = _hash_side(old, n_buckets, workspace, _OLD), _hash_side(new, n_buckets, workspace, _NEW)
    joins = [task(_join, *sides, b, shape, span, n_spans, workspace) for b in range(n_buckets)]
    counts, found = zip(*run_tasks("joining IDs", joins), strict=True)
    run_tasks("writing moves", [task(_write, found, i, span, old_labels) for i in range(n_spans)])
    for name in (_OLD, _NEW, _FOUND):
        workspace.discard(name)
    joined: Joined = reduce(add, counts)
    return joined


def _hash_side(side: Side, n_buckets: int, workspace: Workspace, name: str) -> list[_Scattered]:
    rows = Rows({"x": side.labels}, [piece.shape[0] for piece in side.labels], 1)
    rows = rows.attach(ids=[Window(side.ids, *ends) for ends in itertools.pairwise(rows.starts)])
    numbers, step = range(len(rows.sizes)), max(IDS_A_TASK // max(rows.sizes), 1)
    groups = [numbers[at : at + step] for at in numbers[::step]]
    return run_tasks("hashing IDs", rows.tasks(_hash, groups, n_buckets, workspace, name))


def _hash(blocks: Iterator[Block], n_buckets: int, workspace: Workspace, name: str) -> _Scattered:
    parts = []
    for block in blocks:
        hashes = pandas.util.hash_array(block.columns["ids"], categorize=False).view(np.int64)
        parts.append(np.column_stack([hashes, block.x, block.start + np.arange(len(hashes))]))
    entries = np.concatenate(parts)
    return _scatter(
        entries, entries[:, _HASH] % n_buckets, n_buckets, workspace, name, block.number
    )


def _join(
    old_parts: list[_Scattered],
    new_parts: list[_Scattered],
    bucket: int,
    shape: tuple[int, int],
    span: int,
    n_spans: int,
    workspace: Workspace,
) -> tuple[Joined, _Scattered]:
    old, new = _gather(old_parts, bucket), _gather(new_parts, bucket)
    hashes, first = np.unique(old[:, _HASH], return_index=True)
    at = pandas.Index(hashes).get_indexer(new[:, _HASH])
    found, at = new[at >= 0], at[at >= 0]
    was = old[first[at], _LABEL]
    pairs = count_pairs(was, found[:, _LABEL], shape)
    joined = Joined(pairs, len(hashes) - len(np.unique(at)), len(new) - len(found))
    found[:, _LABEL] = was
    return joined, _scatter(found, found[:, _POSITION] // span, n_spans, workspace, _FOUND, bucket)


def _write(parts: list[_Scattered], number: int, span: int, target: StoredArray) -> None:
    found, start = _gather(parts, number), number * span
    labels = np.full(min(span, len(target) - start), SET_ASIDE)
    labels[found[:, _POSITION] - start] = found[:, _LABEL]
    target.write(start, labels)


def _scatter(
    entries: Array, readers: Array, n_readers: int, workspace: Workspace, name: str, block: int
) -> _Scattered:
    order = np.argsort(readers, kind="stable")
    bounds = np.searchsorted(readers[order], np.arange(n_readers + 1))
    return _Scattered(workspace.write(name, block, entries[order]), bounds)


def _gather(parts: list[_Scattered], reader: int) -> Array:
    return np.concatenate([one.entries[slice(*one.bounds[reader : reader + 2])] for one in parts])
