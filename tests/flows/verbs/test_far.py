"""A prediction marks the rows that are unlike the fit's, and few others."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from samples import blobs

from swarmcluster import cluster


def table(seed, n=600):
    rng, group = np.random.default_rng(seed), np.arange(n) % 3
    means = np.array([[25, 30, 500], [45, 10, 520], [65, 50, 480]])[group]
    return pd.DataFrame(rng.normal(means, [3, 3, 90]), columns=["age", "visits", "spend"])


def far(run, rows):
    prediction = run.predict(rows)
    return prediction.to_pandas()["far"].to_numpy(bool)


@pytest.mark.parametrize("method", ["bee", "overlap"])
def test_strays_in_the_fit_do_not_hide_a_column_in_another_unit(method):
    fitted, new = table(0), table(1)
    fitted.loc[:5, "visits"] *= np.tile([50, 1000], 3)
    new.loc[300:, "visits"] *= 1000
    marked = far(cluster(fitted, method=method, k=3), new)
    assert marked[300:].all()
    assert marked[:300].mean() < 0.02


def test_huge_values_are_far_and_spare_the_other_rows():
    run, new = cluster(table(0), method="bee", k=3), table(0)
    new.loc[:2, "age"] = [1e15, -1e30, 1e300]
    found = run.predict(new).to_pandas()
    assert found["far"][:3].all()
    np.testing.assert_array_equal(found["cluster"][1:], [-2, -2, *run.labels[3:]])


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_a_row_is_far_in_the_columns_that_a_reduction_drops(form):
    x = np.c_[blobs(700, 4)[0], np.zeros((700, 300))]
    x[650:, -1] = 20
    marked = far(cluster(form(x[:500]), method="bee", k=4, components=2), form(x[500:]))
    assert marked[150:].all()
    assert marked[:150].mean() < 0.04


def test_unknown_words_make_a_text_far_even_if_it_is_set_aside():
    rng = np.random.default_rng(0)
    subjects = ["goal match team coach league", "bank rate loan share profit"]
    texts = [" ".join(rng.choice(subjects[i % 2].split(), 6)) for i in range(300)]
    foreign = ["kernel thread deadlock socket timeout team", "kernel thread deadlock", ""]
    run = cluster(pd.DataFrame({"text": texts[:200]}), text="text", method="bee", k=2)
    marked = far(run, pd.DataFrame({"text": [*foreign, *texts[200:]]}))
    assert marked[:3].tolist() == [True, True, False]
    assert marked[3:].mean() < 0.04


def test_a_rare_cluster_a_loose_one_and_copies_are_not_far(monkeypatch, small_blocks):
    monkeypatch.setattr("swarmcluster.flows.preparation.reference._DENSE_ROWS", 300)
    rng = np.random.default_rng(0)

    def rows(n):
        groups = [(0, 1, 60 * n), (200, 10, 20 * n), (-200, 1, n), (400, 0, 20 * n)]
        return np.vstack([rng.normal(at, sd, (size, 2)) for at, sd, size in groups])

    marked = far(cluster(rows(30), method="bee", k=4), rows(10))
    assert marked.mean() < 0.02
    assert not marked[800:].any()
