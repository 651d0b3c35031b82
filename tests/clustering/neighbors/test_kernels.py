import re

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numba.core.registry import cpu_target
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from swarmcluster.clustering.kernels import codes
from swarmcluster.clustering.kernels.codes import CAREFUL, QUICK
from swarmcluster.clustering.kernels.lists import empty_lists, merge_lists
from swarmcluster.clustering.kernels.pairs import (
    compare,
    compare_within,
    make_scratch,
)
from swarmcluster.clustering.neighbors import bucket_kernels
from swarmcluster.clustering.neighbors.leaders import budgets_needed


def assert_nearest(lists, rows, squared):
    """`squared` is (rows, all ids), infinite where a pair was not to be compared."""
    k, best, ids = lists.k, lists.best[rows, : lists.k], lists.ids[rows, : lists.k]
    padded = np.pad(squared, [(0, 0), (0, k)], constant_values=np.inf)
    assert_allclose(best, np.sort(padded)[:, :k], 1e-5)
    assert_allclose(np.take_along_axis(padded, ids, axis=1), best, 1e-5)
    assert all(len(set(row[row >= 0])) == np.sum(row >= 0) for row in ids)


@given(st.integers(1, 900), st.integers(1, 140), st.integers(1, 40), st.sampled_from([0, 1e3]))
def test_comparing_pairs_is_exact_from_any_origin(n, d, k, away):
    rng = np.random.default_rng([n, d])
    x = (rng.normal(size=(n + 9, d)) * rng.lognormal(size=(n + 9, 1))).astype("f4")
    x[::7] = 0
    rows, others = rng.permutation(n + 9).astype("i4")[:n], np.arange(n // 2, dtype="i4")
    origin, scratch = np.full(d, away, "f4"), make_scratch(d)
    squared = cdist(x[rows], x, "sqeuclidean")

    lists = empty_lists(len(x), k)
    compare(x, rows, x, others, origin, lists, scratch)
    assert_nearest(lists, rows, squared[:, others])

    lists = empty_lists(len(x), k)
    for some in (rows[: n // 2], rows):  # some pairs are met twice
        compare_within(x, some, origin, lists, scratch)
    squared[np.arange(n), rows] = squared[:, np.setdiff1d(np.arange(len(x)), rows)] = np.inf
    assert_nearest(lists, rows, squared)


@pytest.mark.parametrize("d", [64, 77, 500])
@pytest.mark.parametrize("kind", ["dense", "two columns", "signs"])
@pytest.mark.parametrize(("epsilon", "least"), [(QUICK, 0.99), (CAREFUL, 1)])
def test_bytes_pass_over_few_neighbours(d, kind, epsilon, least):
    x = np.random.default_rng(d).normal(size=(500, d)).astype("f4")
    x[:, 2:] *= 1e-3 if kind == "two columns" else 1  # the largest products there can be
    x = np.sign(x) if kind == "signs" else x  # every value is rounded the same way
    lists, scratch = empty_lists(500, 15), make_scratch(d, epsilon)
    compare_within(x, np.arange(500, dtype="i4"), np.zeros(d, "f4"), lists, scratch)
    squared = cdist(x, x, "sqeuclidean")
    assert scratch.rounding.in_bytes
    assert_allclose(lists.best[:, :15], np.take_along_axis(squared, lists.ids[:, :15], 1), 1e-5)
    assert np.mean(lists.best[:, :15] <= np.sort(squared)[:, 15:16] * (1 + 1e-5)) >= least


@given(st.integers(1, 40), st.sampled_from([np.int32, np.int64]))
def test_merged_lists_keep_the_best_once(k, dtype):
    rng = np.random.default_rng(k)
    squared, lists = rng.integers(30, size=(20, 60)).astype("f4"), empty_lists(20, k, dtype)
    met = np.zeros(squared.shape, bool)
    for _ in range(3):
        rows, ids = rng.permutation(20)[:15].astype("i4"), rng.permutation(60)[:k].astype(dtype)
        ids = ids[np.argsort(squared[rows][:, ids])]
        met[rows[:, None], ids] = True
        merge_lists(lists, rows, squared[rows[:, None], ids], ids)
    assert_nearest(lists, np.arange(20), np.where(met, squared, np.inf))


def test_leaders_are_ranked_among_the_near_cells():
    rng = np.random.default_rng(0)
    x, leaders = rng.standard_normal((90, 5), "f4"), rng.standard_normal((400, 5), "f4")
    starts, near = np.array([0, 7, 7, 250, 400]), np.array([[1, 2, 0], [3, 1, 0]])
    lists, scratch = empty_lists(90, 16), make_scratch(5)
    offsets = np.array([0, 50, 90])
    bucket_kernels.rank_leaders(x, offsets, x[:2], leaders, starts, near, lists, scratch)
    squared = cdist(x, leaders, "sqeuclidean")
    squared[:50, 250:] = squared[50:, 7:250] = np.inf
    assert_nearest(lists, np.arange(90), squared)


def test_prices_budgets_and_buckets_agree_with_numpy():
    rng = np.random.default_rng(0)
    squared = np.sort(rng.random((60, 8), "f4"))
    ranked = rng.random((60, 30)).argsort()[:, :8].astype("i4")
    squared[0, 5:], ranked[0, 5:] = np.inf, -1
    prices, ranks = bucket_kernels.price_choices(squared), np.arange(8)
    expected = np.where(ranked < 0, np.inf, ranks * (1 - squared[:, :1] / squared) * (ranks > 2))
    assert_allclose(prices, expected, 1e-5)
    assert_array_equal(bucket_kernels.price_choices(np.zeros((1, 5), "f4")), [[0, 0, 0, 3, 4]])

    table = np.full((60, 31), np.inf, "f4")
    np.put_along_axis(table, ranked, prices, axis=1)
    groups = np.arange(60).reshape(10, 6)
    needed = np.maximum(table[groups[:, :1]], table[groups[:, 1:]]).min(axis=2)
    assert_array_equal(budgets_needed(ranked, prices, groups), needed)

    nodes, ranks = np.nonzero(prices <= 4)
    pairs = bucket_kernels.memberships(ranked, prices, 4.0)
    assert_array_equal(pairs, np.column_stack([ranked[nodes, ranks], nodes]))


def test_pairs_meet_in_a_bucket_or_in_its_runs():
    x = np.random.default_rng(0).standard_normal((100, 7), "f4")
    members, lists = np.r_[0:30, 20:100].astype("i4"), empty_lists(100, 5)
    starts, scratch = np.array([0, 30, 30, 110]), make_scratch(7)
    bucket_kernels.search_buckets(x, members, starts, x[:3], 50, lists, scratch)
    met = np.zeros((100, 100), bool)
    met[:30, :30] = met[20:60, 20:60] = met[60:, 60:] = True
    squared = np.where(met & ~np.eye(100, dtype=bool), cdist(x, x, "sqeuclidean"), np.inf)
    assert_nearest(lists, np.arange(100), squared)


@pytest.mark.skipif(
    "+avx2" not in cpu_target.target_context.codegen().magic_tuple()[2], reason="needs AVX2"
)
def test_the_bounds_are_integer_dot_products():
    # Code that was loaded from the cache cannot be inspected.
    function, scratch = codes.bound_panel, make_scratch(8)
    options = {k: v for k, v in function.targetoptions.items() if k != "nopython"}
    fresh = numba.njit(**options)(function.py_func)
    fresh(scratch.panel, scratch.rows, 0, scratch.rows, 0, 8, True, scratch.bounds, 0, 64)
    code = fresh.inspect_asm(fresh.signatures[0])
    assert len(re.findall("vpmaddwd|vpdpwssd", code)) >= 8
    assert code.count("pmaddubsw") >= 8
