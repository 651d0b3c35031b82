"""The agglomeration, against SciPy and against its definition on sets."""

from itertools import combinations

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from scipy.cluster.hierarchy import linkage as scipy_linkage
from scipy.spatial.distance import cdist

from swarmcluster import OverlapClustering
from swarmcluster.clustering.overlap.hierarchy import (
    LINKAGES,
    agglomerate,
    broader_clusters,
    cover,
    partition,
)
from swarmcluster.clustering.overlap.hierarchy_kernels import Rule

SLOPE, INTERCEPT = 0.1713, 7.1809


def leaves(n, seed):
    rng = np.random.default_rng(seed)
    x = rng.random((n, 6)) ** 3
    return cdist(x, x, "cosine").astype(np.float32), rng.uniform(1, 3, n)


def rule(linkage, overlap):
    return Rule(LINKAGES[linkage], overlap, 1.0, False, SLOPE, INTERCEPT)


def similarity(s, w, a, b, linkage):
    def total(a, b):
        return sum(w[i] * w[j] * s[i, j] for i in a for j in b)

    def size(a):
        return sum(w[i] for i in a)

    if linkage in ("single", "complete"):
        return (max if linkage == "single" else min)(s[i, j] for i in a for j in b)
    if linkage == "osam":
        guess = size(a & b) * (SLOPE * size(a | b) + INTERCEPT)
        pairs = size(a - b) * size(b - a) + size(a & b) * size(a | b)
        return (total(a - b, b - a) + guess) / pairs
    if linkage == "exclusive" and a - b and b - a:
        a, b = a - b, b - a
    return total(a, b) / (size(a) * size(b))


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
@pytest.mark.parametrize("linkage", LINKAGES)
def test_without_overlap_the_tree_is_scipys(linkage, metric, sparse):
    if (linkage, metric) == ("osam", "euclidean"):
        metric = "cosine"
    x = np.random.default_rng(0).normal(size=(120, 8))
    model = OverlapClustering(4, variant="paper", linkage=linkage, overlap=0, metric=metric)
    ours = model.fit(scipy.sparse.csr_array(x) if sparse else x).linkage_matrix()
    theirs = scipy_linkage(x, linkage if linkage in ("single", "complete") else "average", metric)
    np.testing.assert_array_equal(ours[:, [0, 1, 3]], theirs[:, [0, 1, 3]])
    np.testing.assert_allclose(ours[:, 2], theirs[:, 2], atol=1e-5)


@pytest.mark.parametrize("most", [2, 3])
@pytest.mark.parametrize("linkage", LINKAGES)
def test_each_step_follows_the_definition(linkage, most):
    d, w = leaves(22, most)
    tree, s = agglomerate(d, w, rule(linkage, 0.3), most), 1 - d.astype(float)
    clusters = {i: {i} for i in range(len(w))}
    for (a, b, c), height in zip(tree["merges"], tree["heights"], strict=True):
        best = max(similarity(s, w, *pair, linkage) for pair in combinations(clusters.values(), 2))
        assert similarity(s, w, clusters[a], clusters[b], linkage) == pytest.approx(best, abs=1e-5)
        assert 1 - height == pytest.approx(best, abs=1e-5)
        assert w[list(clusters[a])].sum() <= w[list(clusters[b])].sum() + 1e-9
        smaller = clusters.pop(a)
        clusters[b] |= smaller
        others = {
            slot: similarity(s, w, smaller, other, linkage)
            for slot, other in clusters.items()
            if not other & smaller
        }
        room = all(sum(i in other for other in clusters.values()) < most for i in smaller)
        if room and others and max(others.values()) > best - 0.3 * abs(best):
            assert others[c] == pytest.approx(max(others.values()), abs=1e-5)
            clusters[c] |= smaller
        else:
            assert c == -1
    assert (tree["merges"][:, 2] >= 0).any()


@given(
    st.integers(1, 40),
    st.sampled_from(list(LINKAGES)),
    st.floats(0, 1),
    st.integers(1, 4),
    st.integers(0, 99),
    st.booleans(),
)
def test_every_cut_is_a_cover_of_k_clusters(n, linkage, overlap, most, seed, ties):
    d, w = leaves(n, seed)
    tree = agglomerate(d.round(1) if ties else d, w, rule(linkage, overlap), most)
    merges = tree["merges"]
    assert len(merges) == n - 1
    for k in range(1, n + 1):
        member_of = cover(merges, k, most + 1)  # with room to show a membership too many
        assert set(member_of[:, 0]) == set(range(k))
        assert member_of.max() == k - 1
        assert (member_of[:, most] == -1).all()
        assert all(len(set(row[row >= 0])) == (row >= 0).sum() for row in member_of)
        np.testing.assert_array_equal(partition(merges, k), member_of[:, 0])
    if n > 1:
        assert broader_clusters(merges, tree["heights"], n)[-1]["clusters"] == list(range(n))


def test_a_cluster_between_two_others_has_two_parents():
    d = np.array([[0, 0.5, 1], [0.5, 0, 0.52], [1, 0.52, 0]], np.float32)
    tree = agglomerate(d, np.array([2.0, 1, 2]), rule("exclusive", 0.1), 2)
    nodes = broader_clusters(tree["merges"], 1 - tree["heights"], 3)
    assert [node["clusters"] for node in nodes] == [[0, 1], [1, 2], [0, 1, 2]]


def test_refitted_osam_learns_a_constant_similarity():
    # Every pair is similar by about 0.3 and a row to itself by 1, so a shared row brings
    # 0.3 |U| + 0.7.
    noise = np.random.default_rng(0).uniform(0, 0.002, (60, 60))
    d = ((0.698 + noise + noise.T) * (1 - np.eye(60))).astype(np.float32)
    tree = agglomerate(d, np.ones(60), rule("osam", 0.2), 2, refit=True)
    assert tree["osam"] == pytest.approx([0.3, 0.7], abs=0.02)
