import dask.array as da
import numpy as np
import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as st
from samples import blobs
from scipy.spatial.distance import cdist

from swarmcluster import knn_graph
from swarmcluster.clustering.neighbors import partitions, search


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


@pytest.fixture
def many_partitions(monkeypatch, small_blocks):
    monkeypatch.setattr(partitions, "_MOST_ROWS", 700)


@given(n=st.integers(2, 900), d=st.integers(1, 20), k=st.integers(1, 40), coarse=st.booleans())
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


@pytest.mark.parametrize("planned", [0.96, 0.3], ids=["as planned", "widened"])
def test_recall_is_kept_and_reported(monkeypatch, planned):
    monkeypatch.setattr(search, "_EXACT_TERMS", 0)
    monkeypatch.setattr(search, "_PLANNED_RECALL", planned)
    x = np.random.default_rng(0).normal(size=(20_000, 12)).astype("f4")
    indices, distances, reported = knn_graph(x, 15, return_recall=True)
    rows = np.arange(0, len(x), 20)
    recall = np.mean(distances[rows] <= true_distances(x, 15, rows)[:, -1:] * (1 + 1e-5))
    assert recall >= 0.95
    assert reported == pytest.approx(recall, abs=0.015)
    assert_consistent(x, indices, distances)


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


def test_sketches_of_wide_rows_lose_no_neighbour(monkeypatch):
    monkeypatch.setattr(search, "_EXACT_TERMS", 0)
    rng = np.random.default_rng(0)
    x = rng.normal(size=(6000, 8)) @ rng.normal(size=(8, 128)) + rng.normal(0, 0.1, (6000, 128))
    fitted, fit = [], search.fit_sketcher
    monkeypatch.setattr(search, "fit_sketcher", lambda *a: fitted.append(fit(*a)) or fitted[-1])
    indices, distances = knn_graph(x, 20)
    assert fitted[0].directions.shape == (128, 8)
    assert_consistent(x, indices, distances)
    monkeypatch.setattr(search, "fit_sketcher", lambda *_: search.Sketcher())
    assert np.mean(knn_graph(x, 20)[0] == indices) > 0.999
