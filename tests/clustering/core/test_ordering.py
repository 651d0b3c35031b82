"""The order by content, under permutations."""

import numpy as np
import pytest

from swarmcluster.clustering.core.ordering import by_content, spaced


@pytest.mark.parametrize("seed", range(4))
def test_no_permutation_changes_the_ordered_array(seed):
    rng = np.random.default_rng(seed)
    flags = np.eye(4)[np.arange(200) % 4]  # columns with the same values, in other rows
    x = np.column_stack([flags, rng.integers(5, size=(200, 2)), rng.choice([np.nan, 1.5], 200)])
    other = x[rng.permutation(200)][:, rng.permutation(7)]
    np.testing.assert_array_equal(*(one[np.ix_(*by_content(one))] for one in (x, other)))


def test_equal_rows_keep_their_share_of_a_sample():
    x = np.repeat([[0.0], [1], [2]], [7000, 2900, 100], axis=0)
    drawn = x[spaced(by_content(x).rows, 100), 0]
    assert np.bincount(drawn.astype(int)).tolist() == [70, 29, 1]
