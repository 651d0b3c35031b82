"""With very many clusters, all are counted and averaged, and a sample of them is measured."""

import numpy as np
import pytest
from samples import blobs

from swarmcluster.clustering.core.rows import Rows
from swarmcluster.clustering.core.workspace import MemoryWorkspace
from swarmcluster.clustering.kernels.distances import nearest
from swarmcluster.clustering.metrics import geometry
from swarmcluster.clustering.metrics.many_clusters import MOST_MEASURED, shown_clusters
from swarmcluster.clustering.metrics.moments import cluster_moments
from swarmcluster.storage.store.workspace import StoreWorkspace

K = 6000


def labelled(x, labels, w=None):
    rows = Rows.of(np.array_split(x, 9), None if w is None else np.array_split(w, 9))
    return rows.attach(labels=np.array_split(labels, 9))


@pytest.mark.parametrize("stored", [False, True])
def test_the_moments_are_exact(stored, tmp_path):
    rng = np.random.default_rng(0)
    n = 70 * K  # for three tasks
    x = (1000 + rng.normal(size=(n, 2))).astype(np.float32)
    labels, w = rng.integers(-1, K - 1, n), rng.integers(3, size=n).astype(float)
    workspace = StoreWorkspace(str(tmp_path)) if stored else MemoryWorkspace()
    found = cluster_moments("averaging", labelled(x, labels, w), K, workspace)
    for c in (0, 17, K - 2):
        own = x[labels == c].astype(float).repeat(w[labels == c].astype(int), axis=0)
        assert found.mass[c] == len(own)
        np.testing.assert_allclose(found.means[c], own.mean(axis=0), rtol=1e-12)
        np.testing.assert_allclose(found.variances[c], own.var(axis=0), rtol=1e-9)
    assert not found.means[-1].any()
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


@pytest.mark.parametrize(("d", "metric"), [(2, "euclidean"), (16, "euclidean"), (4, "cosine")])
def test_a_sample_of_clusters_gives_the_figures_of_all(d, metric, monkeypatch):
    x = np.random.default_rng(0).normal(size=(12 * K, d)).astype(np.float32)
    if metric == "cosine":
        x /= np.linalg.norm(x, axis=1, keepdims=True)
    rows = labelled(x, nearest(x, x[:K])[0])
    some = geometry.measure(rows, K, metric=metric)
    monkeypatch.setattr(geometry, "MANY_CLUSTERS", K)
    every = geometry.measure(rows, K, metric=metric)
    assert some.figures["silhouette"] == pytest.approx(every.figures["silhouette"], abs=0.02)
    assert some.figures["davies_bouldin"] == pytest.approx(every.figures["davies_bouldin"], 0.03)
    assert some.figures["spread"] == pytest.approx(every.figures["spread"])
    assert some.figures["dunn"] >= 0.999 * every.figures["dunn"]
    measured = np.flatnonzero(np.isfinite(some.silhouettes))
    assert len(measured) <= MOST_MEASURED
    assert np.isin(shown_clusters(some.counts.sizes[:K], np.arange(K)), measured).all()
    assert np.mean(some.nearest[measured] == every.nearest[measured]) > 0.99


def test_one_stray_row_and_noise_are_seen():
    x, labels = blobs(10 * K, 3, K, apart=20)
    labels[:100] = -1
    x[777] += 1e4
    found = geometry.measure(labelled(x.astype(np.float32), labels), K)
    assert 777 in found.sample.positions
    assert (found.sample.labels == K).any()


def test_nothing_but_noise_has_no_figures():
    found = geometry.measure(labelled(np.ones((90, 2), np.float32), np.full(90, -1)), K)
    assert set(found.figures.values()) == {None}
