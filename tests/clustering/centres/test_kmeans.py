import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import blobs
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans

from swarmcluster.clustering.centres.coreset import SLACK, coreset
from swarmcluster.clustering.centres.kmeans import (
    farthest_rows,
    kmeans,
    lloyd,
    lloyd_over_rows,
    totals_over_rows,
)
from swarmcluster.clustering.centres.kmeans_kernels import TRIALS, greedy_seeds
from swarmcluster.clustering.core.inputs import as_rows
from swarmcluster.clustering.core.rows import Rows
from swarmcluster.clustering.core.workspace import MemoryWorkspace


def test_seeding_matches_numpy():
    rng = np.random.default_rng(0)
    x, w, draws = blobs(700, 9)[0], rng.random(700), rng.random((6, TRIALS))
    squared = first = cdist(x[:1], x, "sqeuclidean")[0]
    expected = []
    for draw in draws:
        drawn = np.searchsorted(np.cumsum(w * squared), draw * (w @ squared))
        tried = np.minimum(squared, cdist(x[drawn], x, "sqeuclidean"))
        best = (tried @ w).argmin()
        squared = tried[best]
        expected.append(drawn[best])
    assert_array_equal(greedy_seeds(x, w, first.astype(np.float32), draws), expected)


def test_lloyd_matches_scikit_learn_in_memory_and_by_block(small_blocks):
    x, w = blobs(1000, 5, apart=2)[0], np.random.default_rng(0).random(1000)
    peer = KMeans(7, init=x[:7], n_init=1, max_iter=5, tol=0).fit(x, sample_weight=w)
    for found in (
        lloyd(x, w, x[:7], max_iter=5, tol=0),
        lloyd_over_rows(as_rows(x, w), x[:7], MemoryWorkspace(), max_iter=5, tol=0),
    ):
        assert_allclose(found.centres, peer.cluster_centers_, atol=1e-5)
        assert_allclose(found.curve[-1], peer.inertia_, rtol=1e-5)
        assert (np.diff(found.curve) < 0).all()


def test_a_centre_without_rows_moves_to_a_far_row():
    x = blobs(400, k=4)[0]
    start = np.concatenate([x[:2], np.full((2, 2), 1e4, np.float32)])
    found = lloyd_over_rows(as_rows(x), start, MemoryWorkspace())
    assert len(found.centres) == 4
    assert found.mass.min() > 0


def test_there_are_no_more_centres_than_distinct_rows():
    x = np.tile(np.eye(3, dtype=np.float32), (10, 1))
    found = kmeans(x, np.ones(30), 5, np.random.default_rng(0))
    assert_array_equal(found.mass, [10, 10, 10])
    assert found.curve[-1] == 0


def test_farthest_rows_come_from_all_blocks(small_blocks):
    x = blobs(1000)[0]
    far = farthest_rows(as_rows(x), x[:3], 20)
    assert_array_equal(far.x, x[np.sort(cdist(x, x[:3]).min(axis=1).argsort()[-20:])])


@pytest.mark.parametrize("weighted", [False, True])
def test_a_coreset_estimates_the_error_and_holds_rare_rows(weighted):
    x = blobs(100_000, 4)[0]
    x[-8:] += 300
    w = np.random.default_rng(0).exponential(size=len(x)) if weighted else np.ones(len(x))
    sample = coreset(as_rows(x, w), 4, 2000, seed=0)
    assert 1000 < len(sample.w) <= SLACK * 2000
    assert (sample.x[:, 0] > 200).sum() >= 6
    assert_allclose(sample.w.sum(), w.sum(), rtol=0.05)
    estimate, exact = (u @ cdist(y, x[:5], "sqeuclidean").min(axis=1) for y, u in (sample, (x, w)))
    assert_allclose(estimate, exact, rtol=0.05)


def test_a_coreset_is_bounded_when_the_uniform_sample_sees_nothing():
    x = blobs(50_000)[0]
    w = np.zeros(len(x))
    w[1234:1240] = 2
    sample = coreset(as_rows(x, w), 3, 100, seed=0)
    assert_array_equal(sample.x, x[1234:1240])
    assert_array_equal(sample.w, w[1234:1240])


def test_twenty_million_rows_give_exact_counts_and_means():
    block = np.full((2**15, 1), 0.1, np.float32)
    sums, mass, _ = totals_over_rows("", Rows.of([block] * 640), np.zeros((1, 1), np.float32))
    assert mass[0] == 640 * 2**15
    assert_allclose(sums[0, 0] / mass[0], block[0, 0], rtol=1e-10)
