"""Near-duplicates and the layers of whole-number columns are not clusters."""

import numpy as np
import pytest
from samples import blobs, same_partition
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from sklearn.preprocessing import scale

from swarmcluster import AntClustering, knn_graph, open_run
from swarmcluster.clustering.ant.graph.clump_kernels import (
    inner_radii,
    join_inner_arcs,
    shortest_exits,
)
from swarmcluster.clustering.ant.graph.sets import join_in_order
from swarmcluster.flows import Job, run_job


def copied(x, times, noise):
    x = np.tile(x, (times, 1)).astype(float)
    return x + noise * np.random.default_rng(0).normal(size=x.shape)


def with_flags(n=4000):
    rng, truth = np.random.default_rng(0), np.arange(n) % 3
    flags = rng.random((n, 5)) < (0.5, 0.3, 0.1, 0.05, 0.02)
    return scale(np.c_[8 * np.eye(3)[truth] + rng.normal(size=(n, 3)), flags]), truth


@pytest.mark.parametrize(
    ("d", "times", "noise"),
    [(10, 3, 1e-3), (10, 25, 1e-3), (10, 60, 1e-3), (10, 10, 0.1), (10, 25, 0.03), (2, 25, 1e-4)],
)
def test_rows_that_all_have_near_copies(d, times, noise):
    x, truth = blobs(400, d)
    x = copied(x, times, noise)
    model = AntClustering().fit(x)
    assert same_partition(model.labels_, np.tile(truth, times))
    assert "near-duplicates" in model.notices_[0]
    np.testing.assert_array_equal(model.predict(x), model.labels_)


@pytest.mark.parametrize(("d", "times"), [(10, 12), (10, 500), (2, 50)])
def test_one_clump_amid_other_rows(d, times):
    x, truth = blobs(3000, d)
    labels = AntClustering().fit_predict(np.r_[x, copied(x[:1], times, 1e-5)])
    assert same_partition(labels, np.r_[truth, truth[:1].repeat(times)])


def test_near_copies_of_noise_are_one_cluster():
    x = copied(np.random.default_rng(0).normal(size=(500, 10)), 20, 1e-3)
    assert AntClustering().fit(x).n_clusters_ == 1


@pytest.mark.parametrize(("k", "times", "noise"), [(5, 100, 1e-4), (150, 20, 0.15)])
def test_a_few_tight_clusters_or_many_small_ones_are_no_clumps(k, times, noise):
    x = copied(np.random.default_rng(0).normal(size=(k, 24)), times, noise)
    assert same_partition(AntClustering().fit_predict(x), np.tile(np.arange(k), times))


def test_flags_that_have_nothing_to_do_with_the_groups():
    x, truth = with_flags()
    model = AntClustering().fit(x)
    assert same_partition(model.labels_, truth)
    assert "5 column(s)" in model.notices_[0]
    np.testing.assert_array_equal(model.predict(x), model.labels_)


@pytest.mark.parametrize(("others", "step"), [(1, 1), (2, 0.37), (6, 1000)])
def test_a_count_makes_no_clusters_but_a_gap_in_it_does(others, step):
    rng = np.random.default_rng(0)
    counts, rest = rng.integers(4, size=8000), rng.normal(size=(8000, others))
    assert AntClustering().fit(np.c_[step * counts, rest]).n_clusters_ == 1
    late = rng.random(8000) < 0.5
    assert same_partition(
        AntClustering().fit_predict(np.c_[step * (counts + 20 * late), rest]), late
    )


def test_a_stored_run_keeps_its_second_graph(tmp_path):
    x, truth = with_flags(2000)
    x = np.r_[x, x[:1] + np.c_[copied(np.zeros((1, 3)), 40, 1e-5), np.zeros((40, 5))]]
    np.save(tmp_path / "x.npy", x)
    run_job(Job(inputs=tmp_path / "x.npy", output=tmp_path / "run.zarr"))
    run = open_run(tmp_path / "run.zarr")
    assert len([n for n in run.notices if "near-duplicates" in n or "layers" in n]) == 2
    assert same_partition(run.labels[:2000], truth)
    np.testing.assert_array_equal(run.estimator.predict(x), run.labels)
    assert run.estimator.with_n_clusters(2).predict(x).max() == 1


def test_clump_kernels_against_numpy():
    neighbours, distances = knn_graph(np.r_[blobs(200)[0], copied(blobs(20)[0], 4, 1e-3)], 6)
    rises = distances[:, 1:] > 2 * distances[:, :-1]
    last = np.where(rises.any(axis=1), 4 - rises[:, ::-1].argmax(axis=1), 5)
    radii = inner_radii(distances, 2.0)
    np.testing.assert_array_equal(radii, distances[np.arange(280), last])

    nodes, ranks = np.nonzero((distances <= radii[:, None]) & (distances <= 2 * radii[neighbours]))
    inner = csr_array((np.ones(len(nodes)), (nodes, neighbours[nodes, ranks])), (280, 280))
    count, sets = connected_components(inner, directed=False)
    roots = np.arange(280, dtype="i4")
    join_inner_arcs(0, neighbours, distances, radii, 2.0, roots)
    join_in_order(roots, np.empty((0, 2), "i4"))
    assert same_partition(roots, sets)

    gaps, nearest = np.full(count, np.inf, "f4"), np.zeros(count, "i4")
    shortest_exits(0, neighbours, distances, sets, gaps, nearest)
    exits = np.where(sets[neighbours] != sets[:, None], distances, np.inf)
    np.testing.assert_array_equal(gaps, [exits[sets == s].min() for s in range(count)])
    assert (sets[nearest] != np.arange(count))[gaps < np.inf].all()
