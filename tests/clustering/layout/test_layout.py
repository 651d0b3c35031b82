"""A map keeps neighbours together, and is the same wherever it is drawn."""

import dask.array
import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_digits
from sklearn.manifold import trustworthiness
from sklearn.neighbors import NearestNeighbors

from swarmcluster import layout
from swarmcluster.clustering.core.errors import DataError
from swarmcluster.clustering.core.rows import Rows
from swarmcluster.clustering.core.workspace import MemoryWorkspace
from swarmcluster.clustering.layout.kernels import among_nodes, step
from swarmcluster.clustering.layout.nodes import sample_nodes

DIGITS, CLASSES = load_digits(return_X_y=True)


def neighbours(x):
    return NearestNeighbors(n_neighbors=15).fit(x).kneighbors(return_distance=False)


def test_a_step_follows_its_formula():
    rng = np.random.default_rng(0)
    graph = scipy.sparse.random_array((12, 12), density=0.4, dtype=np.float32, rng=rng).tocsr()
    xy, velocity = rng.normal(size=(2, 2, 12)).astype(np.float32)
    others = rng.normal(size=(2, 40)).astype(np.float32)
    slack = rng.uniform(0.1, 1, 12).astype(np.float32)
    expected, flows = xy.T.astype(float), graph.toarray()
    for i in range(12):
        to_nodes, from_others = expected - expected[i], expected[i] - others.T
        q = flows[i] / (1 + np.square(to_nodes).sum(axis=1))
        push = 30 * (from_others / (1 + np.square(from_others).sum(axis=1))[:, None] ** 2).mean(0)
        size = 0.8 / (q.sum() + 0.01 + slack[i])
        pull = q @ to_nodes - 0.01 * expected[i]
        expected[i] += 0.6 * velocity[:, i] + size * pull + np.clip(size * push, -1, 1)
    arcs = graph.indptr.astype(np.int32), graph.indices.astype(np.int32), graph.data
    step(*arcs, others, 40, 30.0, 0.01, 0.8, slack, xy, velocity)
    np.testing.assert_allclose(xy.T, expected, atol=1e-4)


def test_a_row_lands_on_its_copy_or_among_its_nodes_but_never_in_a_gap():
    xy = np.array([[0, 0], [1, 0], [60, 0]], np.float32)
    nodes = np.array([[1, 0, 2], [0, 1, -1], [0, 2, -1]], np.int32)
    squared = np.array([[0, 1, 1], [1, 1, np.inf], [1, 1, np.inf]], np.float32)
    np.testing.assert_allclose(among_nodes(nodes, squared, xy)[:, 0], [1, 0.2, 0], atol=1e-4)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_digits_keep_their_neighbours(metric):
    xy = layout(DIGITS, metric)
    kept = (neighbours(DIGITS)[:, :, None] == neighbours(xy)[:, None, :]).any(axis=2).mean()
    assert kept > 0.5  # two principal components keep 0.15
    assert (CLASSES[neighbours(xy)] == CLASSES[:, None]).mean() > 0.96


@pytest.mark.parametrize("width", [64, 128])
def test_rows_past_max_nodes_are_placed_among_their_like(width):
    xy = layout(np.tile(DIGITS, width // 64), max_nodes=500)
    assert trustworthiness(DIGITS, xy) > 0.96
    assert len(np.unique(xy, axis=0)) > 0.99 * len(xy)


@pytest.mark.parametrize("max_nodes", [500, 5000])
def test_workers_draw_the_same_map(max_nodes, on_workers, small_blocks):
    here = layout(DIGITS, max_nodes=max_nodes)
    with on_workers():
        there = layout(dask.array.from_array(DIGITS, (700, 64)), max_nodes=max_nodes).compute()
    np.testing.assert_array_equal(here, there)
    assert not np.array_equal(here, layout(DIGITS, max_nodes=max_nodes, random_state=1))


@given(st.integers(1, 90), st.sampled_from([3, 70]), st.sampled_from([1e-6, 1, 1e9]))
def test_only_equal_rows_share_a_place(n, width, scale):
    x = np.random.default_rng(n).normal(scale=scale, size=(n, width))
    xy = layout(np.r_[x, x])
    assert np.isfinite(xy).all()
    np.testing.assert_array_equal(xy[:n], xy[n:])
    assert len(np.unique(xy, axis=0)) == n


def test_a_stray_does_not_squeeze_the_map():
    xy = layout(np.r_[DIGITS[:500], np.full((1, 64), 1e9)])
    assert np.ptp(xy, axis=0).max() < 2 * np.ptp(xy[:-1], axis=0).max()


def test_places_and_flat_rows_are_their_own_map():
    places = np.array([[52.5, 13.4], [-33.9, 151.2], [40.7, -74.0]])
    np.testing.assert_allclose(layout(places, "haversine"), places[:, ::-1], atol=1e-4)
    np.testing.assert_allclose(layout(places), places, rtol=1e-6)
    np.testing.assert_array_equal(layout([[1], [5]]), [[1, 0], [5, 0]])


def test_a_zero_row_has_no_place_under_cosine_and_a_gap_is_refused():
    x = DIGITS[:100].copy()
    x[7] = 0
    assert np.flatnonzero(np.isnan(layout(x, "cosine")[:, 0])).tolist() == [7]
    x[7] = np.nan
    with pytest.raises(DataError, match="Row 7"):
        layout(x)


def test_a_rare_cluster_gets_nodes_of_its_own():
    labels = np.r_[np.zeros(30_000, int), np.ones(40, int), -np.ones(500, int)]
    rows = Rows.of([labels[:, None].astype(np.float32)]).attach(labels=[labels])
    (drawn,) = sample_nodes(rows, 1000, 2, MemoryWorkspace(), 0).sources["x"]
    assert 900 < len(drawn) < 1100
    assert np.count_nonzero(drawn == 1) > 24
