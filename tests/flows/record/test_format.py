"""A run stores what is declared, and nothing that a later default could change."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from declared import departures, departures_of_run
from documents import documents
from samples import blobs

from swarmcluster import FuzzyCMeans, open_run
from swarmcluster.flows.methods import METHODS, estimator_class
from swarmcluster.flows.record.declared import Numbering
from swarmcluster.flows.record.outputs import OUTPUTS
from swarmcluster.storage.store.arrays import read_attributes
from swarmcluster.storage.table.stored import TableRecord


def test_the_check_sees_what_is_missing_extra_or_of_another_type():
    numbering = {"numbers": [0], "next_number": 1, "names": {}, "notices": [3], "reach": 1.0}
    numbering |= {"levels": None, "next_level_numbers": {}}
    assert len(departures(numbering, Numbering, "numbering")) == 4


@pytest.mark.parametrize("method", METHODS)
def test_every_kind_of_run_is_as_declared(method, command, write_table):
    x, labels = blobs(1200, 8)
    write_table("data.csv", x, kind=labels, plan=np.array(["a", "b"])[labels % 2])
    fit = f"run data.csv --id id --truth kind --method {method}"
    command(f"{fit} -o fit.zarr --columns x0,x1,plan --impute --components 2")
    command(f"{fit} -o next.zarr -k 4 --previous fit.zarr")
    command("predict next.zarr data.csv -o new.zarr")
    if estimator_class(method).can_recut:
        command("recut next.zarr -k 2 -o two.zarr")
        assert open_run("two.zarr").estimator.n_clusters == 2
    assert [one for url in Path().glob("*.zarr") for one in departures_of_run(url.resolve())] == []


def test_topics_and_microclusters_are_as_declared(command, write_table, tmp_path):
    pd.DataFrame({"text": documents(300)[0]}).to_csv("text.csv")
    command("run text.csv -o text.zarr --text text --method overlap -k 3")
    write_table("data.csv", blobs(3000, 8)[0])
    command("run data.csv -o micro.zarr --set max_nodes=1000")
    assert open_run("text.zarr").topics["tree"]
    assert departures_of_run(tmp_path / "text.zarr") == []
    assert departures_of_run(tmp_path / "micro.zarr") == []


def test_the_record_of_a_table_is_as_declared(command, truth):
    command("run data.csv -o run.zarr --method bee -k 4")
    assert departures(read_attributes(open_run("run.zarr").table.url), TableRecord, "table") == []


def test_a_changed_default_leaves_a_stored_model_as_it_was(command, truth, monkeypatch):
    command("run data.csv -o run.zarr --method fuzzy -k 4")
    monkeypatch.setitem(FuzzyCMeans.__init__.__kwdefaults__, "max_memberships", 1)
    command("predict run.zarr data.csv -o new.zarr")
    assert open_run("new.zarr").outputs["membership"].shape == (1200, 4)


@pytest.mark.parametrize("method", METHODS)
def test_a_method_gives_its_outputs_as_the_table_declares_them(method):
    x = blobs(300)[0]
    x[7] = 0  # which cosine sets aside
    estimator = estimator_class(method)(n_clusters=3, metric="cosine").fit(x)
    for name, values in estimator.predict_outputs(x).items():
        assert values.dtype == OUTPUTS[name].dtype
        assert (values[7] == OUTPUTS[name].fill).all()
