import tracemalloc

import dask
import dask.array
import numpy as np
import pytest
import scipy.sparse
from samples import blobs, same_partition
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import check_estimator

from swarmcluster import OverlapClustering
from swarmcluster.clustering.core.errors import DataError
from swarmcluster.clustering.core.workspace import MemoryWorkspace

FORMS = [{}, {"variant": "paper"}, {"linkage": "complete"}]


def topics(sizes, width=3000, words=30, seed=0):
    """Sparse counts: each topic has 100 columns of its own, and all share the last 300."""
    rng = np.random.default_rng(seed)
    truth = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    own = 100 * truth[:, None] + rng.integers(100, size=(len(truth), words))
    columns = np.hstack([own, width - 1 - rng.integers(300, size=own.shape)]).ravel()
    rows = np.repeat(np.arange(len(truth)), 2 * words)
    return scipy.sparse.csr_array((np.ones(len(rows)), (rows, columns)), (len(truth), width)), truth


@pytest.mark.parametrize("variant", ["micro", "paper"])
def test_scikit_learns_checks(variant):
    why = "KMeans fails it too"
    known = {f"check_sample_weight_equivalence_on_{k}_data": why for k in ("dense", "sparse")}
    check_estimator(OverlapClustering(3, variant=variant), expected_failed_checks=known)


@pytest.mark.parametrize("sizes", [[100] * 6, [900, 50, 50], [400, 200, 100, 50, 25]])
def test_finds_even_and_uneven_topics(sizes):
    x, truth = topics(sizes)
    model = OverlapClustering(len(sizes)).fit(x)
    assert same_partition(model.labels_, truth)
    assert (model.member_of_[:, 1] >= 0).mean() < 0.01
    np.testing.assert_array_equal(model.predict(x), model.labels_)
    np.testing.assert_array_equal(model.predict(x[:50].toarray()), model.labels_[:50])


def test_a_mixed_row_joins_each_of_its_topics():
    x, truth = topics([100] * 4)
    model = OverlapClustering(4, max_memberships=3).fit(x)
    firsts = [np.flatnonzero(truth == topic)[0] for topic in range(3)]
    mixes = scipy.sparse.csr_array(np.array([[1, 0, 0], [1, 1, 0], [1, 1, 1]])) @ x[firsts]
    found = model.predict_outputs(mixes)
    for count, (clusters, weights) in enumerate(
        zip(found["member_of"], found["membership"], strict=True), 1
    ):
        assert set(clusters[:count]) == set(model.labels_[firsts[:count]])
        assert (clusters[count:] == -1).all()
        np.testing.assert_allclose(weights, (np.arange(3) < count) / count, atol=0.1)
        assert (np.diff(weights) <= 0).all()


@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
def test_tight_clusters_overlap_only_midway(metric):
    x, truth = blobs(600, 2, 4, apart=20)
    x = np.column_stack([x, np.full(len(x), 500)])  # every cosine is above 0.99
    model = OverlapClustering(4, metric=metric).fit(x)
    assert same_partition(model.labels_, truth)
    assert (model.member_of_[:, 1] == -1).all()
    midway = (x[truth == 0].mean(axis=0) + x[truth == 1].mean(axis=0)) / 2
    assert model.predict_outputs([midway])["membership"][0] == pytest.approx(0.5, abs=0.02)


def test_unknown_k():
    rng, euclidean = np.random.default_rng(0), OverlapClustering(metric="euclidean")
    assert euclidean.fit(rng.normal(size=(1500, 2))).n_clusters_ == 1
    assert euclidean.fit(rng.random((1500, 2))).n_clusters_ == 1
    assert euclidean.fit(blobs(1500, 2, 5)[0]).n_clusters_ == 5
    assert OverlapClustering().fit(topics([80] * 7)[0]).n_clusters_ == 7
    assert OverlapClustering().fit(topics([500])[0]).n_clusters_ == 1


def test_a_range_picks_its_best_and_flags_its_end():
    x, _ = topics([60] * 7)
    assert OverlapClustering((3, 12)).fit(x).n_clusters_ == 7
    short = OverlapClustering((2, 5)).fit(x)
    assert short.scores()["by_k"]["k"] == [2, 3, 4, 5]
    assert "end of the range" in short.notices_[0]


def test_distinct_topics_are_found_within_broad_ones():
    rng = np.random.default_rng(0)
    fine = rng.integers(60, size=1500)
    x = np.hstack([np.eye(5)[fine % 5], 1.5 * np.eye(60)[fine]]) + rng.normal(0, 0.1, (1500, 65))
    model = OverlapClustering().fit(x)
    assert same_partition(model.labels_, fine)
    assert same_partition(model.with_n_clusters(5).predict(x), fine % 5)


@pytest.mark.parametrize("form", FORMS)
def test_recut_equals_a_fit_at_that_k(form):
    x, _ = topics([60] * 5)
    model = OverlapClustering(3, **form).fit(x)
    finer = model.with_n_clusters(5)
    assert same_partition(finer.predict(x), OverlapClustering(5, **form).fit_predict(x))
    assert finer.topic_tree()[-1]["clusters"] == list(range(5))
    np.testing.assert_array_equal(model.predict(x), model.labels_)
    model.recut(100, MemoryWorkspace())  # more than there were micro-clusters
    assert len(set(model.predict(x))) == model.n_clusters_ == 100
    with pytest.raises(DataError, match="only 300 distinct"):
        model.recut(301, MemoryWorkspace())


@pytest.mark.parametrize("form", FORMS)
def test_copies_weights_and_lengths(form):
    x, truth = topics([15] * 3)
    model, counts = OverlapClustering(3, **form), 1 + np.arange(45) % 3 * 20
    copied = model.fit(x[np.repeat(np.arange(45), counts)]).member_of_
    firsts = copied[np.cumsum(counts) - 1]
    np.testing.assert_array_equal(copied, np.repeat(firsts, counts, axis=0))
    assert same_partition(firsts[:, 0], truth)
    assert same_partition(model.fit(x, sample_weight=counts).labels_, truth)
    rescaled = model.fit(scipy.sparse.diags_array(np.arange(45.0)) @ x).labels_
    assert rescaled[0] == -2
    assert same_partition(rescaled[1:], truth[1:])


@pytest.mark.parametrize("form", FORMS)
def test_degenerate_input(form):
    model = OverlapClustering(5, **form).fit(np.tile(np.eye(3), (4, 1)))
    assert same_partition(model.labels_, np.arange(12) % 3)
    assert "too few distinct rows" in model.notices_[0]
    assert OverlapClustering(**form).fit(np.ones((20, 3))).labels_.tolist() == [0] * 20
    assert OverlapClustering(**form).fit([[1.0, 2.0]]).topic_tree() == []
    with pytest.raises(DataError, match="Row 1, column 0 is NaN"):
        OverlapClustering(1, **form).fit([[1.0, 2.0], [np.nan, 1.0]])


@pytest.mark.parametrize("form", FORMS)
def test_a_shift_changes_nothing(form):
    x, truth = blobs(300)
    model = OverlapClustering(4, metric="euclidean", **form).fit(x + np.float32(10_000))
    assert same_partition(model.labels_, truth)
    assert model.cluster_centers_.min() > 9900
    sparse = scipy.sparse.csr_array(x + np.float32(10_000))
    np.testing.assert_array_equal(model.predict(sparse), model.labels_)


@pytest.mark.parametrize("form", FORMS[1:])
def test_forms_that_compare_all_pairs_refuse_many_rows(form):
    with pytest.raises(DataError, match=r"at most 6,000.*default form"):
        OverlapClustering(2, **form).fit(np.ones((6001, 2)))


@pytest.mark.parametrize(
    "bad",
    [
        {"linkage": "ward"},
        {"overlap": -1},
        {"max_memberships": 0},
        {"n_clusters": 6001},
        {"linkage": "osam", "metric": "euclidean"},
    ],
)
def test_bad_parameters_are_named(bad):
    with pytest.raises(DataError, match=next(iter(bad))):
        OverlapClustering(**bad).fit(np.eye(4))


def test_a_million_columns_are_never_dense():
    x, truth = topics([1000] * 10, width=10**6, words=15)
    x += scipy.sparse.random_array(x.shape, density=2e-5, rng=0)
    tracemalloc.start()
    labels = OverlapClustering(10, n_components=20).fit_predict(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert adjusted_rand_score(truth, labels) > 0.99
    assert peak < 100 * 2**20  # 20 dense rows of that width would take 160 MB


def test_many_clusters_store_only_the_top_memberships():
    x = np.random.default_rng(0).normal(size=(5000, 8))
    model = OverlapClustering(1000).fit(x)
    assert model.member_of_.shape == (5000, 2)
    assert len(set(model.labels_)) == 1000


def test_schedulers_and_containers_agree(small_blocks, on_workers):
    x, truth = blobs(17_000, 8, 5)  # too many rows for the sample to hold
    model = OverlapClustering(5, metric="euclidean")
    with dask.config.set(scheduler="synchronous"):
        alone = model.fit(x).membership_
    assert same_partition(model.labels_, truth)
    assert model.leaf_weights_.sum() == len(x)
    with on_workers():
        lazily = model.fit(dask.array.from_array(x, (3000, 4))).membership_.compute()
    np.testing.assert_array_equal(lazily, alone)


@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
def test_memberships_are_padded_with_plain_zeros(metric):
    membership = OverlapClustering(5, metric=metric).fit(blobs(500, 8, 5)[0]).membership_
    assert (membership == 0).any()
    assert not np.signbit(membership).any()
