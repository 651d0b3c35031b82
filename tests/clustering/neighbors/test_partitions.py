import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from swarmcluster.clustering.core.inputs import as_rows
from swarmcluster.clustering.core.workspace import MemoryWorkspace
from swarmcluster.clustering.kernels.grouping import group
from swarmcluster.clustering.neighbors import partitions
from swarmcluster.clustering.neighbors.index import build_index


@given(st.integers(1, 500), st.integers(1, 6))
def test_equal_rows_merge_as_numpy_finds_them(n, d):
    rng = np.random.default_rng([n, d])
    x, w = rng.normal(size=(n, d)).round().astype("f4"), rng.random(n)  # holds −0 as well as 0
    distinct, weights, sets = partitions.merge_equal_rows(x, w)
    assert len(distinct) == len(np.unique(x + 0, axis=0))
    np.testing.assert_array_equal(distinct[sets], x)
    np.testing.assert_allclose(weights, np.bincount(sets, w))


@given(st.lists(st.integers(0, 9), max_size=100))
def test_group_is_a_stable_sort(keys):
    keys = np.array(keys, np.int32)
    order, places, starts = group(keys, 10)
    np.testing.assert_array_equal(order, np.argsort(keys, kind="stable"))
    np.testing.assert_array_equal(places, np.argsort(order))
    np.testing.assert_array_equal(np.diff(starts), np.bincount(keys, minlength=10))


def test_skewed_rows_and_copies_give_even_partitions(monkeypatch, small_blocks):
    monkeypatch.setattr(partitions, "_MOST_ROWS", 1000)
    rng = np.random.default_rng(0)
    x = rng.permutation(np.vstack([rng.lognormal(0, 3, (6000, 3)), np.ones((4000, 3))])).astype(
        "f4"
    )
    for distinct, nodes in ((True, 6001), (False, 10_000)):
        index = build_index(as_rows(x), MemoryWorkspace(), 0, distinct=distinct)
        sizes = [len(points) for points in index["points"]]
        assert sum(sizes) == nodes
        assert max(sizes) < 1300
        back = partitions.to_row_order(
            index["routes"], {"x": index["points"]}, MemoryWorkspace(), ""
        )
        np.testing.assert_array_equal(np.concatenate(back["x"]), x)
