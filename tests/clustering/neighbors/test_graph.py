import tracemalloc

import dask
import dask.array as da
import numpy as np
import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as st
from samples import blobs
from scipy.spatial.distance import cdist

from swarmcluster import knn_graph
from swarmcluster.clustering.core import tasks
from swarmcluster.clustering.core.inputs import as_rows
from swarmcluster.clustering.core.progress import watched_by
from swarmcluster.clustering.core.workspace import MemoryWorkspace
from swarmcluster.clustering.neighbors import buckets, leaders, partitions, scan, search
from swarmcluster.clustering.neighbors.cost import search_bytes
from swarmcluster.clustering.neighbors.index import build_index


def true_distances(x, k, rows=None, metric="euclidean"):
    rows = np.arange(len(x)) if rows is None else rows
    distances = cdist(x[rows], x, metric)
    distances[np.arange(len(rows)), rows] = np.inf
    return np.sort(distances, axis=1)[:, :k]


def assert_consistent(x, indices, distances):
    """Every listed distance is that of the listed row, which is not the row itself or a repeat."""
    x = x.astype(float)
    np.testing.assert_allclose(
        np.linalg.norm(x[indices] - x[:, None], axis=2), distances, 1e-4, 1e-6
    )
    with_self = np.sort(np.column_stack([indices, np.arange(len(x))]), axis=1)
    assert np.diff(with_self, axis=1).all()


def recall_of(x, distances, step=20):
    rows = np.arange(0, len(x), step)
    limits = true_distances(x, distances.shape[1], rows)[:, -1:]
    return np.mean(distances[rows] <= limits * (1 + 1e-5))


@pytest.fixture
def approximate(monkeypatch):
    """Small inputs are searched as large ones are. Gives the labels of the passes that follow."""
    monkeypatch.setattr(search, "_EXACT_TERMS", 0)
    passes = []
    with watched_by(lambda now: now.done or passes.append(now.step)):
        yield passes


@pytest.fixture
def many_partitions(monkeypatch, small_blocks):
    monkeypatch.setattr(partitions, "_MOST_ROWS", 700)


@given(
    n=st.integers(2, 900),
    d=st.integers(1, 20) | st.just(70),
    k=st.integers(1, 40),
    coarse=st.booleans(),
)
def test_small_inputs_are_exact(n, d, k, coarse):
    x = np.random.default_rng([n, d]).normal(size=(n, d)).astype("f4")
    x = x.round() if coarse else x  # many ties and equal rows
    indices, distances = knn_graph(x, min(k, n - 1))
    np.testing.assert_allclose(distances, true_distances(x, min(k, n - 1)), 1e-5)
    assert_consistent(x, indices, distances)


@pytest.mark.parametrize("shape", ["blobs", "heavy tails", "copies", "line", "far apart"])
def test_exact_across_partitions(many_partitions, shape):
    rng = np.random.default_rng(0)
    x = {
        "blobs": blobs(4000, 2)[0],
        "heavy tails": rng.standard_cauchy((4000, 3)),
        "copies": rng.permutation(np.vstack([np.ones((3000, 2)), rng.normal(size=(1000, 2))])),
        "line": np.arange(4000.0)[:, None] ** 2,
        "far apart": rng.normal(size=(4000, 2)) + 1e4 * rng.integers(3, size=(4000, 1)),
    }[shape].astype("f4")
    indices, distances = knn_graph(x, 15)
    np.testing.assert_allclose(distances, true_distances(x, 15), 1e-5)
    assert_consistent(x, indices, distances)


@pytest.mark.parametrize("planned", [0.963, 0.3], ids=["as planned", "widened"])
def test_recall_is_kept_and_reported(monkeypatch, approximate, planned):
    monkeypatch.setattr(leaders, "PLANNED_RECALL", planned)
    x = np.random.default_rng(0).normal(size=(20_000, 10)).astype("f4")
    indices, distances, reported = knn_graph(x, 15, return_recall=True)
    assert recall_of(x, distances) >= 0.95
    assert reported == pytest.approx(recall_of(x, distances), abs=0.015)
    assert_consistent(x, indices, distances)
    assert (approximate.count("filling buckets") > 1) == (planned < 0.95)


def awkward(shape, n=8000):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(n, 6))
    wide = x @ rng.normal(size=(6, 99)) + rng.normal(0, 0.1, (n, 99))
    noise = rng.normal(size=wide.shape)
    made = {
        "wide": wide,
        "copies": np.vstack([x[: n // 4], np.ones((n - n // 4, 6))]),
        "all equal": np.ones((n, 6)),
        "one clump": np.vstack([wide[: n // 2], wide[0] + 1e-4 * noise[n // 2 :]]),
        "many clumps": wide[: n // 40].repeat(40, axis=0) + 1e-4 * noise,
        "ties": rng.random((n, 24)) < 0.1,
        "heavy tails": rng.standard_cauchy((n, 6)),
        "far apart": wide + 1e4 * rng.integers(3, size=(n, 1)),
        "tiny": wide * 1e-14,
    }
    return rng.permutation(made[shape]).astype("f4")


@pytest.mark.parametrize(
    ("shape", "k"),
    [("wide", k) for k in (1, 15, 40)]
    + [(shape, 15) for shape in ("copies", "all equal", "one clump", "many clumps", "ties")]
    + [(shape, 15) for shape in ("heavy tails", "far apart", "tiny")],
)
def test_awkward_rows_need_no_exact_search(many_partitions, approximate, shape, k):
    x = awkward(shape)
    indices, distances = knn_graph(x, k)
    assert approximate.count("filling buckets") == approximate.count("finding neighbours") == 1
    assert recall_of(x, distances, 8) >= 0.945
    assert (np.diff(distances) >= 0).all()
    assert_consistent(x, indices, distances)


def test_the_last_resort_is_the_exact_search(monkeypatch, approximate):
    monkeypatch.setattr(search, "REQUIRED_RECALL", 1.1)
    x = np.random.default_rng(0).normal(size=(3000, 200)).astype("f4")
    _, distances, reported = knn_graph(x, 15, return_recall=True)
    assert reported == recall_of(x, distances) == 1


def test_tasks_that_split_the_buckets_find_the_same(monkeypatch, many_partitions, approximate):
    x = awkward("wide")[:, :20]
    expected = knn_graph(x)[1]
    monkeypatch.setattr(buckets, "TASK_MEMBERS", 2)
    np.testing.assert_array_equal(knn_graph(x)[1], expected)


@pytest.mark.parametrize(("name", "value"), [("TASK_MEMBERS", 0.2), ("_LARGEST_BUCKET", 0.05)])
def test_buckets_that_are_cut_up_cost_no_recall(monkeypatch, approximate, name, value):
    monkeypatch.setattr(partitions, "_MOST_ROWS", 1000)
    monkeypatch.setattr(buckets, name, value)
    x = awkward("wide", 4000)[:, :20]
    indices, distances = knn_graph(x)
    assert recall_of(x, distances, 4) >= 0.95
    assert_consistent(x, indices, distances)


def test_a_node_whose_buckets_hold_too_few_is_searched_exactly(monkeypatch, approximate):
    monkeypatch.setattr(search, "REQUIRED_RECALL", 0)
    monkeypatch.setattr(leaders.Choices, "joined", lambda *_: 1 / 400)  # buckets of two rows
    x = awkward("heavy tails", 3000)
    indices, distances = knn_graph(x, 20)
    assert recall_of(x, distances) == 1
    assert_consistent(x, indices, distances)


@pytest.mark.parametrize("shape", ["wide", "heavy tails"])
def test_new_rows_find_their_neighbours_and_old_ones_themselves(
    many_partitions, approximate, shape
):
    x, workspace = awkward(shape), MemoryWorkspace()
    index = build_index(as_rows(x[:7000]), workspace, 0, distinct=True)
    effort = search.build_graph(index, 15, workspace, 0)["query_effort"]
    assert effort["screened"] == (x.shape[1] >= 64)
    found = scan.query(index, as_rows(x), 5, effort, workspace, lambda _, d: {"distances": d})
    distances = np.concatenate(found["distances"])
    assert not distances[:7000, 0].any()
    limits = np.sort(cdist(x[7000:], x[:7000]), axis=1)[:, 4:5]
    assert np.mean(distances[7000:] <= limits * (1 + 1e-5)) >= 0.9


def test_screening_finds_exactly_what_an_exact_scan_does(many_partitions):
    x, workspace = awkward("wide"), MemoryWorkspace()
    index = build_index(as_rows(x[:3000]), workspace, 0, distinct=True)
    effort = {"margin": np.inf, "screened": True}
    found = scan.query(index, as_rows(x[-900:]), 5, effort, workspace, lambda n, _: {"nodes": n})
    expected = cdist(x[-900:], np.concatenate(index["points"])).argsort(axis=1)[:, :5]
    np.testing.assert_array_equal(np.concatenate(found["nodes"]), expected)


def test_a_small_index_answers_many_rows_a_few_at_a_time(monkeypatch, small_blocks):
    monkeypatch.setattr(partitions, "_MOST_ROWS", 600)
    monkeypatch.setattr(scan, "_BATCHES_A_ROUND", 7)
    x, workspace, asked = np.random.default_rng(0).random((9000, 3), "f4"), MemoryWorkspace(), []
    x[3000:6000] *= 0.1  # these all go to one partition
    index = build_index(as_rows(x[:1000]), workspace, 0, distinct=True)

    def nearest(_, distances):
        asked.append(len(distances))
        return {"distance": distances[:, 0]}

    found = scan.query(index, as_rows(x), 5, scan.EXACT, workspace, nearest)["distance"]
    np.testing.assert_allclose(np.concatenate(found), cdist(x, x[:1000]).min(axis=1), atol=1e-6)
    assert max(asked) <= 2 * 600


@pytest.mark.parametrize(("width", "k"), [(8, 15), (8, 40), (300, 15)])
def test_no_task_takes_more_than_search_bytes(monkeypatch, approximate, small_blocks, width, k):
    monkeypatch.setattr(partitions, "_MOST_ROWS", 2500)
    rng = np.random.default_rng(0)
    x = (rng.normal(size=(20_000, 12)) @ rng.normal(size=(12, width))).astype("f4")
    knn_graph(x[:3000], k)  # compiling takes memory too
    peaks, call = [], tasks._call

    def measured(*arguments):
        tracemalloc.start()
        try:
            return call(*arguments)
        finally:
            peaks.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()

    monkeypatch.setattr(tasks, "_call", measured)
    with dask.config.set(scheduler="synchronous"):
        knn_graph(x, k)
    assert max(peaks) < search_bytes(len(x), width, k)


@pytest.mark.parametrize("wrap", [np.asarray, da.from_array])
def test_cosine_sets_zero_rows_aside(wrap):
    x = np.random.default_rng(0).normal(size=(300, 8))
    x[[0, 7, 8]] = 0
    indices, distances = map(
        np.asarray, knn_graph(wrap(x * np.arange(1, 301)[:, None]), 5, "cosine")
    )
    live = np.flatnonzero(x.any(axis=1))
    assert (indices[[0, 7, 8]] == -1).all()
    np.testing.assert_allclose(distances[live], true_distances(x[live], 5, None, "cosine"), 1e-4)
    found = np.take_along_axis(cdist(x[live], x, "cosine"), indices[live], axis=1)
    np.testing.assert_allclose(found, distances[live], 1e-4)


def test_float64_far_from_the_origin_keeps_its_neighbours():
    x = np.random.default_rng(0).normal(size=(500, 3))
    np.testing.assert_allclose(knn_graph(x + 1e9, 5)[1], true_distances(x, 5), 1e-3)


def test_same_graph_from_any_array_and_scheduler(monkeypatch, on_workers, tmp_path):
    monkeypatch.setattr(search, "_EXACT_TERMS", 0)
    x = blobs(40_000, 8)[0]
    expected = knn_graph(x)[0]
    stored = zarr.create_array(tmp_path / "x.zarr", data=x, chunks=(3000, 8))
    with on_workers():
        for lazy in (stored, da.from_array(x, chunks=(7000, 3))):
            indices = knn_graph(lazy)[0]
            assert isinstance(indices, da.Array)
            np.testing.assert_array_equal(indices, expected)


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        (np.eye(5), {"n_neighbors": 5}, "only 4"),
        (np.eye(5), {"n_neighbors": 0}, "n_neighbors"),
        (np.eye(5), {"n_neighbors": 2, "metric": "manhattan"}, "metric"),
        (np.array([[0, 1], [2, np.nan], [1, 1]]), {"n_neighbors": 1}, "Row 1, column 1 is NaN"),
        (np.eye(5) * 1e30, {"n_neighbors": 2}, "Rescale"),
    ],
)
def test_bad_input_names_its_cause(x, options, message):
    with pytest.raises(ValueError, match=message):
        knn_graph(x, **options)


def test_a_rare_group_that_partitions_cut_through_finds_itself(monkeypatch):
    monkeypatch.setattr(search, "_EXACT_TERMS", 0)
    rng = np.random.default_rng(0)
    x = rng.normal(size=(70_000, 10)) * np.r_[2, 2, 2, np.ones(7)]
    x[:24] = rng.normal(size=(24, 10)) + 18 * np.eye(10)[9]
    assert (knn_graph(x, 15)[0][:24] < 24).all()
