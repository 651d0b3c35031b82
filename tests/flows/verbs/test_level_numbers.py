"""Coarse and fine clusters keep their numbers, and stay nested, in every verb."""

import numpy as np
import pandas as pd
import pytest
from samples import WITH_LEVELS, is_nested, nested_blobs

import swarmcluster

COLUMNS = ["cluster_coarse", "cluster", "cluster_fine"]
SETTINGS = {"metric": "euclidean", "scale": "none", "transform": "none"}


def table(seed=0):
    """The rows' blobs are the same for every seed."""
    frame = pd.DataFrame(nested_blobs(seed=seed)[0]).add_prefix("x")
    return frame.assign(id=[f"c{i}" for i in frame.index])


def fit(frame, method, k=9, **settings):
    return swarmcluster.cluster(frame, method=method, k=k, **SETTINGS, **settings)


def levels(run):
    found = run.to_pandas()[COLUMNS].to_numpy()
    assert is_nested(*found.T)
    return found


@pytest.mark.parametrize("method", WITH_LEVELS)
def test_exports_predictions_and_recuts_have_the_levels(method, small_blocks):
    frame = table()
    frame.iloc[5, :-1] = 0  # which cosine sets aside
    run = swarmcluster.cluster(frame, method=method, k=9, metric="cosine", scale="none")
    assert list(run.to_pandas())[1:4] == ["cluster", "cluster_coarse", "cluster_fine"]
    assert levels(run)[5].tolist() == [-2, -2, -2]
    np.testing.assert_array_equal(levels(run.predict(frame)), levels(run))
    for _ in range(2):  # the second replaces the first
        run.export("out.csv")
    np.testing.assert_array_equal(pd.read_csv("out.csv")[COLUMNS], levels(run))
    run.export("long.csv", long=True)
    assert list(pd.read_csv("long.csv")) == ["id", "cluster", "weight"]
    for column in levels(run.split(0, k=3).recut(5)).T:
        assert set(column) - {-2} == set(range(column.max() + 1))


@pytest.mark.parametrize("method", WITH_LEVELS)
def test_edits_keep_the_levels_nested_and_the_other_numbers(method, small_blocks):
    first = fit(table(), method)
    before = levels(first)
    a, b = sorted(before[[0, 6], 1].tolist())  # of two families
    c = int(before[12, 1])
    merged = first.merge([a, b])
    expected = before.copy()
    expected[before[:, 1] == b, :2] = before[before[:, 1] == a][0, :2]
    np.testing.assert_array_equal(levels(merged), expected)

    edited = merged.split(c, k=5)
    after = levels(edited)
    np.testing.assert_array_equal(after[:, 0], expected[:, 0])
    np.testing.assert_array_equal(after[before[:, 1] != c], expected[before[:, 1] != c])
    assert is_nested(before[:, 2], after[:, 2])
    for fine in set(before[before[:, 1] == c, 2]):
        sizes = np.bincount(after[before[:, 2] == fine, 2])
        assert sizes[fine] == sizes.max()
    assert set(after[:, 2]) == set(range(after[:, 2].max() + 1))

    np.testing.assert_array_equal(levels(edited.rename({a: "Both"})), after)
    np.testing.assert_array_equal(levels(edited.predict(table()[:50])), after[:50])
    undone = edited.merge(edited.edits[-1]["to"])
    np.testing.assert_array_equal(levels(undone), expected)
    assert set(levels(undone.split(c, k=5))[:, 2]) & set(after[:, 2]) == set(before[:, 2])


@pytest.mark.parametrize("method", WITH_LEVELS)
def test_a_refit_keeps_the_numbers_through_its_repeated_edits(method, small_blocks):
    first = fit(table().drop(columns="id"), method)
    edited = first.merge(first.labels[[0, 6]].tolist()).split(int(first.labels[12]), k=2)
    today = table(seed=1).drop(columns="id")[::-1]
    for run in (first, edited):
        refit = fit(today, method, seed=3, previous=run)
        np.testing.assert_array_equal(levels(refit)[::-1], levels(run))
        np.testing.assert_array_equal(levels(refit.predict(today)), levels(refit))


@pytest.mark.parametrize("method", WITH_LEVELS)
def test_ids_alone_carry_the_numbers(method):
    first = fit(table(), method)
    renamed = table(seed=1).rename(columns=lambda name: name.replace("x", "y"))[::-1]
    far = table(seed=1).assign(x0=lambda frame: frame.x0 + 5000)[::-1]
    for today in (renamed, far):
        refit = fit(today, method, seed=3, previous=first)
        np.testing.assert_array_equal(levels(refit)[::-1], levels(first))


def test_a_number_is_not_used_again_even_after_a_run_without_levels():
    first = fit(table(), "overlap")
    is_kept = nested_blobs()[1][:, 0] < 2
    fewer = fit(table()[is_kept], "overlap", k=6, previous=first)
    np.testing.assert_array_equal(levels(fewer), levels(first)[is_kept])
    again = fit(table(), "overlap", previous=fewer)
    is_new = levels(again)[~is_kept].min(axis=0) > levels(first).max(axis=0)
    assert is_new.tolist() == [True, False, True]  # the clusters themselves have come back

    flat = fit(table(), "bee", previous=first)
    assert "cluster_fine" not in flat.outputs
    later = levels(fit(table(), "overlap", previous=flat))
    assert later[:, [0, 2]].min(axis=0).tolist() == [3, 18]
