"""The loops that find equal rows, and each row's partition."""

import numpy as np

from swarmcluster.clustering.kernels.jit import Array, kernel

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴/φ, the usual multiplier for hashing


@kernel
def find_equal_rows(bits: Array, salts: Array) -> tuple[Array, Array]:
    """Group equal rows by hashing: the first row of each group, and each row's group.

    `bits` (n, d) views float32 rows as uint32; `salts` (d,) are random uint64.
    """
    n, d = bits.shape
    shift = np.uint64(63)
    while (1 << (64 - np.int64(shift))) < 2 * n:
        shift -= np.uint64(1)
    size = 1 << (64 - np.int64(shift))
    table = np.zeros(size, np.int32)  # a row's position plus one
    firsts = np.empty(n, np.int32)
    sets = np.empty(n, np.int32)
    count = 0
    for i in range(n):
        code = np.uint64(0)
        for j in range(d):
            code += np.uint64(bits[i, j] ^ (bits[i, j] >> 16)) * salts[j]
        slot = np.int64(((code ^ (code >> np.uint64(32))) * _GOLDEN) >> shift)
        while table[slot]:
            other = table[slot] - 1
            j = 0
            while j < d and bits[other, j] == bits[i, j]:
                j += 1
            if j == d:
                break
            slot = (slot + 1) & (size - 1)
        if table[slot]:
            sets[i] = sets[table[slot] - 1]
        else:
            table[slot] = i + 1
            firsts[count] = i
            sets[i] = count
            count += 1
    return firsts[:count], sets


@kernel
def route(x: Array, tiebreaks: Array, planes: Array, children: Array) -> Array:
    """The leaf that each row of x (n, d) reaches in a tree of planes.

    At node p, a row takes children[p, 1] if planes[p, :d]·x + planes[p, d]·t > planes[p, d+1]
    for its tiebreak t, otherwise children[p, 0]. A negative child c is leaf −1 − c.
    """
    n, d = x.shape
    leaves = np.empty(n, np.int32)
    for i in range(n):
        node = 0 if len(planes) else -1
        while node >= 0:
            height = 0.0
            for j in range(d):
                height += planes[node, j] * x[i, j]
            above = height + planes[node, d] * tiebreaks[i] > planes[node, d + 1]
            node = children[node, np.intp(above)]
        leaves[i] = -1 - node
    return leaves
