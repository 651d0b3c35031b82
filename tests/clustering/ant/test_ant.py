import numpy as np
import pytest
from samples import blobs, is_nested, nested_blobs, same_partition
from sklearn.datasets import load_digits, load_wine, make_moons
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import scale

from benchmarks.ant_cases import scattered, stacked, topics
from swarmcluster import AntClustering
from swarmcluster.clustering.ant import outputs
from swarmcluster.clustering.ant.graph import arcs
from swarmcluster.clustering.core.inputs import as_rows
from swarmcluster.clustering.core.workspace import MemoryWorkspace
from swarmcluster.clustering.metrics import f_measure
from swarmcluster.clustering.neighbors import partitions, search
from swarmcluster.flows import Job, run_job


def shapes(name):
    rng = np.random.default_rng(1)
    turn = rng.random((3, 1000)) * 2 * np.pi
    circle = np.stack([np.cos(turn), np.sin(turn)], axis=2)
    arm = np.sqrt(rng.uniform(0.05, 1, 1000)) * 3 * np.pi
    arm = arm[:, None] * np.column_stack([np.cos(arm), np.sin(arm)])
    return {
        "rings": stacked(*(circle[i] * (i + 1 + 0.2 * rng.random((1000, 1))) for i in range(3))),
        "stripes": stacked(*(rng.random((800, 2)) * (10, 0.4) + (0, i) for i in range(4))),
        "spirals": stacked(*(side * arm + rng.normal(0, 0.15, arm.shape) for side in (1, -1))),
        "lattices": stacked(
            *(np.mgrid[:20, 11 * i : 11 * i + 8].reshape(2, -1).T for i in range(3))
        ),
        "moons": make_moons(800, noise=0.07, random_state=0),
        "one column": stacked(*(rng.normal(8 * i, 1, (1000, 1)) for i in range(3))),
        "fifteen rows": blobs(15, 2, 3),
    }[name]


@pytest.mark.parametrize(
    "name", ["rings", "stripes", "spirals", "lattices", "moons", "one column", "fifteen rows"]
)
def test_separated_shapes_are_found_with_or_without_k(name):
    x, truth = shapes(name)
    for k in (None, truth.max() + 1):
        assert adjusted_rand_score(truth, AntClustering(k).fit_predict(x)) > 0.99


@pytest.mark.parametrize(
    ("n", "d"),
    [
        *((n, d) for n in (1000, 20_000) for d in (1, 2, 3, 5, 16)),
        (300, 8),
        (3000, 64),
        (2000, 384),
    ],
)
@pytest.mark.parametrize("draw", ["normal", "uniform"])
def test_data_without_structure_is_one_cluster(draw, n, d):
    model = AntClustering().fit(getattr(np.random.default_rng(d), draw)(size=(n, d)))
    assert not model.labels_.any()
    assert "one cluster" in model.notices_[0]


@pytest.mark.parametrize("d", [2, 16])
@pytest.mark.parametrize("k", [None, 2])
def test_a_small_far_cluster_keeps_its_own_label(d, k):
    rng = np.random.default_rng(0)
    x, truth = stacked(rng.normal(size=(70_000, d)), rng.normal(size=(70, d)) + 16 * np.eye(d)[0])
    assert same_partition(AntClustering(k).fit_predict(x), truth)


def test_a_long_cloud_in_many_columns_is_one_cluster():
    x = np.random.default_rng(0).normal(size=(5000, 40)) / np.arange(1, 41) ** 0.5
    assert AntClustering().fit(x).n_clusters_ == 1


@pytest.mark.parametrize(("rows", "spread"), [(10, 1), (40, 1e-3), (40, 0)])
def test_a_far_group_of_a_few_rows_or_of_copies_survives_in_many_columns(rows, spread):
    rng = np.random.default_rng(0)
    far = rng.normal(0, spread, (rows, 16)) + 16 * np.eye(16)[0]
    x, truth = stacked(rng.normal(size=(8000, 16)), far)
    assert same_partition(AntClustering().fit_predict(x), truth)


def subjects(n=4000, k=12, d=96):
    """Like embeddings: unit vectors around k subjects of three themes, at uneven distances."""
    rng = np.random.default_rng(0)
    truth = np.arange(n) % k
    themes = 0.5 * rng.normal(size=(3 * k, d))[np.arange(n) % (3 * k)]
    x = rng.normal(size=(k, d))[truth] + themes
    x += rng.uniform(1, 2.2, (n, 1)) * rng.normal(size=(n, d))
    return x / np.linalg.norm(x, axis=1, keepdims=True), truth


def test_groups_without_valleys_in_the_pheromone_are_found_by_the_flow():
    x, truth = subjects()
    model = AntClustering(metric="cosine").fit(x)
    assert model.n_clusters_ == 12
    assert adjusted_rand_score(truth, model.labels_) > 0.95
    np.testing.assert_array_equal(model.predict(x), model.labels_)


def test_other_cuts_are_coarser_and_finer_and_nest():
    x, _ = subjects()
    model = AntClustering().fit(x)
    cuts = sorted(model.cuts_)
    assert model.cuts_[0] == 12
    assert cuts[0] <= 4
    assert cuts[-1] > 12
    labels = [model.with_n_clusters(k).predict(x) for k in cuts]
    for coarse, fine, k in zip(labels, labels[1:], cuts[1:], strict=False):
        assert len(np.unique(np.column_stack([coarse, fine]), axis=0)) == k
    assert model.hierarchy()["strength"].is_monotonic_decreasing


def test_separate_groups_merge_with_their_nearest():
    rng = np.random.default_rng(0)
    x, truth = stacked(*(rng.normal(size=(300, 10)) + at for at in (0, 8, 100, 108, 300, 308)))
    assert same_partition(AntClustering(3).fit_predict(x), truth // 2)


def test_stray_rows_join_the_cluster_beside_them():
    rng = np.random.default_rng(0)
    parts = ((900, 0), (300, 30), (4, 40))
    x, truth = stacked(*(rng.normal(size=(rows, 10)) + at for rows, at in parts))
    assert same_partition(AntClustering().fit_predict(x), truth > 0)


def test_many_touching_clusters_are_not_taken_for_chance():
    x, truth = blobs(20_000, 2, 100, apart=5)
    assert adjusted_rand_score(truth, AntClustering().fit_predict(x)) > 0.9


def test_digits():
    x, truth = load_digits(return_X_y=True)
    assert f_measure(truth, AntClustering().fit_predict(x)) > 0.85


@pytest.mark.parametrize(("alpha", "beta"), [(1, 0), (1, 1), (0, 1)])
def test_the_papers_form_on_wine(alpha, beta):
    x, truth = load_wine(return_X_y=True)
    model = AntClustering(variant="paper", alpha=alpha, beta=beta)
    assert f_measure(truth, model.fit_predict(scale(x))) > 0.85


def test_the_papers_form_refuses_large_data_at_once():
    with pytest.raises(ValueError, match="variant='flow'"):
        AntClustering(variant="paper").fit(blobs(20_001)[0])


@pytest.mark.parametrize("k", [1, 2, 9, 30, 60])
@pytest.mark.parametrize("d", [2, 20])
def test_any_k_up_to_the_distinct_rows_is_met(k, d):
    x = np.tile(blobs(60, d, 2)[0], (2, 1))
    np.testing.assert_array_equal(np.unique(AntClustering(k).fit_predict(x)), np.arange(k))


@pytest.mark.parametrize("d", [2, 12])
def test_a_range_bounds_k_and_flags_its_end(d):
    x = blobs(1500, d, 6)[0]
    inside = AntClustering((2, 10)).fit(x)
    assert (inside.n_clusters_, inside.notices_) == (6, [])
    for low, high in ((2, 4), (7, 9)):
        model = AntClustering((low, high)).fit(x)
        assert low <= model.n_clusters_ <= high
        assert model.cuts_[0] == 6
        assert "The best k, 6, lies beyond the end of the range" in model.notices_[0]


@pytest.mark.parametrize("d", [2, 12])
def test_noise_is_the_shaved_rows_and_the_rest_is_unchanged(d):
    x = blobs(2000, d, apart=5)[0]
    voted, model = AntClustering(4).fit_predict(x), AntClustering(4, noise=True).fit(x)
    noise = model.labels_ == -1
    assert 0 < noise.mean() < 0.6
    assert model.strength_[noise].mean() < model.strength_[~noise].mean()
    assert same_partition(voted[~noise], model.labels_[~noise])
    np.testing.assert_array_equal(model.predict(x), model.labels_)


@pytest.mark.parametrize("d", [2, 12])
def test_a_minimum_size_does_not_widen_the_graph(d):
    x, _ = stacked(blobs(12_000, d, 2)[0], blobs(300, d, 1)[0] + 50)
    usual, model = AntClustering().fit(x), AntClustering(min_cluster_size=5000).fit(x)
    assert (usual.n_clusters_, model.n_clusters_) == (3, 2)
    assert np.bincount(model.labels_).min() >= 5000
    assert model.graph_["neighbours"][0].shape == usual.graph_["neighbours"][0].shape
    with pytest.raises(ValueError, match="min_cluster_size"):
        AntClustering(3, min_cluster_size=5000).fit(x)


@pytest.mark.parametrize("d", [2, 12])
def test_one_row_with_countless_copies_hides_nothing(d):
    x, truth = blobs(2000, d, 4)
    weights = np.append(1e7, np.ones(1999))
    assert adjusted_rand_score(truth, AntClustering().fit(x, sample_weight=weights).labels_) > 0.99


@pytest.mark.parametrize("d", [2, 12])
def test_a_new_cut_equals_a_new_fit(d):
    x = blobs(3000, d, 9, apart=6)[0]
    model = AntClustering().fit(x)
    before = model.labels_.copy()
    other = model.with_n_clusters(4)
    np.testing.assert_array_equal(other.predict(x), AntClustering(4).fit_predict(x))
    np.testing.assert_array_equal(model.predict(x), before)
    assert not hasattr(other, "labels_")
    assert model.hierarchy()["strength"].is_monotonic_decreasing


def test_predict_across_partitions(monkeypatch, small_blocks):
    monkeypatch.setattr(partitions, "_MOST_ROWS", 700)
    monkeypatch.setattr(search, "_EXACT_TERMS", 0)
    x, truth = blobs(5000, 6, 5, apart=9)
    model = AntClustering().fit(x[:4000])
    np.testing.assert_array_equal(model.predict(x[:4000]), model.labels_)
    assert adjusted_rand_score(truth, model.predict(x)) > 0.99
    assert model.predict_outputs(x[:1] + 100)["distance"] > 50 * model.distance_.mean()


@pytest.mark.parametrize("d", [2, 16])
@pytest.mark.parametrize("k", [None, 5])
def test_microclusters_follow_a_rare_population(d, k):
    x, truth = blobs(200_000, d, 4)
    x[:100] += 16 * np.eye(d, dtype="f4")[0] + x.max(axis=0) - x[:100] + blobs(100, d, 1)[0]
    truth[:100] = 4
    model = AntClustering(k, max_nodes=10_000).fit(x)
    assert "micro-clusters" in model.notices_[0]
    assert model.scores()["nodes"] <= 10_000
    assert adjusted_rand_score(truth, model.labels_) > 0.99
    assert same_partition(truth == 4, model.labels_ == model.labels_[0])
    np.testing.assert_array_equal(model.predict(x[:5000]), model.labels_[:5000])


@pytest.mark.parametrize("d", [1, 2, 8, 32])
@pytest.mark.parametrize("max_nodes", [1000, 8000, 20_000])
def test_microclusters_make_no_clusters_of_their_own(d, max_nodes):
    x = np.random.default_rng(0).normal(size=(100_000, d))
    model = AntClustering(max_nodes=max_nodes).fit(x)
    assert model.n_clusters_ == 1
    assert all(weights.all() for weights in model.micro_["weights"])


def test_small_groups_survive_one_row_past_max_nodes():
    rng = np.random.default_rng(0)
    odds = 1 / np.arange(10, 410)
    truth = rng.choice(400, 150_001, p=odds / odds.sum())
    x = (rng.normal(0, 2, (400, 24))[truth] + rng.normal(size=(150_001, 24))).astype("f4")
    model = AntClustering(max_nodes=150_000).fit(x)
    assert model.scores()["nodes"] > 35_000
    assert np.concatenate(model.micro_["weights"]).sum() == len(x)
    assert model.n_clusters_ >= 380
    assert adjusted_rand_score(truth, model.labels_) > 0.99


def test_microclusters_in_the_store_on_workers_give_the_same_labels(on_workers, tmp_path):
    x = blobs(70_000, 8, 6, apart=5)[0]
    expected = AntClustering(max_nodes=9000).fit_predict(x)
    np.save(tmp_path / "x.npy", x)
    settings = {"method": "ant", "set": {"max_nodes": 9000}}
    with on_workers():
        run = run_job(Job(inputs=tmp_path / "x.npy", output=tmp_path / "run.zarr", **settings))
    np.testing.assert_array_equal(run.labels, expected)
    np.testing.assert_array_equal(run.predict(x[:3000]).labels, expected[:3000])


def test_two_groups_that_overlap_in_many_dimensions_are_told_apart():
    x, truth = blobs(100_000, 16, 2, apart=5)
    assert adjusted_rand_score(truth, AntClustering().fit_predict(x)) > 0.9


@pytest.mark.parametrize("d", [3, 8])
def test_a_graph_that_waits_in_the_store_gives_the_same_labels(monkeypatch, tmp_path, d):
    x = blobs(20_000, d, 6, apart=5)[0]
    expected = AntClustering().fit_predict(x)
    monkeypatch.setattr(arcs, "HELD_ARCS", 0)
    monkeypatch.setattr(arcs, "BAND_VALUES", 50_000)
    np.save(tmp_path / "x.npy", x)
    run = run_job(Job(inputs=tmp_path / "x.npy", output=tmp_path / "run.zarr"))
    np.testing.assert_array_equal(run.labels, expected)


def test_five_thousand_clusters():
    x, truth = blobs(100_000, 2, 5000, apart=20)
    assert adjusted_rand_score(truth, AntClustering(5000).fit_predict(x)) > 0.999


def test_microclusters_outvote_a_stray_one_unless_it_is_much_nearer():
    centres = np.array([[0, 0], [2, 0], [1, 1.2], [1, -1.2], [1.2, 0.9]], "f4")
    cells = {"points": centres[:2], "starts": np.array([0, 1, 5])}
    lookup = {"levels": [cells], "parts": [centres], "probes": 2, "reach": np.inf}
    of_centres = {name: [np.arange(5.0)] for name in ("pheromone", "strength", "distance")}
    of_centres["labels"] = [np.array([0, 1, 1, 1, 1])]
    rows = as_rows(np.array([[0.9, 0], [0.1, 0], [0, 0]], "f4"))
    micro = {"lookup": lookup, "voters": 5}
    found = outputs.through_microclusters(micro, of_centres, rows, MemoryWorkspace())
    assert found["labels"][0].tolist() == [1, 0, 0]
    assert found["pheromone"][0].tolist() == [0, 0, 0]
    np.testing.assert_allclose(found["distance"][0], [0.9, 0.1, 0])


@pytest.mark.parametrize("d", [2, 12])
def test_fine_and_coarse_clusters_are_the_groups_within_and_around(d):
    _, truth = nested_blobs(3600)
    at = np.c_[400 * truth[:, 0] + 14 * (truth[:, 2] % 2), 70 * (truth[:, 1] % 3)]
    x = np.pad(at, [(0, 0), (0, d - 2)]) + np.random.default_rng(0).normal(size=(3600, d))
    model = AntClustering(9).fit(x)
    for found, expected in zip(model.levels_.T, truth.T, strict=True):
        assert same_partition(found, expected)


@pytest.mark.parametrize(("d", "max_nodes"), [(2, None), (12, None), (12, 2000)])
def test_levels_are_nested_for_new_rows_between_clusters_and_for_noise(d, max_nodes):
    x = blobs(12_000, d, 16, apart=5)[0]
    model = AntClustering(6, noise=True, max_nodes=max_nodes).fit(x[:9000])
    outputs = model.predict_outputs(x[9000:])
    levels = [outputs[name] for name in ("cluster_coarse", "labels", "cluster_fine")]
    assert is_nested(*levels)
    assert len({(level == -1).sum() for level in levels}) == 1
    assert levels[0].max() < levels[1].max() < levels[2].max()


@pytest.mark.parametrize("seed", range(4))
def test_topics_of_one_subject_are_not_one_giant(seed):
    labels = AntClustering(random_state=seed).fit_predict(topics(8, 0.8)[0])
    assert np.bincount(labels).max() < 0.4 * len(labels)


@pytest.mark.parametrize(("count", "spread"), [(20, 300), (50, 60), (50, 1e6), (200, 1000)])
def test_far_groups_of_a_few_rows_are_no_near_duplicates(tmp_path, count, spread):
    x, truth = scattered(count, 20, 4, spread)
    np.save(tmp_path / "x.npy", x)
    run = run_job(Job(inputs=tmp_path / "x.npy", output=tmp_path / "run.zarr"))
    assert same_partition(run.labels, truth)
