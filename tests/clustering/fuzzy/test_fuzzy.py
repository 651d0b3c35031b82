import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from samples import blobs, same_partition
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist, pdist
from scipy.special import softmax
from sklearn.datasets import load_digits, load_iris
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.cluster import contingency_matrix

from swarmcluster import FuzzyCMeans
from swarmcluster.clustering.core.errors import DataError
from swarmcluster.clustering.fuzzy.kernels import fuzzy_sums, top_memberships


def memberships(x, centres, m):
    squared = cdist(x, centres, "sqeuclidean")
    return softmax(-np.log(squared) / (m - 1), axis=1), squared


@given(
    st.integers(1, 600),
    st.integers(1, 20),
    st.integers(1, 9),
    st.sampled_from([1.02, 1.3, 2.0, 5.0]),
)
def test_kernels_match_numpy(n, d, k, m):
    rng = np.random.default_rng(0)
    x, centres = (rng.standard_normal((size, d), np.float32) for size in (n, k))
    w = 1e50 * rng.random(n)
    u, squared = memberships(x, centres, m)
    pull = w[:, None] * u**m
    expected = (pull.T @ x, pull.sum(axis=0), np.sum(pull * squared), np.sum(w @ u**2))
    for ours, theirs in zip(fuzzy_sums(x, w, centres, m), expected, strict=True):
        assert_allclose(ours, theirs, atol=2e-5 * np.abs(theirs).max())
    clusters, shares, least = top_memberships(x, centres, m, min(k, 3))
    assert_array_equal(clusters, squared.argsort()[:, :3])
    assert_allclose(shares, np.take_along_axis(u, clusters, 1), atol=1e-5)
    assert_allclose(least, squared.min(axis=1), rtol=1e-5)


@pytest.mark.parametrize("m", [1.1, 2.0])
def test_a_row_on_a_centre_belongs_to_it_wholly(m):
    x = np.eye(3, dtype=np.float32)
    assert_allclose(top_memberships(x, x, m, 2)[1], [[1, 0]] * 3, atol=1e-12)
    assert_allclose(fuzzy_sums(x, np.ones(3), x, m)[0], x, atol=1e-12)


@pytest.mark.parametrize(("steps", "settings"), [(3, {"max_iter": 3}), (300, {})])
def test_the_first_stage_is_standard_fuzzy_c_means(steps, settings):
    x = load_iris().data
    centres = start = x[[0, 60, 120]] + 0.01
    for _ in range(steps):
        pull = memberships(x, centres, 2)[0] ** 2
        centres = pull.T @ x / pull.sum(axis=0)[:, None]
    u, squared = memberships(x, centres, 2)
    model = FuzzyCMeans(m=2, refine=None, init=start, **settings).fit(x)
    assert_allclose(model.cluster_centers_, centres, atol=1e-5, rtol=0)
    assert_allclose(model.membership_, np.take_along_axis(u, model.member_of_, 1), atol=1e-5)
    assert_allclose(model.partition_coefficient_, np.sum(u**2) / 150, rtol=1e-5)
    xie_beni = np.sum(u**2 * squared) / (150 * pdist(centres, "sqeuclidean").min())
    assert_allclose(model.xie_beni_, xie_beni, rtol=1e-4)


@pytest.mark.parametrize(("refine", "errors"), [(None, 16), ("paper", 11), ("whitened", 7)])
def test_the_second_stage_mends_iris_and_flags_what_it_moved(refine, errors):
    x, truth = load_iris(return_X_y=True)
    model = FuzzyCMeans(3, refine=refine).fit(x)
    table = contingency_matrix(truth, model.labels_)
    assert 150 - table[linear_sum_assignment(-table)].sum() == errors
    moved = model.moved_
    assert moved.any() == (refine is not None)
    assert_array_equal(model.labels_, np.where(moved, *model.member_of_.T[[1, 0]]))
    assert (model.membership_[moved, 0] < 0.75).all()
    assert_array_equal(model.predict(x[::-1]), model.labels_[::-1])


def test_digits_collapse_at_m_2_with_a_notice_and_not_by_default():
    x, truth = load_digits(return_X_y=True)
    model = FuzzyCMeans(10).fit(x)
    assert adjusted_rand_score(truth, model.labels_) > 0.6
    assert not model.notices_
    assert "merged" in FuzzyCMeans(10, m=2).fit(x).notices_[0]


def test_m_is_lowered_until_centres_stay_apart(monkeypatch):
    monkeypatch.setattr("swarmcluster.clustering.fuzzy.cmeans.safe_fuzzifier", lambda _: 3.0)
    model = FuzzyCMeans(10).fit(load_digits().data)
    assert model.m_ in (1.25, 1.125)
    assert pdist(model.cluster_centers_).min() > 2


@pytest.mark.parametrize("d", [8, 384])
def test_twenty_five_blobs_keep_twenty_five_centres(d):
    rng = np.random.default_rng(0)
    truth = np.arange(5000) % 25
    x = rng.normal(scale=30 / np.sqrt(d), size=(25, d))[truth] + rng.normal(size=(5000, d))
    model = FuzzyCMeans(25).fit(x)
    assert same_partition(model.labels_, truth)
    assert model.membership_.shape == (5000, 8)


def test_one_kept_membership_gives_the_same_labels():
    x = blobs(500, apart=3)[0]
    model = FuzzyCMeans(4, max_memberships=1).fit(x)
    assert model.membership_.shape == (500, 1)
    assert_array_equal(model.labels_, FuzzyCMeans(4).fit_predict(x))


@pytest.mark.parametrize("m", [1, 0.5, "two", np.nan])
def test_an_impossible_m_is_named(m):
    with pytest.raises(DataError, match=r"^m\b"):
        FuzzyCMeans(m=m).check_params()
