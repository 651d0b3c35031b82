import numpy as np
import pytest
import scipy.sparse
from scipy.spatial.distance import cdist, pdist

from swarmcluster.clustering.core.rows import Rows
from swarmcluster.clustering.core.workspace import MemoryWorkspace
from swarmcluster.clustering.duplicates.groups import find_groups
from swarmcluster.clustering.duplicates.threshold import cautious_radius
from swarmcluster.clustering.neighbors import nearest, partitions, radius
from swarmcluster.clustering.neighbors.index import build_index
from swarmcluster.clustering.preprocessing.sketch import sketch_columns


def rows_of(x):
    return Rows.of(np.split(np.asarray(x, np.float32), range(500, len(x), 500)))


def keepers_of(x, within):
    keepers, squared = find_groups(rows_of(x), within, MemoryWorkspace(), 0)
    assert (keepers[keepers] == keepers).all()
    np.testing.assert_allclose(squared, np.square(x - x[keepers]).sum(axis=1), rtol=1e-3, atol=1e-7)
    assert squared.max() <= within**2 * (1 + 1e-6)
    return keepers


@pytest.fixture(autouse=True)
def _small_partitions(monkeypatch):
    monkeypatch.setattr(partitions, "_MOST_ROWS", 700)
    monkeypatch.setattr(radius, "RANGE_ROWS", 1000)


@pytest.fixture
def approximate(monkeypatch):
    monkeypatch.setattr(radius, "is_exact_cheap", lambda *sizes: False)


@pytest.mark.parametrize(("width", "within"), [(2, 0.03), (5, 0.4), (64, 8.0)])
def test_each_row_gets_the_first_kept_row_within_the_radius(width, within):
    x = np.random.default_rng(0).normal(size=(2500, width)).astype(np.float32)
    expected = np.arange(len(x))
    for row, is_near in enumerate(cdist(x, x) <= within):
        expected[row] = np.flatnonzero(is_near & (expected == np.arange(len(x))))[0]
    assert (expected != np.arange(len(x))).sum() > 20
    assert np.mean(keepers_of(x, within) == expected) > 0.998  # but for rounding and full lists


@pytest.mark.parametrize("is_sorted", [False, True])
def test_a_dense_chain_is_cut_into_groups_whose_keepers_lie_apart(is_sorted):
    x = np.random.default_rng(0).uniform(size=(4000, 2)).astype(np.float32) * np.float32([30, 1])
    x = x[np.argsort(x[:, 0])] if is_sorted else x
    assert pdist(x[np.unique(keepers_of(x, 1.0))]).min() > 1


@pytest.mark.parametrize("noise", [0, 0.01])
def test_a_crowd_over_many_partitions_is_one_group(approximate, noise):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(6000, 64)).astype(np.float32)
    crowd = np.sort(rng.choice(len(x), 4000, replace=False))
    x[crowd] = x[crowd[0]] + noise * rng.normal(size=(len(crowd), 64))
    expected = np.arange(len(x))
    expected[crowd] = crowd[0]
    assert (keepers_of(x, 30 * noise) == expected).all()


def test_an_approximate_search_finds_pairs_at_the_full_radius(approximate):
    rng = np.random.default_rng(0)
    x, steps = rng.normal(size=(2, 3000, 32)) * np.geomspace(3, 0.5, 32)
    copies = x + 0.999 * steps / np.linalg.norm(steps, axis=1, keepdims=True)
    keepers = keepers_of(np.vstack([x, copies]).astype(np.float32), 1.0)
    assert np.mean(keepers[3000:] == np.arange(3000)) > 0.99
    found = radius.nearest_within(rows_of(x), rows_of(copies), 1.0, MemoryWorkspace(), 0)
    rows, originals, _ = map(np.concatenate, zip(*found, strict=True))
    assert (rows == originals).all()
    assert len(rows) > 0.99 * 3000


@pytest.mark.parametrize("width", [1, 2, 5, 30])
def test_the_cautious_radius_finds_copies_and_no_chance_pairs(width):
    x = np.random.default_rng(0).normal(size=(2000, width)).astype(np.float32)
    x[-100:] = x[:100] + (width > 2) * 1e-3
    keepers = keepers_of(x, cautious_radius(rows_of(x), 0, 0.25))
    assert (keepers[-100:] == np.arange(100)).all()
    assert len(np.unique(keepers)) >= 1898


def test_a_sketch_keeps_the_distances_of_sparse_rows():
    x = scipy.sparse.random_array((200, 10**4), density=3e-4, format="csr", rng=0)
    x = x[np.diff(x.indptr) > 0]
    np.testing.assert_allclose(pdist(sketch_columns(x)), pdist(x.toarray()), rtol=0.3)


def test_a_search_by_cells_is_tuned_to_its_recall(monkeypatch):
    monkeypatch.setattr(nearest, "_LEAST_VALUES", 1)
    x = np.random.default_rng(0).normal(size=(10_100, 5)).astype(np.float32)
    index = build_index(rows_of(x[100:]), MemoryWorkspace(), 0, distinct=False)
    search = nearest.CellSearch.tuned(index, 0)
    assert search.n_probed < len(search.centres) / 2
    tenth = np.sort(cdist(x[:100], x[100:], "sqeuclidean"))[:, 9:10]
    assert np.mean(search.nearest(x[:100], 10).squared <= tenth * 1.0001) >= 0.95
