"""No value of an excluded column reaches a run, or anything that is made from it."""

import json
from pathlib import Path

import anndata
import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from input_forms import customers

from swarmcluster import cluster
from swarmcluster.flows.export import export
from swarmcluster.flows.frames import as_files
from swarmcluster.storage.errors import InputError
from swarmcluster.storage.readers.annotated import using_anndata

PEOPLE = customers().assign(ssn=[f"SECRET-{i % 4}" for i in range(300)])
QUICK = {"method": "fuzzy", "k": 3}


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def leaks(*places):
    paths = [path for place in map(Path, places) for path in [place, *place.rglob("*")]]
    held = [path for path in paths if path.is_file()]
    assert held
    return [path for path in held if b"SECRET" in path.read_bytes()]


def test_a_frames_temporary_file_holds_no_excluded_value(tmp_path):
    for data in (PEOPLE, pa.table(PEOPLE)):
        as_files(data, str(tmp_path), exclude="SSN")
        assert not leaks(tmp_path)


def test_a_run_and_its_prediction_hold_no_excluded_value():
    run = cluster(PEOPLE, exclude="ssn", output="run", **QUICK)
    predicted = run.predict(PEOPLE.rename(columns={"ssn": "SSN"}), output="predicted")
    export(predicted, "all.csv", columns=["*"])
    assert not leaks("run", "predicted", "all.csv")
    assert run.preparation["left_out"]["ssn"] == "excluded"
    with pytest.raises(InputError, match="'ssn' was in --exclude"):
        run.to_pandas(["ssn"])
    assert len(run.predict(PEOPLE, truth="ssn").table.classes) == 4


def test_inner_columns_partitions_and_later_files(read, small_batches):
    for number, address in enumerate([None, {"street": "SECRET"}]):
        Path(f"in/ssn=SECRET{number}").mkdir(parents=True)
        rows = [json.dumps({"x": i / 7, "Address": address}) for i in range(200)]
        Path(f"in/ssn=SECRET{number}/a.jsonl").write_text("\n".join(rows))
    pd.DataFrame({"x": [0.5], "address": [{"street": "SECRET"}]}).to_parquet("in/z.parquet")
    table = read("in", exclude="address,ssn")
    assert (table.n_rows, table.schema.names) == (401, ["x"])
    assert not leaks(table.url)


@pytest.mark.parametrize("flag", ["id", "truth", "text", "weight", "describe"])
def test_an_excluded_column_has_no_other_role(flag, read):
    with pytest.raises(InputError, match=f"named by --exclude, so it cannot be in --{flag}"):
        read(PEOPLE, exclude="ssn", **{flag: "SSN"})


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["cells.h5ad", "cells.zarr"])
def test_the_copy_of_an_anndata_lacks_it(name):
    with using_anndata():
        obs = PEOPLE[["ssn", "age"]].astype({"ssn": object}).rename(index=str)
        obs.index = obs.index.astype(object)
        data = anndata.AnnData(np.random.default_rng(0).normal(size=(300, 3)), obs)
        (data.write_h5ad if name.endswith("h5ad") else data.write_zarr)(name)
    export(cluster(name, exclude="ssn", output="run", **QUICK), "out.h5ad")
    assert not leaks("run", "out.h5ad")
    assert list(anndata.read_h5ad("out.h5ad").obs) == ["age", "cluster", "outlier_score"]


@pytest.mark.parametrize(
    "heading",
    ["HealthStatus", "health.status", " HEALTH-STATUS", "health_status.1", "health_status"],
)
def test_every_spelling_and_repeat_is_excluded(heading, read, tmp_path):
    frame = PEOPLE[["age", "ssn", "ssn"]].set_axis(["age", "health_status", heading], axis=1)
    assert read(frame, exclude="health_status").schema.names == ["age"]
    as_files(frame, str(tmp_path), exclude="health_status")
    assert not leaks("frame.parquet")


def test_a_column_that_is_only_alike_can_stay(read):
    frame = pd.DataFrame(
        np.random.default_rng(0).normal(size=(50, 5)), None, [*"Ttx", "x_4", "q11"]
    )
    assert read(frame, exclude="T,x").schema.names == ["x_4", "q11"]
    assert read(frame.assign(q1_1=1), exclude="T,q1_1", columns="t,q11").layout.width == 2


def test_an_excluded_index(read):
    frame = PEOPLE.set_index("ssn", drop=False)
    frame.to_parquet("in.parquet")
    assert not leaks(read("in.parquet", exclude="ssn").url)
    run = cluster(frame.drop(columns="ssn"), exclude="ssn", **QUICK)
    assert "SECRET" not in run.to_pandas(["*"]).to_csv()


def test_refits_go_on_excluding_until_the_column_is_asked_for():
    first = cluster(PEOPLE, exclude="ssn", **QUICK)
    without = cluster(PEOPLE.drop(columns="ssn"), previous=first)
    cluster(PEOPLE.rename(columns={"ssn": "SSN"}), previous=without, output="run")
    assert not leaks("run")
    assert "ssn" in cluster(PEOPLE, previous=first, describe="ssn").table.schema.names


def test_an_excluded_partition_key_is_in_no_path():
    PEOPLE.to_parquet("in", partition_cols=["ssn"])
    run = cluster(sorted(Path("in").glob("*/*")), exclude="ssn", output="run", **QUICK)
    run.export("profiles.csv", profiles=True)
    run.report("report.html")
    assert len(set(run.table.sources)) == 4
    assert not leaks("run", "profiles.csv", "report.html")


@pytest.mark.filterwarnings("ignore")
def test_an_anndata_export_has_it_nowhere_and_keeps_what_is_added():
    secrets = PEOPLE.ssn.to_numpy(object)
    with using_anndata():
        obs = pd.DataFrame({"id/ssn": secrets, "id/site": 1}, np.arange(300).astype(str))
        data = anndata.AnnData(np.random.default_rng(0).normal(size=(300, 3)), obs)
        data.obsm["more"] = obs.rename(columns={"id/ssn": "IdSsn"})
        data.uns["ranks"] = {"params": {"groupby": "id/ssn"}, "groups": secrets[:4]}
        data.write_h5ad("cells.h5ad")
        run = cluster("cells.h5ad", exclude="id/ssn", **QUICK)
        for _ in range(2):
            run.export("out.h5ad")
        assert not leaks("out.h5ad")
        assert list(anndata.read_h5ad("out.h5ad").obs) == ["id/site", "cluster", "outlier_score"]
    with h5py.File("out.h5ad", "r+") as root:
        root["obs/mine"] = np.ones(300)
    with pytest.raises(InputError, match="not an earlier export"):
        run.export("out.h5ad")
