"""`--join`: more columns, by ID or by the name of a file."""

import os
import stat
from pathlib import Path

import pandas as pd
import pytest
from samples import blobs

import swarmcluster
from swarmcluster.storage.errors import InputError

X, GROUP = blobs(60, k=2)
ROWS = pd.DataFrame({"id": range(60), "x": X[:, 0], "y": X[:, 1]})
MORE = pd.DataFrame({"ID": range(60), "size": GROUP + 0.5, "secret": "hush", "x": "other"})
QUICK = {"method": "bee", "k": 2}


def test_by_id():
    ROWS.to_parquet("rows.parquet")
    more = pd.concat([MORE[5:], MORE[5:7], MORE[:1].assign(ID=99)])[::-1]
    more.to_csv("more.csv", sep=";", decimal=",", index=False)
    os.chmod("more.csv", 0o600)
    settings = {"join": "more.csv", "exclude": "secret", "output": "run.zarr", **QUICK}
    run = swarmcluster.cluster("rows.parquet", **settings)
    frame = run.to_pandas(columns="*")
    assert run.preparation["columns"] == ["x", "y"]
    assert frame["size"].fillna(-1).tolist() == [-1] * 5 + MORE["size"][5:].tolist()
    assert {"joined_x", "secret"} & set(frame) == {"joined_x"}
    assert sorted(run.profiles["size mean"]) == [0.5, 1.5]
    for said in ("2 repeated lines", "no line for 5 of 60 rows", "matches 1 line, such as '99'"):
        assert said in " ".join(run.notices)
    assert os.name != "posix" or stat.S_IMODE(os.stat("run.zarr").st_mode) == 0o700
    with pytest.raises(InputError, match="is an input of the run"):
        run.export("more.csv", overwrite=True)
    MORE.to_csv("more.csv", index=False)
    with pytest.raises(InputError, match="holds a run of other input"):
        swarmcluster.cluster("rows.parquet", **settings)


def test_a_prediction_joins_what_its_model_clustered():
    MORE.to_csv("more.csv", index=False)
    run = swarmcluster.cluster(ROWS, join="more.csv", columns="y,size", **QUICK)
    assert run.predict(ROWS[::2]).labels.tolist() == run.labels[::2].tolist()


def test_by_file_name():
    Path("cells").mkdir()
    for name, group in {"a": 0, "b": 1, "c": 1}.items():
        ROWS.loc[group == GROUP, ["x", "y"]].to_csv(f"cells/{name}.csv", index=False)
    Path("cells/sheet.csv").write_text("file,condition,patient\nD:\\lab\\A.csv,ref,1\nb,drug,2\n")
    run = swarmcluster.cluster("cells", join="cells/sheet.csv", truth="condition", **QUICK)
    assert run.metrics["ari"] == 1
    assert sorted(run.profiles["patient top"]) == ["1", "2"]
    assert "no line for 1 of 3 files, such as 'c.csv'" in run.notices[0]


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (MORE.assign(ID=MORE["ID"] // 2), "different lines for"),
        (MORE.assign(ID=MORE["ID"] + 100), "matches no row"),
        (MORE[["size"]], "needs a column of IDs"),
        (pd.concat([MORE] * 100), "the limit for --join"),
    ],
)
def test_refusals(more, message, monkeypatch):
    monkeypatch.setattr("swarmcluster.flows.sources.join.MOST_BYTES", 50_000)
    with pytest.raises(InputError, match=message):
        swarmcluster.cluster(ROWS, join=more, **QUICK)


@pytest.mark.parametrize("key", ["id", "per"])
def test_a_renamed_column_can_be_excluded(key):
    rows = pd.concat([ROWS, ROWS[:40]]) if key == "per" else ROWS
    rows = rows.assign(secret="open", amount=rows["x"])
    Path("more/secret=hush").mkdir(parents=True)
    MORE.to_csv("more/secret=hush/0.csv", index=False)
    settings = {key: "id", "exclude": "joined_secret", **QUICK}
    run = swarmcluster.cluster(rows, join="more", output="run.zarr", **settings)
    assert "secret" in run.table.schema.names
    # Without the input's column, the joined one would not be renamed.
    predicted = run.predict(rows.drop(columns="secret"), join=MORE)
    refit = swarmcluster.cluster(rows, previous=run, join=MORE, k=2)
    for one in (run, predicted, refit):
        assert "hush" not in one.to_pandas(columns="*").to_csv()
    assert not any(b"hush" in f.read_bytes() for f in Path("run.zarr").rglob("*") if f.is_file())


def test_joined_columns_keep_their_kinds():
    more = MORE[["ID"]].assign(
        load=[f"{50 + 20 * g + i % 5} kg" for i, g in enumerate(GROUP)],
        likes=["a;b", "b;a", "c", "c;a"] * 15,
        fit=["S", "M", "L"] * 20,
        metal=pd.Categorical(["tin", "gold", "iron"] * 20, ["tin", "iron", "gold"], ordered=True),
        lap=[f"0:{10 + i % 7}:{i:02}" for i in range(60)],
        at=[f"{23 - 12 * g}:{i:02}" for i, g in enumerate(GROUP)],
    )
    run = swarmcluster.cluster(ROWS, join=more, columns="x,y,load,likes,fit,metal", **QUICK)
    kinds = {"load": "quantity", "likes": "tags", "fit": "ordered", "metal": "ordered"}
    assert run.table.layout.kinds == kinds | {"lap": "duration", "at": "time"}
    assert {"lap mean", "at typical"} <= set(run.profiles)
