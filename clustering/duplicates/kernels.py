"""The loop that decides, in the rows' order, which are kept."""

numba = __import__("numba")

from swarmcluster.clustering.kernels.jit import Array


@numba.njit
def drop_later(rows: Array, others: Array, squared: Array, keepers: Array, gaps: Array) -> None:
    """Drop each row that has an earlier kept row in its list, or is in the list of one.

    `rows` (n,) are rising. `others` (n, k) are their neighbours, then −1, and `squared` the squared
    distances to those. keepers[i] is i while row i is kept. When it is dropped, that becomes its
    first keeper, and gaps[i] the squared distance to it.
    """
    for i in range(len(rows)):
        row = rows[i]
        for j in range(others.shape[1]):
            other = others[i, j]
            if 0 <= other < keepers[row] and keepers[other] == other:
                keepers[row] = other
                gaps[row] = squared[i, j]
        for j in range(others.shape[1] if keepers[row] == row else 0):
            other = others[i, j]
            if other > row and keepers[other] == other:
                keepers[other] = row
                gaps[other] = squared[i, j]
