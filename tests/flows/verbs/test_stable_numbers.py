import numpy as np
import pandas
import pytest

from swarmcluster import open_run
from swarmcluster.clustering.core import shuffle
from swarmcluster.clustering.core.rows import Rows
from swarmcluster.clustering.metrics.matching import count_pairs, match
from swarmcluster.flows.methods import METHODS
from swarmcluster.flows.previous import id_join
from swarmcluster.storage.store import arrays
from swarmcluster.storage.store.workspace import StoreWorkspace

CENTRES = 30 * np.eye(6)  # apart by distance and by angle


def population(sizes, seed):
    blob = np.repeat(np.arange(len(sizes)), sizes)
    return CENTRES[blob] + np.random.default_rng(seed).normal(size=(len(blob), 6)), blob


def numbers_of(run, blob):
    """The one number that the rows of each blob have."""
    labels = open_run(run).labels
    return {b: np.unique(labels[blob == b]).item() for b in np.unique(blob).tolist()}


@pytest.mark.parametrize("method", METHODS)
def test_more_rows_and_a_new_blob_keep_the_old_numbers(command, write_table, method):
    x, blob = population([300, 300, 300, 300], 0)
    write_table("old.csv", x)
    command(f"run old.csv -o old.zarr --method {method} -k 4 --exclude id --scale none")
    old = numbers_of("old.zarr", blob)

    x, blob = population([315, 315, 315, 315, 400], 1)
    write_table("new.csv", x[::-1])
    line = f"run new.csv -o new.zarr --method {method} -k 5 --exclude id --scale none --seed 3"
    assert "Appeared" in command(f"{line} --previous old.zarr").stdout
    assert numbers_of("new.zarr", blob[::-1]) == old | {4: 4}
    run = open_run("new.zarr")
    assert [run.changes[key] for key in ("appeared", "vanished", "drifted")] == [[4], [], []]
    if "member_of" in run.outputs:
        np.testing.assert_array_equal(run.outputs["member_of"][:][:, 0], run.labels)

    command("predict new.zarr old.csv -o again.zarr")
    assert numbers_of("again.zarr", np.repeat(np.arange(4), 300)) == old


def test_vanished_drifted_and_moved(command, write_table, small_blocks):
    bee = "--method bee --id id --scale none"
    x, blob = population([300, 300, 300, 300], 0)
    write_table("1.csv", x)
    command(f"run 1.csv -o 1.zarr {bee} -k 4")
    old = numbers_of("1.zarr", blob)

    x, blob = x[:900], blob[:900]
    x[blob == 2, 5] += 2
    x[:25] += CENTRES[1] - CENTRES[0]
    write_table("2.csv", x)
    command(f"run 2.csv -o 2.zarr {bee} -k 3 --previous 1.zarr")
    changes = open_run("2.zarr").changes
    assert (changes["appeared"], changes["vanished"]) == ([], [old[3]])
    (drifted,) = changes["drifted"]
    assert drifted.pop("columns") == ["x5"]
    assert drifted == {"cluster": old[2], "shift": pytest.approx(2 / np.sqrt(6), rel=0.1)}
    assert changes["ids"].pop("moves") == [{"from": old[0], "to": old[1], "count": 25}]
    assert changes["ids"] == {"shared": 900, "moved": 25, "added": 0, "dropped": 300}
    command("export 2.zarr who.csv")
    who = pandas.read_csv("who.csv").query("cluster != previous_cluster")
    assert who.id.tolist() == list(range(25))
    command("report 2.zarr")

    x, blob = population([300, 300, 300, 0, 300], 2)
    write_table("3.csv", x)
    command(f"run 3.csv -o 3.zarr {bee} -k 4 --previous 2.zarr")
    assert numbers_of("3.zarr", blob)[4] == 4  # the number that vanished is not given out again


@pytest.mark.parametrize("columns", ["x0,x1,x2,x3,x4,x5", "x0,x1,x2", "renamed"])
def test_numbers_survive_other_columns_and_scaling(command, write_table, columns):
    x, blob = population([200, 300, 400, 500], 0)
    write_table("data.csv", x)
    command("run data.csv -o 1.zarr --method bee --id id -k 4 --columns x0,x1,x2,x3")
    frame, chosen = pandas.read_csv("data.csv", dtype=str), f"--columns {columns}"
    if columns == "renamed":
        frame, chosen = frame.rename(columns=lambda name: name.replace("x", "y")), ""
    frame[::-1].to_csv("data.csv", index=False)
    line = f"run data.csv -o 2.zarr --method bee --id id -k 4 {chosen} --scale standard --seed 5"
    notices = command(f"{line} --previous 1.zarr").stderr
    assert numbers_of("2.zarr", blob[::-1]) == numbers_of("1.zarr", blob)
    assert ("IDs alone" in notices) == (columns == "renamed")


def test_centres_start_warm(command, write_table, monkeypatch):
    from swarmcluster import BeeKMeans

    x, blob = population([300, 300, 300], 0)
    write_table("data.csv", x + 1e6)
    command("run data.csv -o 1.zarr --method bee -k 3 --scale none")
    offered = []
    monkeypatch.setattr(BeeKMeans, "start_from", lambda _, centres: offered.append(centres))
    command("run data.csv -o 2.zarr --method bee -k 3 --scale none --previous 1.zarr")
    old, estimator = numbers_of("1.zarr", blob), open_run("1.zarr").estimator
    assert len(old) == 3
    np.testing.assert_allclose(offered[0], estimator.cluster_centers_, atol=0.1, rtol=0)


def test_the_larger_part_of_a_split_or_a_merge_keeps_the_number():
    old = np.repeat([0, 0, 1, 2], [30, 70, 20, 60])
    new = np.repeat([0, 1, 2, 2], [30, 70, 20, 60])
    assert match([count_pairs(old, new, (3, 3))], np.array([5, 6, 7]), 9, 3).tolist() == [9, 5, 7]


def test_the_join_in_buckets_equals_a_join_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(id_join, "IDS_A_TASK", 100)
    monkeypatch.setattr(shuffle, "_MOST_DIRECT", 3)
    rng, sides, frames = np.random.default_rng(0), [], []
    for name, n in {"old": 900, "new": 700}.items():
        ids, labels = rng.integers(1000, size=n).astype(str), rng.integers(-2, 4, n)
        columns = {
            "ids": np.array_split(ids.astype(object), 17),
            "labels": np.array_split(labels, 17),
        }
        sides.append(Rows.without_features(list(map(len, columns["ids"])), **columns))
        frames.append(pandas.DataFrame({"id": ids, name: labels}))
    target = arrays.create_array(f"{tmp_path}/was", (700,), "i4", 32)
    joined = id_join.join_by_id(*sides, (4, 4), target, StoreWorkspace(str(tmp_path)))
    old, new = frames
    both = new.merge(old.drop_duplicates("id"), how="left")
    np.testing.assert_array_equal(target[:], both.old.fillna(-2))
    expected = pandas.crosstab(both.old.clip(-1), both.new.clip(-1))
    np.testing.assert_array_equal(joined.pairs.toarray(), expected)
    assert joined.dropped == len(set(old.id) - set(new.id))
    assert joined.added == both.old.isna().sum()
