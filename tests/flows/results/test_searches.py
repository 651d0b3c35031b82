import io
import os
import stat
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from scipy.spatial.distance import cdist

import swarmcluster
from swarmcluster.storage.errors import InputError

QUICK = {"method": "bee", "k": 2}
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def read(result):
    return pd.read_csv(io.StringIO(result.stdout), dtype={"id": str, "query": str})


def dropped(frame, name="row"):
    return frame.loc[~frame["keep"], name].tolist()


@pytest.fixture
def x(small_blocks, write_table):
    """run.zarr has these rows. Row 3 is set aside, and the last 50 nearly copy rows 10 to 59."""
    rows = np.random.default_rng(0).normal(size=(700, 6))
    rows[-50:] = rows[10:60] + 1e-4
    rows[3] = np.nan
    write_table("data.csv", rows)
    swarmcluster.cluster("data.csv", output="run.zarr", id="id", scale="none", **QUICK)
    return rows


def test_the_command_lists_groups_and_tells_of_its_distance(x, command):
    result = command("duplicates run.zarr")
    found = read(result)
    assert list(found) == ["id", "group", "keep", "distance"]
    assert found["id"].tolist() == [f"{i:04}" for i in [*range(10, 60), *range(650, 700)]]
    assert found["group"].tolist() == 2 * [*range(50)]
    assert found["keep"].tolist() == 50 * [True] + 50 * [False]
    np.testing.assert_allclose(found["distance"][50:], 1e-4 * np.sqrt(6), rtol=0.01)
    for words in ("50 of 700 rows", "Took rows within", "least alike", "1 row without"):
        assert words in result.stderr
    assert list(read(command("duplicates run.zarr --within 0 --columns x1"))) == [*found, "x1"]


def test_new_rows_are_checked_against_the_run(x, command, write_table):
    write_table("new.csv", np.vstack([x[0] + 5, x[600], x[3], x[5] + 0.001]))
    found = read(command("duplicates run.zarr new.csv --within 0.01"))
    assert found[["query", "id"]].to_numpy().tolist() == [["0001", "0600"], ["0003", "0005"]]
    assert "input" in command("duplicates run.zarr new.csv -o new.csv --overwrite", 2).stderr


def test_neighbours_are_the_same_by_one_pass_and_by_the_index(x, command):
    run = swarmcluster.open_run("run.zarr")
    distances = np.nan_to_num(cdist(x[[600, 1]], x), nan=np.inf)
    expected = np.argsort(distances, axis=1)[:, 1:5]
    by_pass = read(command("similar run.zarr --ids 0600,0001 -n 4"))
    for found in (by_pass, run.similar(ids=["0600", "0001"], n=4)):
        assert list(found) == ["query", "id", "distance"]
        assert found["query"].tolist() == 4 * ["0600"] + 4 * ["0001"]
        np.testing.assert_allclose(found["distance"], np.sort(distances)[:, 1:5].ravel(), rtol=1e-4)
        assert found["id"].astype(int).tolist() == expected.ravel().tolist()
    frame = pd.DataFrame(x[600:601]).add_prefix("x")
    for rows in (x[600], frame, frame.iloc[0]):
        assert run.similar(rows, n=1, columns=["x0"])["id"].tolist() == ["0600"]
    assert len(read(command("similar run.zarr data.csv -n 50"))) == 699 * 50


def test_bad_requests_get_one_message(x, command):
    Path("mine.csv").write_text("a\n1\n")
    for line, words in {
        "duplicates run.zarr --within -1": "0 or more",
        "duplicates run.zarr --within nan": "0 or more",
        "duplicates run.zarr --memory-limit 50MB": "cannot fit",
        "duplicates run.zarr --id id": "for reading new rows",
        "duplicates run.zarr -o mine.csv": "--overwrite",
        "duplicates run.zarr -o data.csv --overwrite": "an input",
        "duplicates run.zarr -o out.txt": ".csv or .parquet",
        "similar run.zarr": "in one way",
        "similar run.zarr --ids 1": "no row '1'",
        "similar run.zarr --ids 0003": "set aside",
        "similar run.zarr --ids 0001 -n 699": "only 698",
        "similar run.zarr --ids 0001 -n 0": "from 1 up",
        "similar run.zarr --text hello": "did not cluster documents",
        "similar run.zarr mine.csv": "x0",
    }.items():
        result = command(line, 2)
        assert words in result.stderr, line
        assert not result.stdout
    with pytest.raises(InputError, match="Did you mean workers"):
        swarmcluster.open_run("run.zarr").duplicates(worker=2)


def test_files_are_private_and_workers_give_the_same(x, command, on_workers, monkeypatch, disk):
    os.chmod("data.csv", 0o600)
    os.mkdir("tmp")
    monkeypatch.setattr(tempfile, "tempdir", os.path.abspath("tmp"))
    before = disk()
    here = command("duplicates run.zarr").stdout, command("similar run.zarr --ids 0001").stdout
    with on_workers():
        assert command("duplicates run.zarr").stdout == here[0]
        assert command("similar run.zarr --ids 0001").stdout == here[1]
    assert disk() == before
    for _ in range(2):
        command("duplicates run.zarr -o found.parquet")
    assert stat.S_IMODE(os.stat("found.parquet").st_mode) == 0o600


def test_rows_that_differ_in_what_was_not_clustered_are_kept_by_default():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 4)), columns=[*"abcd"])
    frame["note"] = "same"
    frame.iloc[[1, 2, 4, 5]] = frame.iloc[[0, 0, 3, 3]].to_numpy()
    frame.loc[2, "note"] = "other"
    frame.loc[[4, 5], "a"] = 1e9, 1e12  # which are pulled in to the same place
    run = swarmcluster.cluster(frame, columns=[*"abcd"], components=1, **QUICK)
    assert dropped(run.duplicates()) == [1]
    assert dropped(run.duplicates(1e-3)) == [1, 2]


def test_documents_are_duplicates_only_if_their_wording_is():
    rng = np.random.default_rng(0)
    words = ["card", "bank", "payment", "refund", "order", "delivery", "account", "transfer"]
    long = [" ".join(f"{word}{'xyz'[i % 3]}" for i, word in enumerate(rng.choice(words, 99)))]
    texts = ["My order 17 arrived", "My order 18 arrived", "my  ORDER 17 arrived!", ""]
    texts += ["The card is working", "The card is not working", *long, f"{long[0]} thanks"]
    texts += [" ".join(rng.choice(words, 12)) for _ in range(40)]
    run = swarmcluster.cluster(pd.DataFrame({"text": texts}), text="text", **QUICK)
    assert dropped(run.duplicates(0.05)) == [2, 7]
    assert run.duplicates(0.05, rows=texts[1:2])["row"].tolist() == [1]
    assert set(run.similar("is my card working?", n=2)["row"]) == {4, 5}
    with pytest.raises(InputError, match="no known word"):
        run.similar("zebra")
    with pytest.raises(InputError, match="similarity"):
        run.duplicates(1.5)


def test_sparse_rows_are_compared_in_all_columns():
    x = scipy.sparse.random_array((200, 2000), density=0.01, format="csr", rng=0)
    run = swarmcluster.cluster(scipy.sparse.vstack([x, x[[7]]]), components=1, **QUICK)
    assert run.duplicates(0.5)["row"].tolist() == [7, 200]


def test_places_are_degrees_apart_also_in_a_prediction():
    places = np.random.default_rng(0).uniform(-60, 60, (100, 2))
    places[:2] = (0.5, 179.999), (0.5, -179.999)
    frame = pd.DataFrame(places, columns=["latitude", "longitude"])
    run = swarmcluster.cluster(frame, metric="haversine", **QUICK).predict(frame)
    assert run.duplicates(0.01)["distance"].tolist() == pytest.approx([0, 0.002], rel=0.02)
    assert run.similar(frame[:1], n=2)["row"].tolist() == [0, 1]
