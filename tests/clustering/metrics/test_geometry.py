import tracemalloc

import dask.array
import numpy as np
import pytest
import scipy.sparse
from samples import blobs
from scipy.spatial.distance import pdist
from sklearn.metrics import davies_bouldin_score, silhouette_score

from swarmcluster.clustering.core.errors import DataError
from swarmcluster.clustering.core.rows import Rows
from swarmcluster.clustering.metrics import evaluate
from swarmcluster.clustering.metrics.geometry import measure

FIGURES = ("silhouette", "davies_bouldin", "dunn", "spread")


def figures(result):
    return {name: result[name] for name in FIGURES}


def plain(x, labels, metric="euclidean"):
    groups = [x[labels == c].astype(float) for c in np.unique(labels)]
    centres = [group.mean(axis=0) for group in groups]
    return {
        "silhouette": silhouette_score(x, labels, metric=metric),
        "davies_bouldin": davies_bouldin_score(x.astype(float), labels),
        "dunn": pdist(centres).min() / max(pdist(group).max(initial=0) for group in groups),
        "spread": np.sqrt(sum(group.var(axis=0).sum() * len(group) for group in groups) / len(x)),
    }


@pytest.mark.parametrize(("d", "k", "apart"), [(2, 2, 3), (5, 9, 2), (40, 30, 6)])
def test_small_data_gets_the_exact_figures(small_blocks, d, k, apart):
    x, labels = blobs(900, d, k, apart)
    labels[0] = k  # a cluster of one row
    assert figures(evaluate(x, labels)) == pytest.approx(plain(x, labels), abs=1e-5)


def test_cosine_ignores_lengths_and_zero_rows():
    x, labels = blobs(400, 6, 4, 4)
    unit = x / np.linalg.norm(x, axis=1, keepdims=True)
    scaled = np.vstack([np.zeros(6), x * np.arange(1, 401)[:, None]])
    found = evaluate(scaled, np.r_[-2, labels], metric="cosine")
    assert figures(found) == pytest.approx(plain(unit, labels, "cosine"), abs=1e-5)


def test_a_weight_of_three_is_three_copies(small_blocks):
    x, labels = blobs(500, 3, 5, 3)
    w = np.random.default_rng(0).integers(4, size=500)
    copies = evaluate(x.repeat(w, axis=0), labels.repeat(w))
    assert figures(evaluate(x, labels, sample_weight=w)) == pytest.approx(figures(copies), 1e-5)


def test_weights_that_sum_to_one_change_nothing():
    x, labels = blobs(300, 3, 3, 3)
    weighted = evaluate(x, labels, sample_weight=np.full(300, 1 / 300))
    assert figures(weighted) == pytest.approx(figures(evaluate(x, labels)))


def test_noise_is_counted_and_left_out_and_numbers_may_have_gaps():
    x, labels = blobs(600, 2, 3)
    numbered = np.array([70, 3, 10**9])[labels]
    numbered[:60] = -1
    found = evaluate(x, numbered)
    assert found["noise"] == 60
    assert found["sizes"] == {n: (numbered == n).sum() for n in (3, 70, 10**9)}
    assert figures(found) == pytest.approx(plain(x[60:], labels[60:]), abs=1e-5)


def test_figures_without_an_answer_are_none():
    x, _ = blobs(50)
    one = evaluate(x, np.zeros(50, int))
    assert [one[name] for name in FIGURES] == [
        None,
        None,
        None,
        pytest.approx(x.var(0).sum() ** 0.5),
    ]
    assert set(figures(evaluate(x, np.full(50, -1))).values()) == {None}
    same = evaluate(np.ones((6, 2)), np.arange(6) % 2)
    assert figures(same) == {"silhouette": 0, "davies_bouldin": None, "dunn": None, "spread": 0}


def test_a_shift_costs_no_precision():
    x, labels = blobs(2000, 4, 4)
    assert figures(evaluate(x + 10_000, labels)) == pytest.approx(
        figures(evaluate(x, labels)), 1e-3
    )


def test_the_sample_estimates_the_whole_and_not_its_own_mix():
    rng = np.random.default_rng(0)
    # Two large clusters that overlap, and eight tiny ones whose silhouettes are nearly 1.
    labels = rng.permutation(np.r_[np.arange(7000) % 2, 2 + np.arange(40) % 8])
    x = rng.normal(size=(len(labels), 3)) + np.where(labels < 2, 2 * labels, 50 * labels)[:, None]
    found, exact = evaluate(x, labels), plain(x, labels)
    assert found["silhouette"] == pytest.approx(exact["silhouette"], abs=0.015)
    assert found["davies_bouldin"] == pytest.approx(exact["davies_bouldin"], rel=0.03)
    assert found["spread"] == pytest.approx(exact["spread"])
    assert exact["dunn"] * 0.999 <= found["dunn"] <= exact["dunn"] * 1.2


def test_dunn_sees_one_stray_row_that_no_sample_would():
    x, labels = blobs(100_000, 2, 2)
    x[77_777] += 500
    assert evaluate(x, labels)["dunn"] == pytest.approx(12 / (500 * 2**0.5), rel=0.02)


class Counted:
    def __init__(self, values):
        self.values, self.shape, self.reads = values, values.shape, 0

    def __getitem__(self, rows):
        self.reads += 1
        return self.values[rows]


def test_five_thousand_clusters_take_one_read_and_little_memory():
    x, labels = blobs(200_000, 4, 4999, apart=20)
    labels[labels == 17] = 18
    labels[5] = 17
    pieces = [Counted(part) for part in np.array_split(x, 7)]
    rows = Rows.of(pieces).attach(labels=np.array_split(labels, 7))
    measure(Rows.of([x[:9]]).attach(labels=[np.arange(9) % 2]), 2)  # compiles
    tracemalloc.start()
    found = measure(rows, 5000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert [piece.reads for piece in pieces] == [1] * 7
    assert peak < 100e6  # a matrix of clusters × clusters alone would take as much
    assert np.unique(found.sample.labels).tolist() == list(range(4999))
    assert found.figures["silhouette"] > 0.85


def test_counts_and_means_stay_exact_past_float32():
    block, labels = np.full((2**20, 1), 0.1, np.float32), np.zeros(2**20, np.int32)
    found = measure(Rows.of([block] * 20).attach(labels=[labels] * 20), 1)
    assert found.counts.sizes[0] == 20 * 2**20
    assert found.centres[0, 0] == pytest.approx(float(block[0, 0]), rel=1e-10)


def test_workers_and_dask_input_give_the_same_figures(small_blocks, on_workers):
    x, labels = blobs(5000, 3, 2, 3)
    here = evaluate(x, labels, truth=labels % 2)
    with on_workers():
        assert evaluate(dask.array.from_array(x, 700), labels, truth=labels % 2) == here


def test_labels_that_do_not_fit_are_refused():
    x, labels = blobs(20)
    with pytest.raises(DataError, match="20 rows, but labels has 19"):
        evaluate(x, labels[1:])
    with pytest.raises(DataError, match="whole number"):
        evaluate(x, labels / 2)


def test_wide_sparse_rows_are_judged_without_their_width():
    x, labels = blobs(600, 40, 4, 8)
    columns = np.random.default_rng(0).choice(10**6, 40, replace=False)
    entries = (x.ravel(), np.tile(columns, 600), np.arange(601) * 40)
    wide = scipy.sparse.csr_array(entries, shape=(600, 10**6))
    assert figures(evaluate(wide, labels)) == pytest.approx(plain(x, labels), rel=0.1)
