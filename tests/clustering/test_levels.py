"""Coarse and fine clusters are nested around the labels, in every method that has a hierarchy."""

import dask.array
import numpy as np
import pytest
import scipy.sparse
from samples import WITH_LEVELS, is_nested, nested_blobs, same_partition

from swarmcluster import BeeKMeans, ChainSOM, OverlapClustering
from swarmcluster.clustering.core.levels import clearest_count, coarse_counts
from swarmcluster.flows.methods import estimator_class


def check_levels(model, x):
    """The outputs follow `level_parents`, which count from 0 without gaps."""
    outputs = model.predict_outputs(x)
    coarse, parents = model.level_parents()
    np.testing.assert_array_equal(parents[outputs["cluster_fine"]], outputs["labels"])
    np.testing.assert_array_equal(coarse[outputs["labels"]], outputs["cluster_coarse"])
    assert set(parents) == set(range(model.n_clusters_)) == set(range(len(coarse)))
    assert set(coarse) == set(range(coarse.max() + 1))
    assert set(outputs["cluster_fine"]) == set(range(len(parents)))
    return outputs


@pytest.mark.parametrize("method", WITH_LEVELS)
def test_the_levels_are_nested_before_and_after_a_recut(method):
    x, _ = nested_blobs()
    model = estimator_class(method)(n_clusters=9, metric="euclidean").fit(x)
    outputs = check_levels(model, x)
    expected = [outputs[name] for name in ("cluster_coarse", "labels", "cluster_fine")]
    np.testing.assert_array_equal(model.levels_.T, expected)
    assert not [name for name in vars(model) if name.startswith(("cluster_coarse", "cluster_fine"))]
    for k in (1, 2, 5, 18):
        other = model.with_n_clusters(k)
        check_levels(other, x)
        assert not hasattr(other, "levels_")


@pytest.mark.parametrize(
    "model",
    [
        *(ChainSOM(9, cut=cut) for cut in ("optimal", "genie", "gap")),
        OverlapClustering(9, metric="euclidean"),
        OverlapClustering(9, metric="euclidean", variant="paper"),
        OverlapClustering(9, metric="euclidean", linkage="single"),
    ],
    ids=repr,
)
def test_groups_within_groups_are_found(model):
    x, truth = nested_blobs()
    check_levels(model.fit(x), x)
    for found, expected in zip(model.levels_.T, truth.T, strict=True):
        assert same_partition(found, expected)


@pytest.mark.parametrize("method", WITH_LEVELS)
def test_dask_input_gives_dask_levels_with_rows_set_aside(method):
    x, _ = nested_blobs()
    x[7] = 0
    model = estimator_class(method)(n_clusters=9, metric="cosine")
    levels = model.fit(dask.array.from_array(x, chunks=(400, -1))).levels_
    assert isinstance(levels, dask.array.Array)
    assert levels.dtype == np.int32
    assert (levels[7].compute() == -2).all()
    assert is_nested(*levels.compute().T)


@pytest.mark.parametrize("model", [BeeKMeans(2), ChainSOM(2), OverlapClustering(2)], ids=repr)
def test_no_column_repeats_another(model):
    model.fit([[1.0, 0.0], [0.0, 1.0]] * 10)
    np.testing.assert_array_equal(model.levels_, model.labels_[:, None])


def test_noise_is_noise_at_every_level():
    x = scipy.sparse.random_array((300, 200), density=0.1, rng=0).toarray()
    x[:, 0] = 0
    model = OverlapClustering(9, n_components=10).fit(scipy.sparse.csr_array(x))
    outputs = model.predict_outputs(scipy.sparse.csr_array(np.eye(1, 200)))
    assert [outputs[name][0] for name in ("cluster_coarse", "labels", "cluster_fine")] == [-1] * 3


def test_the_clearest_count_is_where_the_gains_drop():
    assert clearest_count(np.array([90, 9, 8, 7, 1, 1, 0]), range(3, 7)) == 5
    assert clearest_count(np.array([9, 8]), range(6, 10)) == 3
    assert [coarse_counts(k) for k in (1, 2, 130)] == [range(1, 2), range(2, 3), range(11, 15)]
