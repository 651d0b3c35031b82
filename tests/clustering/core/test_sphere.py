"""The haversine metric, in every estimator and in the graph."""

from functools import partial

import numpy as np
import pytest
from samples import same_partition
from sklearn.neighbors import NearestNeighbors

import swarmcluster
from swarmcluster.clustering.core.errors import DataError
from swarmcluster.clustering.metrics import evaluate

CENTRES = np.array([(-17, 180), (35, 139), (-33, -70)])
TRUTH = np.arange(600) % 3
PLACES = CENTRES[TRUTH] + np.random.default_rng(0).normal(size=(600, 2))
PLACES[:, 1] = (PLACES[:, 1] + 180) % 360 - 180


@pytest.mark.parametrize(("unit", "named"), [(np.asarray, None), (np.radians, "radians")])
@pytest.mark.parametrize(
    "name", ["AntClustering", "BeeKMeans", "FuzzyCMeans", "ChainSOM", "OverlapClustering"]
)
def test_a_place_astride_the_date_line_is_whole(name, unit, named):
    fitted = getattr(swarmcluster, name)(3, metric="haversine").fit(unit(PLACES), angle_unit=named)
    assert same_partition(fitted.labels_, TRUTH)
    labels = fitted.predict(unit(CENTRES))
    np.testing.assert_array_equal(labels, fitted.labels_[:3])
    if name != "AntClustering":
        np.testing.assert_allclose(fitted.cluster_centers_[labels[1]], unit(CENTRES[1]), 0.01)


def test_places_that_could_be_in_either_unit_need_it_named():
    near_zero = np.c_[np.full(600, 0.4), 3.0 * TRUTH - 3] + (PLACES - CENTRES[TRUTH]) % 1 / 50
    model = swarmcluster.BeeKMeans(3, metric="haversine")
    for call in (
        model.fit,
        partial(swarmcluster.knn_graph, metric="haversine"),
        partial(evaluate, labels=TRUTH, metric="haversine"),
    ):
        with pytest.raises(DataError, match="angle_unit"):
            call(near_zero)
    model.fit_predict(near_zero, angle_unit="degrees")
    assert model.transform([[0.4, -3]]).max() == pytest.approx(6, abs=0.1)


def test_the_graph_has_great_circle_distances():
    exact = NearestNeighbors(n_neighbors=250, metric="haversine").fit(np.radians(PLACES))
    found = swarmcluster.knn_graph(PLACES, 250, "haversine")[1]
    np.testing.assert_allclose(found, np.degrees(exact.kneighbors()[0]), atol=1e-3)


@pytest.mark.parametrize(("x", "cause"), [(PLACES[:, ::-1], "comes first"), (np.eye(3), "two")])
def test_what_is_no_place(x, cause):
    with pytest.raises(DataError, match=cause):
        swarmcluster.BeeKMeans(2, metric="haversine").fit(x)
