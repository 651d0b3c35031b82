"""How the methods with centres choose k when none is given."""

import tracemalloc

import dask
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import blobs, same_partition
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

from swarmcluster import BeeKMeans, ChainSOM, FuzzyCMeans, OverlapClustering
from swarmcluster.clustering.centres.coreset import Coreset
from swarmcluster.clustering.centres.k_choice import choose
from swarmcluster.clustering.centres.k_range import geometric_ks
from swarmcluster.clustering.centres.k_scores import Score
from swarmcluster.clustering.centres.sample_pca import AXES, sample_pca, to_all_columns
from swarmcluster.clustering.core.inputs import as_rows


@pytest.fixture(params=[BeeKMeans, FuzzyCMeans, ChainSOM, OverlapClustering])
def method(request):
    return lambda *k: request.param(*k, metric="euclidean")


def test_the_range_grows_to_many_groups(method):
    x, truth = make_blobs(1540, 12, centers=77, center_box=(-20, 20), random_state=0)
    model = method().fit(x)
    assert same_partition(model.labels_, truth)
    assert not model.notices_
    assert {76, 77, 78} <= set(model.k_scores_["k"])
    assert model.k_scores_["k"] == sorted(model.k_scores_["k"])


def test_a_grid_of_blobs_is_found_though_it_looks_uniform_at_small_k():
    x, truth = blobs(12_000, k=100)
    assert same_partition(BeeKMeans().fit_predict(x), truth)


def test_a_given_range_is_a_bound_and_its_end_is_flagged(method):
    x = make_blobs(1200, 12, centers=60, center_box=(-20, 20), random_state=0)[0]
    model = method((25, 35)).fit(x)
    assert model.k_scores_["k"] == list(range(25, 36))
    assert "end of the range 25..35" in model.notices_[0]


def test_the_growth_has_a_limit_which_is_flagged(monkeypatch):
    monkeypatch.setattr("swarmcluster.clustering.centres.k_range.LAST_END", 40)
    model = BeeKMeans().fit(make_blobs(1200, 12, centers=60, random_state=0)[0])
    assert 36 < model.n_clusters_ <= 40
    assert "end of the range 1..40" in model.notices_[0]


def test_the_range_does_not_grow_past_the_nodes_of_a_chain():
    x = make_blobs(1200, 12, centers=60, random_state=0)[0]
    model = ChainSOM(n_nodes=40).fit(x)
    assert max(model.k_scores_["k"]) <= 40


def test_near_copies_are_not_clusters(method):
    x, truth = blobs(100, 5)
    x = x.repeat(20, axis=0) + np.random.default_rng(0).normal(0, 1e-3, (2000, 5))
    assert same_partition(method().fit_predict(x), truth.repeat(20))


@pytest.mark.parametrize("strays", [2, 40])
def test_stray_rows_do_not_hide_the_clusters(method, strays):
    x, truth = blobs(2000, 8, k=5)
    x[:strays] = np.random.default_rng(1).normal(0, 1000, (strays, 8))
    assert same_partition(method().fit_predict(x)[strays:], truth[strays:])


def test_stray_rows_are_not_a_cluster_beside_the_rest(method):
    x = np.random.default_rng(0).normal(size=(1500, 8))
    x[:3] *= 100
    assert method().fit(x).n_clusters_ == 1


@pytest.mark.parametrize("k", [1, 4])
def test_a_small_far_group_is_kept_and_the_rest_is_still_divided(method, k):
    x, truth = blobs(2000, 4, k=k, apart=8)
    x[:60], truth[:60] = x[:60] + 1000, k
    assert adjusted_rand_score(truth, method().fit_predict(x)) > 0.99


def test_wide_noise_is_one_cluster(method):
    assert method().fit(np.random.default_rng(0).random((600, 150))).n_clusters_ == 1


def test_a_grown_range_gives_the_same_labels_on_any_scheduler(on_workers, small_blocks):
    x = blobs(1000, 3, k=40, apart=6)[0]
    with dask.config.set(scheduler="synchronous"):
        expected = BeeKMeans().fit_predict(x)
    assert expected.max() >= 30
    with on_workers():
        assert_array_equal(BeeKMeans().fit_predict(x), expected)


def test_the_cost_covers_a_range_that_has_grown(method):
    x = make_blobs(1000, 16, centers=50, random_state=0)[0].astype(np.float32)
    method().fit(x[:100])  # compile
    tracemalloc.start()
    with dask.config.set(scheduler="synchronous"):
        model = method().fit(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert model.n_clusters_ == 50
    cost, least = model.cost(*x.shape), method(1).cost(1, 1)  # which is the compiler's memory
    assert peak < cost.task - least.task + cost.driver - least.driver


def test_geometric_ks():
    assert geometric_ks(1) == [1]
    assert geometric_ks(20) == [1, 2, 3, 4, 5, 6, 7, 8, 10, 11, 13, 16, 19, 20]
    assert geometric_ks(64, 1) == [1, 2, 4, 8, 16, 32, 64]


@pytest.mark.parametrize("shape", [(500, 100), (80, 200)])
def test_the_pca_ignores_an_outlier_and_reduced_centres_map_back_to_means(shape):
    x, truth = blobs(*shape, k=4, apart=30)
    sample = Coreset(x, np.ones(len(x)))
    with_stray = Coreset(np.vstack([x, x[:1] + 1e4]), np.ones(len(x) + 1))
    expected = np.linalg.svd(x - x.mean(axis=0), compute_uv=False)[:70]
    assert_allclose(sample_pca(with_stray).deviations[:70], expected / expected[0], rtol=1e-3)
    reduced = sample_pca(sample).reduced
    assert reduced.x.shape == (len(x), AXES)
    centres, means = ([rows[truth == c].mean(axis=0) for c in range(4)] for rows in (reduced.x, x))
    assert_allclose(to_all_columns(sample, reduced, np.array(centres)), means, atol=1e-4)


@pytest.mark.parametrize(("n", "k"), [(1000, 10), (5000, 40)])
def test_faint_scores_that_never_peak_give_the_knee_if_clusters_would_be_small(n, k):
    class EverRising:
        def score(self, sums_by_k, n):
            ks = [len(one.mass) for one in sums_by_k]
            return [Score(k, max(100 - 9 * k, 11 - k / 10), 0.2, 0, 0.5, k / 200) for k in ks]

    x, first = blobs(n)[0], list(range(1, 41))
    choice = choose(as_rows(x), EverRising(), lambda ks: [x[:k] for k in ks], first, range(1, 251))
    assert len(choice.centres) == k
    assert "keep dividing" in choice.notices[0]
