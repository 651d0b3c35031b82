"""The flow, its communities and their borders, against the formulas in plain NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import blobs, same_partition
from scipy.sparse import csr_array

from swarmcluster import knn_graph
from swarmcluster.clustering.ant.community import walk as walk_module
from swarmcluster.clustering.ant.community.agglomeration import Groups
from swarmcluster.clustering.ant.community.borders import join_communities
from swarmcluster.clustering.ant.community.giants import excess_modularity
from swarmcluster.clustering.ant.community.kernels import move_nodes
from swarmcluster.clustering.ant.community.louvain import agreed_communities
from swarmcluster.clustering.ant.community.walk import Walk
from swarmcluster.clustering.ant.graph.arcs import Arcs
from swarmcluster.clustering.core.workspace import MemoryWorkspace


def walk_on(x, weights=None, k=15):
    neighbours, distances = knn_graph(x, k)
    arcs = Arcs(np.array_split(neighbours, 3), np.array_split(distances, 3), MemoryWorkspace())
    return Walk.on(arcs, k, np.ones(len(x), "f4") if weights is None else weights)


def dense(walk):
    targets, flows = np.concatenate(walk.targets), np.concatenate(walk.flows)
    matrix = np.zeros((len(flows), len(flows)))
    np.put_along_axis(matrix, targets, flows, axis=1)
    return matrix


def test_flows_follow_their_formula():
    x = blobs(300, 5)[0]
    weights = np.random.default_rng(0).uniform(0.2, 2, 300).astype("f4")
    neighbours, distances = knn_graph(x, 15)
    radii = distances.mean(axis=1)
    pull = np.exp(-2 * distances**2 / (radii[:, None] * radii[neighbours]))
    pull *= np.minimum(weights[neighbours], 1)
    expected = weights[:, None] * pull / pull.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(np.concatenate(walk_on(x, weights).flows), expected, 1e-4)


def test_flow_between_and_within_groups():
    walk, labels = walk_on(blobs(200, 5, apart=2)[0]), np.arange(200, dtype="i4") % 7
    matrix, groups = dense(walk), np.eye(7)[labels]
    between, whole = walk.between(labels)
    assert whole
    np.testing.assert_allclose(between.toarray(), groups.T @ (matrix + matrix.T) @ groups / 2, 1e-4)
    factors = np.linspace(0, 1, 200, dtype="f4")
    scaled = (matrix + matrix.T) * np.minimum.outer(factors, factors) / 2
    found = walk.between(labels, factors)[0].toarray()
    np.testing.assert_allclose(found, groups.T @ scaled @ groups, 1e-4)
    np.testing.assert_array_equal(dense(walk.within(labels)), matrix * (labels == labels[:, None]))


@given(st.integers(0, 99))
def test_a_node_moves_to_the_group_with_most_flow_beyond_chance(seed):
    rng = np.random.default_rng(seed)
    matrix = (rng.random((30, 30)) * (rng.random((30, 30)) < 0.3)).astype("f4")
    weights, labels = rng.uniform(1, 2, 30).astype("f4"), rng.integers(6, size=30, dtype="i4")
    order, expected = rng.permutation(30), labels.copy()
    for i in order:
        others = np.arange(30) != i
        sent = np.bincount(expected, matrix[i] * others, 6)
        gains = sent - 0.05 * weights[i] * np.bincount(expected, weights * others, 6)
        expected[i] = np.where((sent > 0) | (np.arange(6) == expected[i]), gains, -np.inf).argmax()

    graph, sizes, scratch = csr_array(matrix), np.bincount(labels, weights, 6), np.zeros(6, "f4")
    rows = graph.indptr.astype("i4"), graph.indices.astype("i4"), graph.data
    move_nodes(0, *rows, order, weights, 0.05, labels, sizes, scratch)
    np.testing.assert_array_equal(labels, expected)
    np.testing.assert_allclose(sizes, np.bincount(expected, weights, 6), atol=1e-9)
    assert not scratch.any()


@pytest.mark.parametrize("pairs", [2**21, 0], ids=["all pairs", "few pairs"])
def test_communities_are_the_separate_groups(monkeypatch, pairs):
    monkeypatch.setattr(walk_module, "KEPT_PAIRS", pairs)
    x, truth = blobs(3000, 30, 16)
    assert same_partition(agreed_communities(walk_on(x), 1 / 3000, np.random.default_rng(0)), truth)


def test_a_skewed_cloud_divides_no_better_than_its_null_but_groups_do():
    rng = np.random.default_rng(0)
    cloud = np.exp(rng.normal(size=(600, 12))).astype("f4")
    groups = cloud + 3 * rng.normal(size=(20, 12)).astype("f4")[np.arange(600) % 20]
    assert abs(excess_modularity(cloud, 20, rng)) < 0.04
    assert excess_modularity(groups, 20, rng) > 0.2


@given(st.integers(0, 99), st.integers(2, 12))
def test_groups_merge_cheapest_first(seed, n):
    rng = np.random.default_rng(seed)
    flows, weights = rng.random((n, n)) + 0.1, rng.uniform(1, 9, n)
    flows += flows.T
    groups, members = Groups(csr_array(flows), weights), {i: [i] for i in range(n)}

    def cost(a, b):
        return weights[a].sum() * weights[b].sum() / flows[np.ix_(a, b)].sum()

    merges = groups.merges(
        lambda a, b: groups.weights[a] * groups.weights[b] / groups.borders[a][b]
    )
    for new, (found, heavier, lighter) in enumerate(merges, n):
        least = min(cost(a, b) for a in members.values() for b in members.values() if a != b)
        assert found == pytest.approx(least)
        members[new] = members.pop(heavier) + members.pop(lighter)
        assert groups.inner[new] == pytest.approx(flows[np.ix_(members[new], members[new])].sum())
    assert len(members) == 1


@pytest.mark.parametrize("d", [4, 30])
@pytest.mark.parametrize(("apart", "clusters"), [(0, 1), (2, 1), (5, 2)])
def test_a_border_stands_only_in_a_valley(d, apart, clusters):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(4000, d)).astype("f4")
    x[:, 0] += apart * (np.arange(4000) % 2 - 0.5)
    sides = (x[:, 0] > 0).astype("i4")
    means = np.array([x[sides == side].mean(axis=0) for side in (0, 1)])
    assert len(set(join_communities(walk_on(x), [x], sides, means, d, rng))) == clusters
