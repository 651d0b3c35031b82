"""The ways in which clustering tools fail their users, tried on every estimator."""

import pickle
import subprocess
import sys

import dask
import dask.array
import numpy as np
import pandas as pd
import pytest
import zarr
from numpy.testing import assert_array_equal
from samples import blobs, same_partition
from scipy.spatial.distance import cdist
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import silhouette_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import swarmcluster
from swarmcluster.clustering.core.errors import DataError
from swarmcluster.clustering.core.progress import watched_by

NAMES = ["AntClustering", "BeeKMeans", "FuzzyCMeans", "ChainSOM", "OverlapClustering"]


@pytest.fixture(params=NAMES)
def method(request):
    return getattr(swarmcluster, request.param)


def directions(n=600, k=4, d=8, seed=0):
    """Blobs around the axes, so that they are as far apart by angle as by distance."""
    rng = np.random.default_rng(seed)
    truth = rng.permutation(np.arange(n) % k)
    return (15 * np.eye(d)[truth] + rng.normal(size=(n, d))).astype(np.float32), truth


def test_scikit_learns_checks(method):
    reason = "scikit-learn's own KMeans fails it"
    check_estimator(
        method(n_clusters=2),
        expected_failed_checks={
            "check_sample_weight_equivalence_on_dense_data": reason,
            "check_sample_weight_equivalence_on_sparse_data": reason,
        },
        on_skip=None,
    )


def test_a_grid_search_finds_k(method):
    search = GridSearchCV(method(), {"n_clusters": [2, 4, 6]}, cv=2).fit(directions(300)[0])
    assert search.best_params_ == {"n_clusters": 4}


def test_the_score_is_the_silhouette(method):
    x, _ = directions()
    fitted = method(4, metric="euclidean").fit(x)
    assert fitted.score(x) == pytest.approx(silhouette_score(x, fitted.labels_), abs=1e-5)
    assert method(1).fit(x).score(x) == 0


@pytest.mark.parametrize("name", NAMES[1:])
def test_transform_gives_the_distances_to_the_centres(name, small_blocks):
    x, _ = directions()
    fitted = getattr(swarmcluster, name)(4, metric="euclidean").set_output(transform="pandas")
    found = fitted.fit_transform(x)
    np.testing.assert_allclose(found, cdist(x, fitted.cluster_centers_), rtol=1e-4)
    assert found.columns[0] == f"{name.lower()}0"


def test_probabilities_are_all_the_memberships():
    x, _ = directions(k=5)
    fitted = swarmcluster.FuzzyCMeans(5, m=2, max_memberships=2).fit(x)
    inverse = cdist(x, fitted.cluster_centers_) ** -2
    np.testing.assert_allclose(fitted.predict_proba(x), inverse / inverse.sum(1)[:, None], 1e-3)


def test_notices_of_a_poor_fit_are_warnings():
    x, _ = directions(d=4)
    cloud = np.random.default_rng(0).random((2000, 4))
    with pytest.warns(ConvergenceWarning, match="Only 3 of the 5") as caught:
        swarmcluster.BeeKMeans(5).fit(np.repeat(x[:3], 20, axis=0))
    assert caught[0].filename == __file__
    with pytest.warns(ConvergenceWarning, match="still moving"):
        swarmcluster.BeeKMeans(20, variant="lloyd", max_iter=2).fit(cloud)
    with pytest.warns(ConvergenceWarning, match="still moving"):
        swarmcluster.cluster(cloud, method="fuzzy", k=20, set={"max_iter": 2})
    with pytest.warns(UserWarning, match="different scales: column 1"):
        swarmcluster.AntClustering().fit(x * [1, 1000, 1, 1])


@pytest.mark.filterwarnings("error")
def test_a_sound_fit_gives_no_warning(method):
    method().fit(directions()[0])


def test_a_pipeline(method):
    x, truth = directions(d=4)
    assert same_partition(make_pipeline(StandardScaler(), method(4)).fit_predict(x), truth)


def test_all_kinds_of_array_give_the_same_labels(method, tmp_path, small_blocks):
    x, truth = directions()
    expected = method(4).fit_predict(x)
    assert isinstance(expected, np.ndarray)
    assert same_partition(expected, truth)
    frozen = np.asfortranarray(x)
    frozen.flags.writeable = False
    for same in (pd.DataFrame(x).add_prefix("c"), frozen):
        assert_array_equal(method(4).fit_predict(same), expected)
    stored = zarr.create_array(tmp_path / "x.zarr", data=x, chunks=(100, 3))
    for lazy in (stored, dask.array.from_array(x, chunks=(77, 5))):
        model = method(4).fit(lazy)
        for labels in (model.labels_, model.predict(lazy)):
            assert isinstance(labels, dask.array.Array)
            assert_array_equal(labels.compute(), expected)


def test_every_scheduler_gives_the_same_outputs(method, on_workers, small_blocks):
    x = np.random.default_rng(0).normal(size=(1500, 4))  # no structure, so any difference shows

    def fit():
        model = method(5).fit(x)
        return model.labels_, model.distance_

    with dask.config.set(scheduler="synchronous"):
        expected = fit()
    with dask.config.set(scheduler="threads", num_workers=3):
        assert_array_equal(fit(), expected)
    with on_workers():
        assert_array_equal(fit(), expected)


def test_predict_in_a_new_process_gives_the_fitted_labels(tmp_path):
    x = blobs(600, 4, apart=3)[0]
    models = [getattr(swarmcluster, name)(4).fit(x) for name in NAMES]
    (tmp_path / "fits").write_bytes(pickle.dumps((x, models)))
    script = (
        "import pickle, numpy; x, models = pickle.load(open('fits', 'rb'));"
        "numpy.save('labels', [model.predict(x) for model in models])"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert_array_equal(np.load(tmp_path / "labels.npy"), [model.labels_ for model in models])


def test_equal_rows_get_one_label(method, small_blocks):
    x, truth = directions(50)
    copies = np.random.default_rng(0).permutation(np.r_[np.arange(50).repeat(40), [7] * 1000])
    model = method(4).fit(x[copies])
    assert same_partition(model.labels_, truth[copies])
    assert np.isfinite(model.distance_).all()


def test_a_shift_changes_nothing(method):
    x, truth = blobs(600, 4)
    assert same_partition(method(4, metric="euclidean").fit_predict(x + np.float32(10_000)), truth)


@pytest.mark.parametrize(("value", "name"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_a_bad_value_in_the_last_block_is_named(method, value, name, small_blocks):
    x, _ = directions()
    x[599, 5] = value
    with pytest.raises(DataError, match=f"Row 599, column 5 is {name}"):
        method(4).fit(x)


def test_cosine_ignores_length_and_sets_a_zero_row_aside(method):
    x, truth = directions()
    x = x * 10 ** np.random.default_rng(0).uniform(-3, 3, (600, 1))
    x[17], truth[17] = 0, -2
    model = method(4, metric="cosine").fit(x)
    assert model.labels_[17] == -2
    assert same_partition(model.labels_, truth)
    assert_array_equal(model.predict(4 * x), model.labels_)


@pytest.mark.parametrize(
    ("x", "k", "truth"),
    [
        (np.tile(np.eye(3), (20, 1)), 5, np.arange(60) % 3),
        (np.ones((40, 3)), 2, np.zeros(40)),
        (np.ones((1, 3)), 2, np.zeros(1)),
    ],
    ids=["three distinct rows", "all equal", "one row"],
)
def test_too_few_distinct_rows_give_a_sound_result_or_the_cause(method, x, k, truth):
    try:
        model = method(k).fit(x)
    except DataError as error:
        said = str(error)
    else:
        assert same_partition(model.labels_, truth)
        said = " ".join(model.notices_)
    assert "rows" in said


@pytest.mark.parametrize("n", [1, 40])
def test_equal_rows_are_one_cluster_if_k_is_unknown(method, n):
    assert not method().fit_predict(np.ones((n, 3))).any()


def test_no_rows_are_refused(method):
    with pytest.raises(ValueError, match="0 sample"):
        method().fit(np.empty((0, 3)))


def test_a_constant_column_is_harmless(method):
    x, truth = directions()
    assert same_partition(method(4).fit_predict(np.c_[x, np.full(600, 3.0)]), truth)


@pytest.mark.parametrize(
    ("x", "k"),
    [
        (np.random.default_rng(0).normal(size=(1000, 2)), 1),
        (np.random.default_rng(0).random((1000, 2)), 1),
        (blobs(1000, k=5)[0], 5),
    ],
    ids=["one Gaussian", "uniform noise", "five blobs"],
)
def test_an_unknown_k_is_found(method, x, k):
    assert method(metric="euclidean").fit(x).n_clusters_ == k


def test_a_weight_counts_as_that_many_copies(method):
    """Five groups in a line, in which the weights move the border between two clusters."""
    sizes = [60, 20, 20, 60, 20]
    x = np.random.default_rng(0).normal(0, 0.2, (sum(sizes), 2))
    x[:, 0] += np.repeat([-10, -4, 0, 4, 10], sizes)
    w = np.repeat([1, 9, 1, 1, 9], sizes)
    model = method(2, metric="euclidean")
    weighted = model.fit(x, sample_weight=w).labels_
    assert same_partition(weighted.repeat(w), model.fit_predict(x.repeat(w, axis=0)))
    assert not same_partition(weighted, model.fit_predict(x))


def test_every_stage_shows_done_and_total(method, small_blocks):
    seen = {}
    with watched_by(lambda now: seen.update({now.step: (now.done, now.total)})):
        method(4).fit(directions()[0])
    assert len(seen) > 3
    assert all(0 < done <= total for done, total in seen.values())


def test_importing_compiles_nothing_and_leaves_prefect_out():
    script = (
        "import sys, swarmcluster; assert 'numba' not in sys.modules;"
        "from numba.core import event; compiled = event.RecordingListener();"
        "event.register('numba:compile', compiled);"
        f"[getattr(swarmcluster, name) for name in {NAMES}];"
        "assert not compiled.buffer; assert 'prefect' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
