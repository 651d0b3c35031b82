"""Neighbour lists: for each row, the best squared distances so far, rising, and whose they are."""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types

from swarmcluster.clustering.kernels.jit import Array, inlined, kernel
from swarmcluster.clustering.kernels.simd import CACHE_LINE, address, broadcast, instruction

SLOTS = 16
"""A list is kept sorted in runs of this many, each changed as one vector."""


class Lists(NamedTuple):
    """Each row's nearest neighbours so far, sorted by squared distance.

    Only the first k of a list count. Empty slots hold −1, at infinity.
    """

    best: Array  # (n, a multiple of SLOTS) float32
    ids: Array  # likewise, int32 or int64
    k: int


def empty_lists(n: int, k: int, dtype: Any = np.int32) -> Lists:
    """Allocate n empty neighbour lists, with room for k neighbours each."""
    width = -(-k // SLOTS) * SLOTS
    return Lists(_filled(n, width, np.inf, np.float32), _filled(n, width, -1, dtype), k)


def _filled(n: int, width: int, value: float, dtype: Any) -> Array:
    """An (n, width) array full of `value` that starts on a cache line, for quick vector loads."""
    spare = np.full(n * width + CACHE_LINE, value, dtype)
    skip = -spare.ctypes.data % (4 * CACHE_LINE) // spare.itemsize
    return spare[skip : skip + n * width].reshape(n, width)


def _as_id(builder: Any, ids: Any, id_: Any) -> Any:
    """Emit the conversion of an int64 to the integer type of the array `ids`."""
    return builder.trunc(id_, builder.load(ids).type)


@instruction(types.void, None, None, types.intp, types.float32, types.int64)
def _insert_in_run(builder: Any, best: Any, ids: Any, at: Any, squared: Any, id_: Any) -> None:
    """Insert a neighbour into the `SLOTS` sorted entries at flat offset `at`, after its equals.

    The last entry drops out.
    """
    id_ = _as_id(builder, ids, id_)
    from_left = ir.VectorType(ir.IntType(32), SLOTS)([SLOTS, *range(SLOTS - 1)])
    places = [
        address(builder, data, at, ir.VectorType(new.type, SLOTS))
        for data, new in ((best, squared), (ids, id_))
    ]
    olds = [builder.load(place, align=4) for place in places]
    news = [broadcast(builder, new, SLOTS) for new in (squared, id_)]
    shifted = [builder.shuffle_vector(o, n, from_left) for o, n in zip(olds, news, strict=True)]
    gives_way = builder.fcmp_ordered("<", news[0], olds[0])
    left_gives_way = builder.fcmp_ordered("<", news[0], shifted[0])
    for place, old, new, moved in zip(places, olds, news, shifted, strict=True):
        taken = builder.select(left_gives_way, moved, new)
        builder.store(builder.select(gives_way, taken, old), place, align=4)


@instruction(types.boolean, None, types.intp, types.int64)
def _run_holds(builder: Any, ids: Any, at: Any, id_: Any) -> Any:
    """Whether `id_` is among the `SLOTS` ids at flat offset `at`."""
    wanted = broadcast(builder, _as_id(builder, ids, id_), SLOTS)
    run = builder.load(address(builder, ids, at, wanted.type), align=4)
    equal = builder.bitcast(builder.icmp_signed("==", run, wanted), ir.IntType(SLOTS))
    return builder.icmp_unsigned("!=", equal, equal.type(0))


@inlined
def insert(best: Array, ids: Array, at: int, width: int, squared: float, id_: int) -> None:
    """Insert a neighbour into a sorted list of `width` entries, if it is near enough.

    The list is at offset `at` of the flat distances `best` and the flat `ids`.
    """
    # A run whose left neighbour overflows takes that run's last, which goes to its front.
    run = at + width - SLOTS
    while run > at and squared < best[np.uintp(run - 1)]:
        _insert_in_run(best, ids, run, np.float32(-1), ids[np.uintp(run - 1)])
        best[np.uintp(run)] = best[np.uintp(run - 1)]
        run -= SLOTS
    _insert_in_run(best, ids, run, squared, id_)


@inlined
def holds(ids: Array, at: int, width: int, id_: int) -> bool:
    """Whether `id_` is in the neighbour list of `width` entries at offset `at` of `ids`."""
    found = _run_holds(ids, at, id_)
    run = at + SLOTS
    while run < at + width:
        found |= _run_holds(ids, run, id_)
        run += SLOTS
    return found  # type: ignore[no-any-return]


@kernel
def merge_lists(lists: Lists, rows: Array, squared: Array, others: Array) -> None:
    """Merge further neighbours into the lists of `rows`, keeping the k nearest without repeats.

    `squared` and `others` are (len(rows), at least k), rising by `squared`.
    """
    best = lists.best.reshape(-1)
    ids = lists.ids.reshape(-1)
    width = lists.ids.shape[1]
    k = lists.k
    for i in range(len(rows)):
        at = rows[i] * width
        if ids[at] < 0:
            for j in range(k):
                best[np.uintp(at + j)] = squared[i, j]
                ids[np.uintp(at + j)] = others[i, j]
            continue
        for j in range(k):
            if squared[i, j] >= best[np.uintp(at + k - 1)]:
                break
            if not holds(ids, at, width, others[i, j]):
                insert(best, ids, at, width, squared[i, j], others[i, j])


@kernel
def drop_self(best: Array, ids: Array, own: Array, k: int) -> tuple[Array, Array]:
    """Remove each row itself, own[i], from its neighbour list, and keep the first k others.

    Returns int64 ids and unsquared float32 distances, both (n, k).
    """
    kept = np.empty((len(own), k), np.int64)
    distances = np.empty((len(own), k), np.float32)
    for i in range(len(own)):
        skip = 0
        for j in range(k):
            skip |= ids[i, j] == own[i]
            kept[i, j] = ids[i, j + skip]
            distances[i, j] = np.sqrt(best[i, j + skip])
    return kept, distances
