import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import blobs
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import cdist

from swarmcluster.clustering.centres import lookup as lookups
from swarmcluster.clustering.centres.merging import merge_centres
from swarmcluster.clustering.centres.partitioned import mend, quotas
from swarmcluster.clustering.centres.regions import plan_regions, sort_by_region
from swarmcluster.clustering.core import shuffle
from swarmcluster.clustering.core.inputs import as_rows
from swarmcluster.clustering.core.passes import map_blocks, take_rows
from swarmcluster.clustering.core.workspace import MemoryWorkspace


def regions_of(x, w=None, count=9, share=1.0):
    rows = as_rows(x, w)
    return sort_by_region(rows, plan_regions(rows, count, 0), MemoryWorkspace(), 0, share)


def everything(rows):
    return take_rows(rows, np.arange(len(rows)))


@pytest.mark.parametrize("relayed", [False, True])
def test_each_row_with_weight_is_stored_once_in_its_nearest_region(
    monkeypatch, small_blocks, relayed
):
    monkeypatch.setattr(lookups, "_BATCH_ROWS", 150)
    monkeypatch.setattr(shuffle, "_MOST_DIRECT", 3 if relayed else 48)
    x, w = blobs(4000, 3, 5)[0], np.arange(4000.0) % 5
    regions = regions_of(x, w)
    stored, weights = everything(regions.rows)
    homes = np.repeat(np.arange(len(regions.counts)), regions.counts)
    assert_array_equal(homes, cdist(stored, regions.middles).argmin(axis=1))
    assert sorted(np.c_[stored, weights].tolist()) == sorted(np.c_[x, w][w > 0].tolist())
    assert_allclose(regions.mass, np.bincount(homes, weights))
    assert max(regions.rows.sizes) <= 150
    sizes = [sum(regions.rows.sizes[block] for block in own) for own in regions.blocks]
    assert_array_equal(sizes, regions.counts)


def test_regions_are_of_similar_size_however_skewed_the_rows():
    x = np.random.default_rng(0).lognormal(0, 2, (50_000, 6)).astype("f4")
    assert regions_of(x, count=40).counts.max() < 3 * len(x) / 40


def test_a_share_of_the_rows_stands_for_all_and_keeps_a_small_far_group():
    x = blobs(100_000, 4, 1)[0]
    x[:20] += 30
    stored, w = everything(regions_of(x, share=0.05).rows)
    assert 4000 < len(stored) < 6000
    assert_allclose(w.sum(), len(x), rtol=0.05)
    assert np.count_nonzero(stored[:, 0] > 20) == 20


def test_quotas_follow_the_shares_within_their_limits():
    found = quotas(np.array([1e-9, 1, 3, 60]), 2, np.array([9, 99, 99, 20]), 62)
    assert found.tolist() == [2, 10, 30, 20]


@pytest.mark.parametrize("stride", [1.0, 0.25])
def test_mending_with_every_cell_probed_is_lloyds_step(monkeypatch, stride):
    monkeypatch.setattr(lookups, "_PART_ROWS", 40)
    x, w = blobs(6000, 4, 5)[0], np.random.default_rng(0).random(6000)
    centres = np.vstack([x[:299], np.full((1, 4), 1e3, "f4")])  # the last gets no rows
    lookup, order = lookups.lookup_of(centres, 0)
    mended = mend(regions_of(x, w).rows, lookup | {"probes": 99}, MemoryWorkspace(), "", stride)
    squared = cdist(x, centres, "sqeuclidean")
    shares = (squared.argmin(axis=1) == np.arange(300)[:, None]) * w
    means = np.vstack([shares[:-1] @ x / shares[:-1].sum(axis=1, keepdims=True), centres[-1:]])
    expected = centres + stride * (means - centres)
    assert_allclose(np.concatenate(mended.lookup["parts"]), expected[order], atol=1e-5)
    assert_allclose(np.concatenate(mended.mass), shares.sum(axis=1)[order])
    assert_allclose(mended.error, w @ squared.min(axis=1), rtol=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_merging_is_wards_linkage(seed):
    x = np.random.default_rng(seed).standard_normal((30, 3), "f4")
    labels = fcluster(linkage(x, "ward"), 15, "maxclust")
    firsts = np.sort(np.unique(labels, return_index=True)[1])
    expected = [x[labels == labels[first]].mean(axis=0) for first in firsts]
    assert_allclose(merge_centres(x, np.ones(30), 15, 0), expected, atol=1e-6)


def test_merging_reaches_k_though_neighbours_alone_would_not():
    x, truth = blobs(600, 2, 30)
    assert len(merge_centres(x, np.ones(600), 3, 0)) == 3
    assert len(set(truth[cdist(merge_centres(x, np.ones(600), 30, 0), x).argmin(axis=1)])) == 30


def test_settled_centres_merge_only_when_that_is_clearly_cheapest():
    x = np.array([[0], [1], [10], [11.2]], "f4")
    assert_allclose(merge_centres(x, np.ones(4), 3, 0), [[0.5], [10], [11.2]])
    assert_allclose(merge_centres(x, np.ones(4), 3, 0, settled=3), [[0], [1], [10.6]])


def doubled(block):
    return {"twice": 2 * block.x, "batch": np.full(len(block.w), len(block.w))}


def test_blocks_are_joined_into_batches_and_parted_again(small_blocks):
    x = blobs(30_000)[0]
    rows = as_rows(x)
    found = map_blocks("", rows, MemoryWorkspace(), "", doubled, batch_rows=800)
    assert [len(piece) for piece in found["twice"]] == rows.sizes
    assert_array_equal(np.concatenate(found["twice"]), 2 * x)
    assert np.concatenate(found["batch"]).max() == 3 * 256
