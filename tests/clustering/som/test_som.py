from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from samples import blobs, same_partition
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import cdist

from swarmcluster import ChainSOM
from swarmcluster.clustering.centres.coreset import Coreset
from swarmcluster.clustering.centres.kmeans import Totals
from swarmcluster.clustering.core.errors import DataError
from swarmcluster.clustering.som import batch, cuts, paper
from swarmcluster.clustering.som.estimator import _topographic_error

SIZES = [(4, 5, 2), (5, 7, 2), (7, 8, 3), (10, 15, 3), (10, 20, 4), (24, 40, 7), (40, 100, 10)]


@pytest.mark.parametrize("variant", ["batch", "paper"])
@pytest.mark.parametrize(("machines", "parts", "groups"), SIZES)
def test_machine_part_matrices_are_solved_with_k_given_or_not(machines, parts, groups, variant):
    for seed, k in enumerate([groups, groups, groups, None]):
        rng = np.random.default_rng(seed)
        truth, columns = (rng.permutation(np.arange(size) % groups) for size in (machines, parts))
        model = ChainSOM(k, variant=variant, random_state=seed)
        assert same_partition(model.fit_predict(truth[:, None] == columns), truth)


def test_smoothing_matches_the_formula():
    rng = np.random.default_rng(0)
    nodes, hits = rng.random((30, 2), np.float32), rng.random(30) * (np.arange(30) < 10)
    sums = rng.random((30, 2)) * hits[:, None]
    apart = np.abs(np.subtract.outer(np.arange(30), np.arange(30)))
    h = np.exp(-(apart**2) / 2) * (apart <= 6)
    moved = batch.smooth(nodes, Totals(sums, hits, 0), 1.0)
    assert_allclose(moved[:16], (h @ sums)[:16] / (h @ hits)[:16, None])
    assert_array_equal(moved[16:], nodes[16:])


def test_an_online_epoch_matches_numpy():
    rng = np.random.default_rng(0)
    x, nodes, rates = rng.random((9, 3), np.float32), rng.random((12, 3)), rng.random(9)
    learning, has_won, by_feature = rng.random(12) < 0.7, np.zeros(12, bool), nodes.T.copy()
    paper.online_epoch(x, rates, by_feature, 2, learning, has_won)
    winners = set()
    for row, rate in zip(x, rates, strict=True):
        winners.add(winner := cdist([row], nodes).argmin())
        near = learning & (np.abs(np.arange(12) - winner) <= 2)
        nodes[near] += rate * (row - nodes[near])
    assert_allclose(by_feature.T, nodes)
    assert set(np.flatnonzero(has_won)) == winners


@given(st.integers(1, 9), st.integers(0, 99))
def test_the_optimal_cut_is_the_best_of_all(m, seed):
    rng = np.random.default_rng(seed)
    means, hits = rng.normal(size=(m, 2)), rng.random(m) + 0.1

    def error(starts):
        stretches = zip(np.split(means, starts), np.split(hits, starts), strict=True)
        return sum(np.sum(w @ (x - w @ x / w.sum()) ** 2) for x, w in stretches)

    for k, labels in enumerate(cuts.cut_optimally(means, hits, range(1, m + 1)), 1):
        assert labels.max() == k - 1
        least = min(map(error, combinations(range(1, m), k - 1)))
        assert_allclose(error(np.flatnonzero(np.diff(labels)) + 1), least, atol=1e-12)


def test_the_gap_and_genie_cuts_differ_over_a_stray_node():
    nodes, hits = np.array([[0.0], [1], [2], [5], [6], [7], [20]]), np.array([9.0] * 6 + [1])
    assert cuts.cut_at_gaps(nodes, hits, [2])[0].tolist() == [0] * 6 + [1]
    assert cuts.cut_by_genie(nodes, hits, [2])[0].tolist() == [0] * 3 + [1] * 4


def test_genie_without_its_guard_is_single_linkage(monkeypatch):
    monkeypatch.setattr(cuts, "_GINI", 1.0)
    nodes = np.random.default_rng(0).random((40, 2))
    for k, labels in enumerate(cuts.cut_by_genie(nodes, np.ones(40), range(2, 9)), 2):
        assert same_partition(labels, fcluster(linkage(nodes), k, "maxclust"))


def test_the_nodes_describe_the_rows(small_blocks):
    x = blobs(1000)[0].astype(float) + 1e5
    model = ChainSOM(4).fit(x)
    distances = cdist(x, model.node_weights_)
    assert_array_equal(model.node_, distances.argmin(axis=1))
    assert_array_equal(model.node_hits_, np.bincount(model.node_))
    assert_array_equal(model.labels_, model.node_labels_[model.node_])
    assert_allclose(model.quantisation_error_, distances.min(axis=1).mean(), rtol=1e-5)
    assert_allclose(model.node_gaps_, np.linalg.norm(np.diff(model.node_weights_, axis=0), axis=1))


def test_the_topographic_error_matches_numpy():
    x = blobs(500, apart=1)[0]
    nodes = x[:20][x[:20, 0].argsort()]
    first, second = cdist(x, nodes).argsort()[:, :2].T
    error = _topographic_error(Coreset(x, np.ones(500)), nodes)
    assert_allclose(error, np.mean(np.abs(first - second) > 1))


@pytest.mark.parametrize("cut", cuts.CUTS)
def test_a_recut_equals_a_fit_with_that_k(cut):
    x = blobs(600)[0]
    first, direct = ChainSOM(2, cut=cut).fit(x), ChainSOM(4, cut=cut).fit(x)
    again = first.with_n_clusters(4)
    assert_array_equal(again.predict(x), direct.labels_)
    assert_array_equal(again.cluster_centers_, direct.cluster_centers_)
    assert first.predict(x).max() == 1


def test_limits_are_stated():
    with pytest.raises(DataError, match="variant='batch'"):
        ChainSOM(3, variant="paper").fit(np.zeros((paper.MOST_ROWS + 1, 1)))
    with pytest.raises(DataError, match="from 1 to 256"):
        ChainSOM(5000).check_params()
    with pytest.raises(DataError, match="occupied nodes"):
        ChainSOM(2).fit(np.eye(4)).with_n_clusters(5)
