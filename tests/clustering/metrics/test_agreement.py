import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score

from swarmcluster.clustering.core.errors import DataError
from swarmcluster.clustering.core.rows import Rows
from swarmcluster.clustering.metrics import agreement, bcubed, evaluate, f_measure
from swarmcluster.clustering.metrics.counts import compare_with_truth

groups = st.sets(st.integers(0, 4), max_size=3)
covers = st.lists(st.tuples(groups.filter(bool), groups), min_size=1, max_size=25)
partitions = st.lists(st.tuples(st.integers(0, 3), st.integers(-1, 3)), min_size=1, max_size=40)


def plain_f(truth, labels):
    def rows_of(cover):
        return [{i for i, row in enumerate(cover) if g in row} for g in set().union(*cover)]

    best = [
        max((2 * len(t & c) / (len(t) + len(c)) for c in rows_of(labels)), default=0)
        for t in rows_of(truth)
    ]
    return np.average(best, weights=[len(t) for t in rows_of(truth)])


def plain_bcubed(truth, labels):
    precision, recall = [], []
    for t, c in zip(truth, labels, strict=True):
        shared = [(len(t & u), len(c & d)) for u, d in zip(truth, labels, strict=True)]
        recall.append(np.mean([min(a, b) / a for a, b in shared if a]))
        if c:
            precision.append(np.mean([min(a, b) / b for a, b in shared if b]))
    return np.mean(precision or [0]), np.mean(recall)


@given(covers)
def test_f_and_bcubed_follow_their_definitions(rows):
    truth, labels = zip(*rows, strict=True)
    assert f_measure(truth, labels) == pytest.approx(plain_f(truth, labels))
    assert bcubed(truth, labels)[:2] == pytest.approx(plain_bcubed(truth, labels))


@given(partitions)
def test_partitions_match_scikit_learn(rows):
    truth, labels = np.array(rows).T
    found = evaluate(np.ones((len(rows), 1)), labels, truth=truth)
    sets = [{t} for t in truth], [{c} - {-1} for c in labels]
    assert found["ari"] == pytest.approx(adjusted_rand_score(truth, labels))
    assert found["nmi"] == pytest.approx(normalized_mutual_info_score(truth, labels), abs=1e-9)
    assert found["f_measure"] == pytest.approx(plain_f(*sets))
    assert (found["bcubed_precision"], found["bcubed_recall"]) == pytest.approx(plain_bcubed(*sets))


def test_weights_count_as_copies_across_blocks(small_blocks):
    truth, labels, w = np.random.default_rng(0).integers(4, size=(3, 700))
    labels[:400] = truth[:400]
    weighted = evaluate(np.ones((700, 1)), labels, truth=truth, sample_weight=w)
    copies = evaluate(np.ones((w.sum(), 1)), labels.repeat(w), truth=truth.repeat(w))
    for name in ("ari", "nmi", "f_measure", "bcubed_f"):
        assert weighted[name] == pytest.approx(copies[name])


@pytest.mark.parametrize("missing", [None, np.nan, pd.NA, []])
def test_rows_without_a_class_are_left_out(missing):
    truth = pd.Series(["a", "a", missing, "b"], dtype=object)
    assert f_measure(truth, [0, 0, 0, 1]) == bcubed(truth, [0, 0, 0, 1]).f == 1


def random_covers(n):
    rng = np.random.default_rng(1)
    truth, cover = rng.integers(12, size=(2, n, 2))
    cover[:, 0] = np.where(rng.random(n) < 0.7, truth[:, 0], cover[:, 0])
    for pairs in (truth, cover):
        pairs[(pairs[:, 0] == pairs[:, 1]) | (rng.random(n) < 0.6), 1] = -1
    return truth, cover


def test_blocks_of_overlapping_clusters_give_the_figures_of_the_whole():
    truth, cover = random_covers(900)
    columns = {"truth": truth, "member_of": cover, "labels": cover[:, 0]}
    rows = Rows.of(np.split(np.ones((900, 1)), 3))
    rows = rows.attach(**{name: np.split(values, 3) for name, values in columns.items()})
    found, _ = compare_with_truth(rows, 12, 12, overlapping=True)
    assert found["f_measure"] == pytest.approx(f_measure(truth, cover))
    assert found["bcubed_f"] == pytest.approx(bcubed(truth, cover).f)
    assert "ari" not in found


def test_sampled_bcubed_is_close_to_the_exact_one(monkeypatch):
    truth, cover = random_covers(5000)
    exact = bcubed(truth, cover)
    monkeypatch.setattr(agreement, "_MOST_PAIRS", 1)
    assert bcubed(truth, cover) != exact
    assert bcubed(truth, cover) == pytest.approx(exact, abs=0.02)


def test_unusable_truth_is_refused():
    with pytest.raises(DataError, match="2 true values, 3 labels"):
        f_measure([0, 1], [0, 1, 1])
    with pytest.raises(DataError, match="No row has a true class"):
        bcubed([None, []], [0, 1])
