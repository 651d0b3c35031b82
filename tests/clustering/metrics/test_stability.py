"""Stability and separation, against sets and scikit-learn."""

import numpy as np
import pytest
from samples import blobs
from sklearn.metrics import silhouette_score

from swarmcluster import AntClustering, BeeKMeans
from swarmcluster.clustering.metrics.matching import best_jaccard
from swarmcluster.clustering.metrics.separation import Separation
from swarmcluster.clustering.metrics.stability import stability

RNG = np.random.default_rng(0)


def test_best_jaccard_leaves_noise_out():
    old, new = RNG.integers(-1, 4, (2, 300))
    expected = [
        max(((old == a) & (new == b)).sum() / ((old == a) | (new == b)).sum() for b in range(4))
        for a in range(4)
    ]
    np.testing.assert_allclose(best_jaccard(old, new, 4), expected)


def test_a_real_group_is_stable_and_the_cuts_of_a_ball_are_not():
    x = RNG.normal(size=(900, 10)).astype(np.float32)
    x[:100, 0] += 30
    fitted = BeeKMeans(5).fit(x)
    found = stability(fitted, x, np.ones(900), fitted.labels_, 5, 8, 0)
    assert found[fitted.labels_[0]] == 1
    assert np.delete(found, fitted.labels_[0]).max() < 0.75


def test_separation():
    x, labels = blobs(500, 3, apart=4)
    found = Separation(x, np.ones(500), 0)
    assert found.silhouette(labels) == pytest.approx(silhouette_score(x, labels), abs=1e-4)
    within = sum(x[labels == c].var(axis=0).sum() for c in range(4)) / 4
    assert found.explained(labels) == pytest.approx(1 - within / x.var(axis=0).sum(), abs=1e-4)


def test_a_cluster_that_joins_two_groups_is_unstable_and_the_groups_are_not():
    x, groups = blobs(900, 8, k=3)
    fitted = AntClustering().fit(x)
    apart = stability(fitted, x, np.ones(900), groups, 3, 4, 0)
    joined = stability(fitted, x, np.ones(900), np.minimum(groups, 1), 2, 4, 0)
    assert apart.min() > 0.95
    assert joined[0] > 0.95 > 0.6 > joined[1]
