"""The kernels against the method as it is written down."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import blobs, same_partition
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from swarmcluster import knn_graph
from swarmcluster.clustering.ant.density.components import grow_components
from swarmcluster.clustering.ant.density.label_kernels import count_crossings
from swarmcluster.clustering.ant.density.labels import label_nodes, shaving_profile
from swarmcluster.clustering.ant.graph.arcs import Arcs
from swarmcluster.clustering.ant.graph.pheromone import expected_flow
from swarmcluster.clustering.ant.graph.votes import vote
from swarmcluster.clustering.core.workspace import MemoryWorkspace


def grown(n, d, seed, drops=(0,) * 5):
    x = blobs(n, d, apart=5, seed=seed)[0]
    neighbours, distances = knn_graph(x, 8)
    arcs = Arcs(np.array_split(neighbours, 3), np.array_split(distances, 3), MemoryWorkspace())
    ones = np.ones(n, "f4")
    scores = expected_flow(arcs, ones)
    return arcs, scores, grow_components(arcs, [x], scores, ones, np.array(drops), ones.copy(), 3)


def branch_at(made, level):
    """Each node's branch at a level, or −1."""
    branches = made["node_branches"].copy()
    while (ended := (made["ends"][branches] <= level) & (branches > 0)).any():
        branches[ended] = made["parents"][branches[ended]]
    return np.where(made["node_joined"] <= level, branches, -1)


def test_expected_flow_follows_its_formula():
    neighbours, distances = knn_graph(blobs(400, 3)[0], 10)
    weights = np.random.default_rng(0).uniform(0.5, 2, 400).astype("f4")
    radii = np.minimum(distances, distances[:, 7:8] * 10 / 8).mean(axis=1)
    ants = np.ones(400)
    for _ in range(3):
        flow = np.repeat(ants[:, None] / 10, 10, axis=1)
        laid = flow / (1 + 10 * distances / np.median(radii))
        pheromone = np.bincount(neighbours.ravel(), laid.ravel(), 400)
        ants = np.bincount(neighbours.ravel(), flow.ravel(), 400)
    around = (weights + weights[neighbours].sum(axis=1)) / 11
    score = np.sqrt((pheromone + 0.1 * pheromone.mean()) * around) / radii

    scores = expected_flow(
        Arcs(np.split(neighbours, 4), np.split(distances, 4), MemoryWorkspace()), weights
    )
    np.testing.assert_allclose(scores.pheromone, pheromone, 1e-4)
    np.testing.assert_allclose(scores.heights, np.log(score), atol=1e-4)


@given(st.integers(30, 400), st.integers(2, 8), st.integers(0, 99), st.sampled_from([0, 0.3]))
def test_levels_are_the_strong_components_of_the_shaved_graph(n, d, seed, drop):
    drops = np.array([0, 0, 0, drop, 2 * drop])
    arcs, scores, made = grown(n, d, seed, drops)
    targets, heights = np.concatenate(arcs.neighbours)[:, :5], made["level_heights"]
    lower = heights[np.maximum(made["node_levels"][:, None], made["node_levels"][targets])]
    for level in range(0, min(n // 2, 99), 7):
        np.testing.assert_array_equal(
            made["node_levels"] <= level, scores.heights >= heights[level]
        )
        sources, ranks = np.nonzero(lower - drops >= heights[level])
        graph = csr_array((np.ones(len(sources)), (sources, targets[sources, ranks])), (n, n))
        components = connected_components(graph, connection="strong")[1]
        components[np.bincount(components)[components] < 3] = -1
        found = branch_at(made, level)
        np.testing.assert_array_equal(found < 0, components < 0)
        assert same_partition(found, components)


def test_depth_is_the_mean_height_above_the_end():
    _, scores, made = grown(600, 2, 0)
    assert (made["parents"] < np.arange(len(made["parents"]))).all()
    for branch in range(1, len(made["parents"])):
        end = made["ends"][branch]
        members = branch_at(made, end - 1) == branch
        expected = np.mean(scores.heights[members]) - made["level_heights"][end]
        assert made["depths"][branch] == pytest.approx(expected, abs=1e-5)


def test_streaming_in_bands_changes_nothing(monkeypatch):
    def labels():
        arcs, _, made = grown(2000, 2, 1)
        return label_nodes(made, arcs, 4, noise=False)

    expected = labels()
    monkeypatch.setattr("swarmcluster.clustering.ant.graph.arcs.BAND_VALUES", 900)
    np.testing.assert_array_equal(labels(), expected)


@given(st.integers(0, 99), st.integers(1, 8))
def test_any_cut_has_k_clusters_and_a_true_diagram(seed, k):
    arcs, _, made = grown(500, 2, seed)
    k = min(k, len(made["parents"]))
    core, labels = (label_nodes(made, arcs, k, noise) for noise in (True, False))
    np.testing.assert_array_equal(np.unique(labels), np.arange(k))
    np.testing.assert_array_equal(labels[core >= 0], core[core >= 0])
    profile = shaving_profile(made, k, np.ones(500, "f4"))
    assert profile[0, -1] == profile[:, -1].sum() == 500


def test_crossings_and_votes():
    parents, basins = np.array([-1, 0, 1, 0], "i4"), np.array([0, 1, 2, 3], "i4")
    crossings = np.zeros(4)
    count_crossings(0, np.array([[1], [2], [3], [0]]), 1, basins, parents, crossings)
    np.testing.assert_array_equal(crossings, [0, 2, 2, 2])
    votes = np.array([[1, 2, 2, 3, 4], [1, 2, 2, 1, 0], [0, 1, 2, 3, 4], [4, 4, 1, 1, 1]], "i4")
    np.testing.assert_array_equal(vote(votes), [2, 1, 0, 1])
