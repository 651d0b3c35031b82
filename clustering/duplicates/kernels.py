"""The loop that decides, in the rows' order, which are kept."""

from swarmcluster.clustering.kernels.jit import Array, kernel


@kernel
def drop_later(rows: Array, others: Array, squared: Array, keepers: Array, gaps: Array) -> None:
    """Drop each row that has an earlier kept row in its list, or is in the list of one.

    `rows` (n,) are sorted, and one may have several lists. `others` (n, k) are their neighbours,
    then −1, and `squared` the squared distances to those. keepers[i] is i while row i is kept. When
    it is dropped, that becomes its first keeper, and gaps[i] the squared distance to it.
    """
    first = 0
    for last in range(len(rows)):
        row = rows[last]
        for j in range(others.shape[1]):
            other = others[last, j]
            if 0 <= other < keepers[row] and keepers[other] == other:
                keepers[row] = other
                gaps[row] = squared[last, j]
        if last + 1 < len(rows) and rows[last + 1] == row:
            continue
        for i in range(first, last + 1 if keepers[row] == row else first):
            for j in range(others.shape[1]):
                other = others[i, j]
                if other > row and keepers[other] == other:
                    keepers[other] = row
                    gaps[other] = squared[i, j]
        first = last + 1
