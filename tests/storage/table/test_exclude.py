"""No value of an excluded column reaches a run, or anything that is made from it."""

import json
from pathlib import Path

import anndata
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
    assert list(anndata.read_h5ad("out.h5ad").obs) == ["age", "cluster"]
