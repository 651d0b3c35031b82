"""Names, merges and splits: they hold in predictions, exports and the next day's refit."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from samples import blobs, same_partition
from sklearn.datasets import make_moons

import swarmcluster
from swarmcluster.clustering.core.estimator import Clusterer
from swarmcluster.flows.edits.request import Request
from swarmcluster.flows.methods import METHODS
from swarmcluster.storage.errors import InputError


def table(n=1200, seed=0):
    """Four groups, which are apart by angle too. Each has two halves that lie far closer."""
    rng, truth = np.random.default_rng(seed), np.arange(n) % 4
    half = np.arange(n) // 4 % 3 == 0
    x = np.c_[40 * np.eye(4)[truth], 8 * half] + rng.normal(size=(n, 5))
    return pd.DataFrame(x).add_prefix("x").assign(id=[f"c{i}" for i in range(n)]), truth, half


@pytest.mark.parametrize("method", METHODS)
def test_edits_hold_for_every_method(method, small_blocks):
    frame, truth, half = table()
    first = swarmcluster.cluster(frame, method=method, k=4)
    a, b, c, d = first.labels[:4].tolist()
    edited = first.merge([a, b]).split(c, k=2).rename({c: "Core", min(a, b): "Both", 4: "Half"})
    expected = np.array([min(a, b), min(a, b), c, d])[truth]
    expected[(truth == 2) & half] = 4
    np.testing.assert_array_equal(edited.labels, expected)
    assert same_partition(first.labels, truth)
    assert edited.stability.keys() == {d}

    today = table(seed=1)[0]
    refit = swarmcluster.cluster(today, k=4, previous=edited)
    for run in (edited.predict(today), refit, refit.predict(frame)):
        found = run.to_pandas()
        np.testing.assert_array_equal(found.cluster, expected)
        assert found.cluster_name[:3].tolist() == ["Both", "Both", "Half"]
        if "cluster_1" in found:
            np.testing.assert_array_equal(found.cluster_1, expected)
            assert not (found.cluster_1 == found.cluster_2).any()
            assert set(found.cluster_2.dropna()) <= set(expected)
    assert refit.changes["ids"]["moved"] == 0
    assert refit.changes["appeared"] == refit.changes["vanished"] == []


def test_shares_in_merged_clusters_add_up():
    first = swarmcluster.cluster(blobs(400, apart=3)[0], method="fuzzy", k=4)
    before, after = (
        (run.outputs["membership"][:] * np.isin(run.outputs["member_of"][:], [1, 3])).sum(axis=1)
        for run in (first, first.merge([1, 3]))
    )
    np.testing.assert_allclose(after, before, atol=1e-6)


def test_a_split_finds_shapes_and_edits_of_edits_stand_alone():
    moons, sides = make_moons(600, noise=0.05, random_state=0)
    x, truth = np.r_[moons, moons + 50], np.r_[sides, sides + 2]
    run = swarmcluster.cluster(x, method="bee", k=2).split(0).split(1)
    assert same_partition(run.labels, truth)
    np.testing.assert_array_equal(run.rename({0: "a"}).predict(x).labels, run.labels)


def test_only_a_split_fits_and_only_its_own_rows(monkeypatch):
    first, fitted = swarmcluster.cluster(table()[0], k=4), []
    fit_rows = Clusterer.fit_rows

    def counted(self, rows, *more):
        fitted.append(len(rows))
        fit_rows(self, rows, *more)

    monkeypatch.setattr(Clusterer, "fit_rows", counted)
    merged = first.merge([0, 1]).rename({0: "Both"})
    assert fitted == []
    merged.split(2, k=2)
    assert set(fitted) == {300}


def test_a_refit_says_what_it_cannot_repeat():
    frame, truth, _ = table()
    first = swarmcluster.cluster(frame, method="bee", k=4)
    a, b, c, _ = first.labels[:4].tolist()
    edited = first.merge([a, b]).split(c, k=2).rename({c: "Core", min(a, b): "Both"})
    gone = (truth == 2) | (first.labels == min(a, b))
    refit = swarmcluster.cluster(frame[~gone], k=2, previous=edited)
    said = " ".join(refit.notices)
    assert f"no cluster continues {min(a, b)}" in said
    assert f"split of cluster {c} could not" in said
    assert "'Core'" in said
    assert refit.names == {min(a, b): "Both"}


def test_the_command_and_names_as_text(command, truth, disk):
    command("run data.csv -o a.zarr")
    before = disk()
    line = "edit a.zarr -o b.zarr --merge 0,1 --split 2=3 --name '5==1+1' --name '0=<b>a=b</b>'"
    assert "<b>a=b</b>" in command(line).stdout
    assert before.items() <= disk().items()
    assert "already holds" in command(line).stderr
    command("export b.zarr out.csv")
    command("export b.zarr profiles.csv --profiles")
    command("report b.zarr")
    for name in ("out.csv", "profiles.csv"):
        assert set(pd.read_csv(name).cluster_name.dropna()) == {"'=1+1", "<b>a=b</b>"}
    assert "<b>a=b</b>" not in Path("b.html").read_text()
    assert "leaves out the run's names" in command("recut b.zarr -k 2 -o c.zarr").stderr


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        ("--merge 0,9", "no cluster 9"),
        ("--merge 1,1", "two or more"),
        ("--merge 0,1 --name 1=x", "no cluster 1"),
        ("--split 0 --name 99=x", "no cluster 99"),
        ("--split 0=1", "2 to"),
        ("--split 0=900", "Cluster 0 cannot be split"),
        ("--split one", "whole numbers"),
        ("--name 0=Core --name 1=core", "both be named"),
        ("--name 0=a --name 0=b", "two names"),
        ("--name Core", "N=TEXT"),
        ("", "nothing to edit"),
        ("--name 0=a -o a.zarr --overwrite", "never changes"),
    ],
)
def test_a_bad_edit_changes_nothing(edit, cause, command, truth, disk):
    command("run data.csv -o a.zarr --method bee -k 4")
    before = disk()
    assert cause in command(f"edit a.zarr -o b.zarr {edit}", code=2).stderr
    assert disk() == before


def test_an_edit_is_read_alike_in_each_of_its_forms():
    expected = Request([[0, 1]], [(10, None)], {2: "a=b"})
    assert Request.of("0,1", "10", "2=a=b") == expected
    assert Request.of([(1, 0)], 10, {2: "a=b"}) == expected
    assert Request.of(["0,1"], [(10, None)], [(2, "a=b")]) == expected
    for wrong in ({"merges": (0, 1)}, {"splits": [(1, 2, 3)]}, {"names": [3]}):
        with pytest.raises(InputError):
            Request.of(**wrong)
