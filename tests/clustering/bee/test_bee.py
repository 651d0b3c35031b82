import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import blobs, same_partition
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.datasets import load_wine

from swarmcluster import BeeKMeans
from swarmcluster.clustering.bee import paper
from swarmcluster.clustering.centres.colony_kernels import draw_member, link_members, try_move
from swarmcluster.clustering.core.errors import DataError
from swarmcluster.clustering.core.progress import watched_by
from swarmcluster.clustering.kernels.distances import nearest


def means(x, labels):
    return np.array([x[labels == c].mean(axis=0) for c in np.unique(labels)])


def test_a_member_is_drawn_by_its_error():
    labels, squared = np.array([1, 0, 1, 1], np.int32), np.array([1, 9, 0, 2], np.float32)
    first, following = link_members(labels, 2)
    w, masses = np.full(4, 2.0), (1.9, 2.1, 7.0)
    assert [draw_member(w, squared, following, first[1], mass) for mass in masses] == [0, 3, 3]


def listed(row, following):
    return [] if row < 0 else [row, *listed(following[row], following)]


def test_the_lists_hold_each_clusters_rows():
    labels = np.random.default_rng(0).choice([0, 1, 3], 50).astype(np.int32)
    first, following = link_members(labels, 4)
    for cluster in range(4):
        assert listed(first[cluster], following) == np.flatnonzero(labels == cluster).tolist()


def test_a_move_is_kept_only_if_it_gains_and_leaves_the_lists_true():
    x, truth = blobs(2500, k=25)
    best = means(x, truth)
    stuck = best.copy()
    stuck[24] = best[0] + 0.5

    def move(centres, moved):
        centres, place = centres.copy(), x[truth == 24][0]
        labels, squared = nearest(x, centres)
        lists, target = link_members(labels, 25), int(labels[truth == 24][0])
        gained = try_move(x, np.ones(2500), *lists, squared, centres, moved, target, place)
        distances = cdist(x, centres, "sqeuclidean")
        assert_allclose(squared, distances.min(axis=1), rtol=1e-4)
        for cluster, row in enumerate(lists[0]):
            members = np.flatnonzero(distances.argmin(axis=1) == cluster)
            assert_array_equal(sorted(listed(row, lists[1])), members)
        return gained, centres

    gained, centres = move(stuck, 24)
    assert gained
    assert_allclose(centres, best, atol=1e-3)
    gained, centres = move(best, 0)
    assert not gained
    assert_array_equal(centres, best)


def test_thousands_of_clusters_are_found_in_few_cycles_that_are_counted():
    x, truth = blobs(20_000, k=2500, apart=20)
    told = []
    with watched_by(lambda now: now.step == "foraging" and told.append((now.done, now.total))):
        model = BeeKMeans(2500, patience=15).fit(x)
    assert same_partition(model.labels_, truth)
    assert (np.diff(model.search_curve_) <= 0).all()
    done, totals = np.transpose(told)
    assert (np.diff(done) > 0).all()
    assert set(totals) == {done[-1]}
    assert len(model.search_curve_) - 1 <= done[-1] < 50


@pytest.mark.parametrize("seed", range(3))
def test_the_colony_misses_none_of_a_hundred_clusters_where_k_means_does(seed):
    x, truth = blobs(30_000, k=100, apart=5, seed=seed)

    def missed(model):
        return 100 - len(set(cdist(model.cluster_centers_, means(x, truth)).argmin(axis=1)))

    model = BeeKMeans(100, random_state=seed).fit(x)
    assert missed(model) == 0 < missed(BeeKMeans(100, variant="lloyd", random_state=seed).fit(x))
    assert (np.diff(model.search_curve_) <= 0).all()
    assert_allclose(model.inertia_, np.sum(model.distance_.astype(float) ** 2), rtol=1e-6)


def test_the_colony_escapes_a_bad_init():
    x, truth = blobs(900, k=9)
    assert same_partition(BeeKMeans(init=x[truth == 0][:9]).fit_predict(x), truth)


def test_the_lloyd_variant_is_plain_k_means(small_blocks):
    x = blobs(1000, 4, apart=2)[0].astype(float) + 5000
    ours, peer = BeeKMeans(variant="lloyd", init=x[:6], tol=0), KMeans(6, init=x[:6], tol=0)
    assert_array_equal(ours.fit_predict(x), peer.fit_predict(x))
    assert_allclose(ours.cluster_centers_, peer.cluster_centers_, atol=1e-5, rtol=0)


@pytest.mark.parametrize(("d", "k"), [(2, 5), (32, 5), (14, None)])
def test_a_population_of_one_in_ten_thousand_keeps_its_cluster(d, k):
    x, truth = blobs(200_000, d)
    away = x[truth == 0].mean(axis=0) - x[truth == 3].mean(axis=0)
    rare = np.flatnonzero(truth == 0)[:20]
    x[rare] += 16 * away / np.linalg.norm(away)
    truth[rare] = 4
    assert same_partition(BeeKMeans(k).fit_predict(x), truth)
    assert not same_partition(BeeKMeans(5, keep_rare=False).fit_predict(x), truth)


def test_a_group_that_fills_the_far_rows_does_not_hide_another(monkeypatch):
    monkeypatch.setattr("swarmcluster.clustering.bee.rare.FAR_ROWS", 100)
    x, truth = blobs(600_000, 8, k=1)
    x[:120, 0] += 14
    x[120:240, 1] += 11
    truth[:120], truth[120:240] = 1, 2
    assert same_partition(BeeKMeans(3).fit_predict(x), truth)


def test_a_rare_population_does_not_merge_two_real_clusters():
    x, truth = blobs(200_000)
    x[:20] -= 40
    assert same_partition(BeeKMeans(4).fit_predict(x)[20:], truth[20:])


@pytest.mark.parametrize("seed", range(3))
def test_the_steps_of_a_rounded_column_are_no_rare_populations(seed):
    rng, truth = np.random.default_rng(seed), np.arange(300) % 3
    x = np.c_[rng.normal(20 * truth, 0.4).round(), rng.normal(0, 0.2, 300)]
    assert same_partition(BeeKMeans((2, 6)).fit_predict(x), truth)


@pytest.mark.parametrize("d", [2, 100])
def test_a_heavy_tail_is_no_rare_population(d):
    x = np.random.default_rng(0).standard_t(4, size=(20_000, d))
    assert BeeKMeans(4).fit(x).inertia_ == BeeKMeans(4, keep_rare=False).fit(x).inertia_


@pytest.mark.parametrize("variant", paper.VARIANTS)
def test_the_papers_variants_beat_k_means_on_their_own_objective(variant):
    x = load_wine().data
    model = BeeKMeans(3, variant=variant).fit(x)
    objective = np.linalg.norm(x - means(x, model.labels_)[model.labels_], axis=1).sum()
    assert objective < 16530.6  # k-means gives 16555.7
    assert_allclose(model.objective_, objective, rtol=1e-6)
    assert_array_equal(model.predict(x), model.labels_)


def test_the_papers_form_takes_too_few_distinct_rows():
    x = np.tile(np.eye(3), (4, 1))
    assert same_partition(BeeKMeans(5, variant="kabck").fit_predict(x), np.arange(12) % 3)


def test_the_papers_form_refuses_many_rows_and_names_the_default():
    with pytest.raises(DataError, match="variant='colony'"):
        BeeKMeans(3, variant="abc").fit(np.zeros((paper.MOST_ROWS + 1, 1)))


@pytest.mark.parametrize(
    ("init", "cause"),
    [
        ("k-means++", "table of finite numbers"),
        ([[0, np.nan], [1, 1]], "table of finite numbers"),
        (np.eye(3), "3 centres, but n_clusters is 2"),
        (np.eye(2, 5), "5 columns"),
    ],
)
def test_a_bad_init_is_named(init, cause):
    with pytest.raises(DataError, match=cause):
        BeeKMeans(2, init=init).fit(blobs(50)[0])
