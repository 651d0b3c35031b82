import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import blobs, same_partition
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits
from sklearn.metrics import adjusted_rand_score, pairwise_distances_argmin

from swarmcluster import BeeKMeans, FuzzyCMeans, OverlapClustering, open_run
from swarmcluster.clustering.centres.means import means_by_label
from swarmcluster.flows import Job, run_job


def scattered(n, d, k, seed=0):
    """Well separated groups, the largest with ten times the rows of the smallest."""
    rng = np.random.default_rng(seed)
    odds = np.linspace(1, 10, k)
    truth = np.r_[np.arange(k).repeat(4), rng.choice(k, n - 4 * k, p=odds / odds.sum())]
    middles = rng.normal(scale=80 / np.sqrt(d), size=(k, d))
    return (middles[truth] + rng.normal(size=(n, d))).astype("f4"), truth


def cluster_means(x, labels):
    return means_by_label(x, np.ones(len(x)), labels, labels.max() + 1)[0]


@pytest.mark.parametrize(("d", "k"), [(16, 600), (200, 100), (16, 4500)])
def test_no_group_is_missed(d, k):
    x, truth = scattered(30 * k, d, k)
    model = BeeKMeans(k).fit(x)
    assert model.search_curve_ == []
    assert len(set(model.predict(cluster_means(x, truth)))) == k
    assert adjusted_rand_score(model.labels_, truth) > 0.999
    assert_allclose(model.inertia_, np.sum(model.distance_.astype(float) ** 2), rtol=1e-5)


def test_thousands_of_groups_on_a_grid_are_found():
    x, truth = blobs(20_000, k=2500, apart=20)
    assert same_partition(BeeKMeans(2500).fit_predict(x), truth)


def test_the_error_on_real_rows_is_below_that_of_k_means():
    x = load_digits().data
    assert BeeKMeans(300).fit(x).inertia_ < KMeans(300, random_state=0).fit(x).inertia_


def test_among_very_many_centres_nearly_every_row_gets_the_nearest():
    x = blobs(70_000, 6, 30)[0]
    model = BeeKMeans(5000).fit(x[:60_000])
    assert model.scores()["nearest_share"] > 0.99
    assert len(np.unique(model.labels_)) == 5000
    assert_array_equal(model.predict(x[:999]), model.labels_[:999])
    nearest = pairwise_distances_argmin(x[60_000:].astype(float), model.cluster_centers_)
    assert np.mean(model.predict(x[60_000:]) == nearest) > 0.99


def test_every_centre_is_measured_where_a_lookup_would_miss_too_often():
    x = np.random.default_rng(0).standard_normal((30_000, 40), "f4")
    model = BeeKMeans(4200, max_iter=1).fit(x)
    assert model.shortcut_ is None
    assert_array_equal(model.labels_[:500], cdist(x[:500], model.cluster_centers_).argmin(axis=1))


@pytest.mark.parametrize("k", [600, 4200])
def test_copies_leave_no_cluster_unfilled_that_could_be(k):
    x = blobs(k + 50, 3, 5)[0]
    copied = np.vstack([x, x[:3].repeat(20_000, axis=0)])
    assert len(np.unique(BeeKMeans(k).fit_predict(copied))) == k
    with pytest.warns(UserWarning, match=f"Only {k + 50} of the {k + 99}"):
        assert not BeeKMeans(k + 99).fit(copied).distance_.max() > 1e-5


def test_weights_count_as_copies_at_a_large_k():
    x, truth = scattered(6000, 16, 600)
    w = np.random.default_rng(0).integers(1, 4, 6000)
    model = BeeKMeans(600).fit(x, sample_weight=w)
    assert same_partition(model.labels_, truth)
    own = model.labels_ == 0
    assert_allclose(model.cluster_centers_[0], np.average(x[own], 0, w[own]), atol=1e-4)


def test_a_rare_population_keeps_its_cluster_at_a_large_k():
    x = np.random.default_rng(0).standard_normal((100_000, 200), "f4")
    x[:12, 0] += 25
    labels = BeeKMeans(90).fit_predict(x)
    assert np.flatnonzero(labels == labels[0]).tolist() == list(range(12))


@pytest.mark.parametrize("k", [600, 4200])
def test_an_earlier_runs_centres_stay_and_a_new_group_is_found(k):
    x = np.random.default_rng(0).standard_normal((20 * k, 5), "f4")
    first = BeeKMeans(k).fit(x)
    later = BeeKMeans(k, random_state=1)
    later.start_from(first.cluster_centers_)
    labels = later.fit_predict(np.vstack([x, x[:20] / 10 + 9]))
    assert adjusted_rand_score(first.labels_, labels[:-20]) > 0.85
    assert not np.isin(labels[:-20], labels[-20:]).any()


@pytest.mark.parametrize("k", [600, 4200])
def test_workers_and_the_store_give_the_same_labels(on_workers, tmp_path, k):
    x = blobs(40_000, 4, 30)[0]
    expected = BeeKMeans(k).fit_predict(x)
    np.save(tmp_path / "x.npy", x)
    job = Job(inputs=tmp_path / "x.npy", output=tmp_path / "run.zarr", method="bee", k=k)
    with on_workers():
        run_job(job)
    run = open_run(job.output)
    assert_array_equal(run.labels, expected)
    assert_array_equal(run.estimator.predict(x[:500]), expected[:500])


@pytest.mark.parametrize("method", [FuzzyCMeans, OverlapClustering])
def test_the_other_methods_take_a_large_k_by_region_too(method):
    x, truth = scattered(12_000, 16, 520)
    assert adjusted_rand_score(truth, method(520, metric="euclidean").fit_predict(x)) > 0.99
