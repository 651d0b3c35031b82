"""What the bee, fuzzy and SOM estimators do alike."""

import copy
import json
import tracemalloc
from dataclasses import asdict

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import blobs, same_partition
from scipy.spatial.distance import cdist

from swarmcluster import BeeKMeans, ChainSOM, FuzzyCMeans
from swarmcluster.clustering.core.errors import DataError
from swarmcluster.clustering.core.inputs import as_rows
from swarmcluster.clustering.core.progress import watched_by
from swarmcluster.clustering.core.workspace import MemoryWorkspace

each_method = pytest.mark.parametrize("method", [BeeKMeans, FuzzyCMeans, ChainSOM])
each_warm_method = pytest.mark.parametrize("method", [BeeKMeans, FuzzyCMeans])


@each_method
def test_a_range_stores_each_score_and_picks_the_true_k(method):
    x, truth = blobs(600, 3, k=5)
    model = method((2, 8)).fit(x)
    assert same_partition(model.labels_, truth)
    assert model.k_scores_["k"] == list(range(2, 9))
    within = sum(np.var(x[truth == c], axis=0).sum() * 120 for c in range(5))
    assert_allclose(model.k_scores_["inertia"][3], within, rtol=1e-4)
    assert not model.notices_
    json.dumps([model.scores(), [asdict(chart) for chart in model.charts()]], allow_nan=False)
    assert all(len(line) == len(c.x) for c in model.charts() for line in c.series.values())


@each_method
@pytest.mark.parametrize(("ks", "best"), [((2, 5), 5), ([5, 8], 5)])
def test_a_best_k_at_the_end_of_the_range_is_flagged(method, ks, best):
    model = method(ks).fit(blobs(600, k=5)[0])
    assert model.n_clusters_ == best
    assert "at the end of the range" in model.notices_[0]


def test_a_range_over_noise_says_so():
    model = BeeKMeans((2, 6)).fit(np.random.default_rng(0).random((500, 2)))
    assert "uniform noise" in model.notices_[0]


def test_a_uniform_cube_in_many_dimensions_is_one_cluster():
    assert BeeKMeans((1, 6)).fit(np.random.default_rng(0).random((5000, 8))).n_clusters_ == 1


@each_method
@pytest.mark.parametrize("k", [0, 2.5, "3", True, (5, 2), (0, 3), (1, 2, 3), (2, 10**6)])
def test_an_impossible_k_is_named(method, k):
    with pytest.raises(DataError, match="n_clusters"):
        method(k).check_params()


@each_method
def test_centres_are_in_the_callers_coordinates(method):
    x, truth = blobs(600, k=3)
    x = x.astype(float) + 1e9
    means = [x[truth == c].mean(axis=0) for c in range(3)]
    assert cdist(means, method(3).fit(x).cluster_centers_).min(axis=1).max() < 0.05


@each_method
def test_rows_without_weight_do_not_count(method):
    x, truth = blobs(600, k=4)
    model = method(3).fit(x, sample_weight=truth < 3)
    assert same_partition(model.labels_[truth < 3], truth[truth < 3])


@each_method
def test_one_far_outlier_costs_one_cluster(method):
    x, truth = blobs(600, k=4)
    x[0], truth[0] = 1e6, 4
    assert same_partition(method(5).fit_predict(x), truth)


@each_warm_method
@pytest.mark.parametrize("k", [4, 5, None])
def test_a_warm_start_still_finds_a_new_blob(method, k):
    x, truth = blobs(1000, k=5)
    earlier = method(4 if k is None else 5).fit(x[truth < 4] + 1e6)
    kept = truth < (k or 5)
    model = method(k)
    model.start_from(earlier.cluster_centers_)
    assert same_partition(model.fit_predict(x[kept] + 1e6), truth[kept])


@each_warm_method
def test_a_warm_start_keeps_the_segments_of_a_continuum(method):
    x = np.random.default_rng(0).normal(size=(3000, 2))
    earlier, model = method(4).fit(x[:2850]), method(4, random_state=1)
    model.start_from(earlier.cluster_centers_)
    assert np.mean(model.fit_predict(x)[:2850] == earlier.labels_) > 0.85


class Recording(MemoryWorkspace):
    """Keeps every state that its checkpoints have been in."""

    def __init__(self, saved):
        self.history = [saved]

    def save(self, name, tree):
        self.history.append(self.history[-1] | {name: copy.deepcopy(tree)})

    def load(self, name):
        return copy.deepcopy(self.history[-1].get(name))


@pytest.mark.parametrize(
    "model",
    [BeeKMeans((3, 4), tol=0, max_iter=4), FuzzyCMeans(4, tol=1e-4), ChainSOM(4, max_iter=5)],
    ids=lambda model: type(model).__name__,
)
def test_a_fit_resumes_from_any_checkpoint_with_less_work(model, monkeypatch):
    monkeypatch.setattr("swarmcluster.clustering.centres.kmeans.CHECKPOINT_SECONDS", 0)
    rows = as_rows(blobs(12_000, apart=3)[0])

    def fit(saved):
        workspace, started = Recording(saved), []
        with watched_by(lambda now: started.append(now.done == 0)):
            model.fit_rows(rows, workspace, np.zeros(2))
        return workspace.history, sum(started), (model.centres_, model.scores(), model.charts())

    history, passes, expected = fit({})
    assert len(history) > 5
    work = []
    for saved in history[1:]:
        _, fewer, (centres, *told) = fit(saved)
        assert_array_equal(centres, expected[0])
        assert told == list(expected[1:])
        work.append(fewer)
    assert work == sorted(work, reverse=True)
    assert work[0] < passes
    assert work[-1] <= 2


@each_method
def test_many_rows_take_few_passes(method):
    labels = []
    x, truth = blobs(150_000, 8, k=9)
    with watched_by(lambda now: now.done or labels.append(now.step)):
        found = method(9).fit_predict(x)
    assert same_partition(found, truth)
    # Four of these are for any estimator: to check, sample and convert the input, and to label it.
    assert len([label for label in labels if label != "foraging"]) <= 10


@pytest.mark.parametrize(
    "model", [BeeKMeans(5000, variant="lloyd", max_iter=2), FuzzyCMeans(1000, max_iter=2)], ids=repr
)
def test_memory_does_not_grow_as_rows_times_clusters(model):
    x = blobs(20_000)[0]
    model.set_params(init=x[: model.n_clusters]).fit(x[:6000])  # compile
    tracemalloc.start()
    model.fit(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * 2**20  # rows × clusters would take 76 MB or more
    assert model.n_clusters_ == model.n_clusters


@each_method
def test_sixty_four_million_rows_fit_small_workers(method):
    cost = method().cost(64_000_000, 32)
    assert max(cost.task, cost.driver) < 400 * 2**20
    assert cost.disk > 64_000_000 * 8
