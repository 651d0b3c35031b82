import operator

import dask
import dask.array as da
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from threadpoolctl import threadpool_info

from swarmcluster.clustering.core import passes
from swarmcluster.clustering.core.inputs import as_rows, prepare, to_caller
from swarmcluster.clustering.core.progress import watched_by
from swarmcluster.clustering.core.rows import Rows
from swarmcluster.clustering.core.tasks import _source_task_keys, map_items, run_tasks, task


def column_sums(block):
    return block.x.sum(axis=0, dtype=float), [block.number]


@given(st.integers(1, 50_000))
def test_groups_cover_the_blocks_in_order(n):
    groups = passes.block_groups(n)
    assert [number for group in groups for number in group] == list(range(n))
    assert all(groups)


def test_sums_merge_in_one_order_whatever_runs_them():
    x = np.random.default_rng(0).lognormal(0, 8, (4000, 3))
    rows, results = Rows.of(np.split(x, 2000)), []
    for options in ({"scheduler": "sync"}, {"num_workers": 7}):
        with dask.config.set(options):
            results.append(passes.reduce_blocks("summing", rows, column_sums))
    np.testing.assert_array_equal(results[0][0], results[1][0])
    np.testing.assert_allclose(results[0][0], x.sum(axis=0))
    assert results[1][1] == list(range(2000))


def weighted_sum(block, factors):
    return float(block.x.sum() * factors.sum())


def test_a_large_argument_is_in_the_graph_once(on_workers):
    rows, factors = Rows.of(np.split(np.ones((100, 1)), 100)), np.ones(2**17)
    tasks = rows.tasks(print, passes.block_groups(100), factors)
    assert len({need.key for one in tasks for need in one.needs}) == 1
    assert list(_source_task_keys(tasks)) == [
        one.key for one in tasks
    ]  # each goes to its blocks' worker
    with on_workers():
        assert passes.reduce_blocks("summing", rows, weighted_sum, factors) == 100 * 2**17


def test_progress_reaches_its_total(on_workers):
    def heard():
        calls = []
        with watched_by(calls.append):
            assert run_tasks("adding", [task(operator.add, i, 1) for i in range(3)]) == [1, 2, 3]
        return calls

    assert heard() == [("", "adding", done, 3) for done in range(4)]
    with on_workers():
        assert heard() == [("", "adding", done, 3) for done in range(4)]


def test_blas_has_one_thread_only_inside_tasks():
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    before = threads()
    assert run_tasks("", [task(threads) for _ in range(8)]) == [{1}] * 8
    assert threads() == before


def test_rows_are_taken_across_blocks(small_blocks):
    x, positions = np.arange(3000.0).reshape(-1, 3), np.array([0, 255, 256, 999])
    taken, weights = passes.take_rows(as_rows(da.from_array(x, 70), np.arange(1000)), positions)
    np.testing.assert_array_equal(taken, x[positions])
    np.testing.assert_array_equal(weights, positions)


def test_a_block_of_nothing_but_zero_rows_is_restored(small_blocks):
    x = np.ones((1000, 2))
    x[200:600] = 0
    prepared = prepare(x, None, "cosine")
    restored = to_caller(
        [np.ones(size, int) for size in prepared.rows.sizes], prepared, -2, lazy=False
    )
    np.testing.assert_array_equal(restored, np.where(x.any(axis=1), 1, -2))


@pytest.mark.parametrize(
    ("weights", "message"),
    [([1, -1, 1], "row 1"), ([1, 1, np.nan], "row 2"), ([0, 0, 0], "zero"), ([1, 1], "3 rows")],
)
def test_bad_weights_are_named(weights, message):
    with pytest.raises(ValueError, match=message):
        prepare(np.eye(3), weights, "euclidean")


@pytest.mark.parametrize("count", [0, 2, 7])
def test_items_come_back_in_their_order(count):
    assert map_items(None, operator.neg, range(count), 3) == [-i for i in range(count)]
