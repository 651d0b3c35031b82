"""A prediction holds its own rows and results, and refers to its model."""

import gc
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from samples import blobs

from swarmcluster import cluster, open_run
from swarmcluster.flows.methods import METHODS
from swarmcluster.storage import files
from swarmcluster.storage.errors import InputError


def held(run):
    return {path.name for path in Path(run.url).glob("g-*/*")}


@pytest.mark.parametrize("method", METHODS)
def test_it_holds_nothing_of_the_model_and_outlasts_it(method, command):
    x = blobs(400, 3)[0]
    model = cluster(x, method=method, k=3, output="model.zarr")
    new = model.predict(x[:5], output="new.zarr")
    np.testing.assert_array_equal(new.labels, model.labels[:5])
    assert not held(new) & {"model", "transform", "edits", "pieces", "checkpoints"}
    assert files.size(new.url) < 20_000

    estimator = new.estimator
    assert len(estimator.predict(x)) == 400
    for name in ("predict", "predict_outputs", "score", "transform", "predict_proba"):
        for other in (x[:, :2], np.c_[x, x]) if hasattr(estimator, name) else ():
            with pytest.raises(ValueError, match="expecting 3 features"):
                getattr(estimator, name)(other)

    shutil.rmtree("model.zarr")
    assert command("export new.zarr -").stdout.count("\n") == 6
    with pytest.raises(InputError, match=r"no longer at .*model\.zarr"):
        open_run("new.zarr").estimator  # noqa: B018


def test_what_needs_a_model_that_was_replaced_says_so(command, truth):
    command("run data.csv -o fit.zarr -k 2 --method ant --id id")
    command("edit fit.zarr -o model.zarr --split 0 --name 1=Mine")
    command("predict model.zarr data.csv -o new.zarr")
    expected = open_run("model.zarr").to_pandas().cluster
    assert "pieces" not in held(open_run("new.zarr"))
    command("recut new.zarr -k 3 -o three.zarr")
    command("run data.csv -o next.zarr --id id --previous new.zarr")
    assert "cannot replace" in command("predict new.zarr data.csv -o model.zarr", 2).stderr
    with pytest.raises(InputError, match="model"):
        open_run("new.zarr").save("model.zarr", overwrite=True)

    command("run data.csv -o model.zarr -k 4 --method bee --overwrite")
    command("export new.zarr profiles.csv --profiles")
    command("report new.zarr")
    assert "Mine" in Path("new.html").read_text()
    pd.testing.assert_series_equal(open_run("new.zarr").to_pandas().cluster, expected)
    for line in (
        "predict new.zarr data.csv",
        "recut new.zarr -k 2",
        "run data.csv --previous new.zarr",
    ):
        assert "needs its model" in command(f"{line} -o other.zarr", code=2).stderr
    assert not Path("other.zarr").exists()


def test_the_model_is_found_after_a_move_and_kept_if_temporary():
    x = blobs(200, 3)[0]
    cluster(x, method="bee", k=2, output="a/model").predict(x, output="a/new")
    Path("a").rename("b")
    assert open_run("b/new").estimator.n_clusters_ == 2
    new = cluster(x, method="bee", k=2).predict(x)
    gc.collect()
    assert new.estimator.n_clusters_ == 2


def test_a_copy_for_a_clusters_workers_is_deleted(on_workers):
    x = blobs(400, 3)[0]
    model = cluster(x, method="ant", k=2).split(0)
    model = model.save("memory://only-here/model")
    with on_workers():
        new = model.predict(x)
    np.testing.assert_array_equal(new.labels, model.labels)
    assert not held(new) & {"model", "transform", "edits", "pieces", "checkpoints"}
