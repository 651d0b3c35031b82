"""`swarmcluster.cluster`: data in memory gets what its file would."""

import gc
import tempfile
from pathlib import Path

import dask.array
import dask.dataframe
import numpy as np
import pandas as pd
import polars
import pyarrow as pa
import pytest
import scipy.sparse
from input_forms import customers
from samples import blobs, same_partition

import swarmcluster
from swarmcluster.storage.errors import InputError


@pytest.fixture
def frame():
    frame = customers()
    return frame.assign(plan=np.where(frame.age > 50, "old", "young"))


@pytest.mark.parametrize(
    "form",
    [
        pd.DataFrame.copy,
        pd.DataFrame.convert_dtypes,
        lambda frame: frame.astype({"plan": "category", "income": "Sparse[float]"}),
        lambda frame: frame.set_index("customer_id"),
        lambda frame: frame.assign(
            name=[1, "two", None, "three"] * 75, plan=frame.plan.astype(object)
        ),
        pa.Table.from_pandas,
        polars.from_pandas,
        lambda frame: polars.from_pandas(frame).lazy(),
        lambda frame: dask.dataframe.from_pandas(frame, npartitions=12),
    ],
)
def test_every_kind_of_frame_gives_the_files_result(form, frame):
    frame.to_parquet("in.parquet")
    run, expected = swarmcluster.cluster(form(frame)), swarmcluster.cluster("in.parquet")
    np.testing.assert_array_equal(run.labels, expected.labels)
    np.testing.assert_array_equal(run.ids, frame.customer_id)
    assert "source" not in run.to_pandas()


@pytest.mark.parametrize(
    "form",
    [np.asarray, np.ndarray.tolist, pd.DataFrame, scipy.sparse.coo_array, dask.array.from_array],
)
def test_every_kind_of_array(form):
    x, truth = blobs(400, 3)
    run = swarmcluster.cluster(form(x))
    assert same_partition(run.labels, truth)
    np.testing.assert_array_equal(run.predict(form(x[:9])).labels, run.labels[:9])


@pytest.mark.parametrize(
    "index",
    [
        pd.Index(np.arange(300)[::-1] // 2),
        pd.date_range("2024", periods=300, name="day"),
        pd.MultiIndex.from_product([["a", "b"], range(150)], names=["shop", "till"]),
    ],
)
def test_results_keep_the_frames_index(index, frame):
    given = frame.set_axis(index)
    kept = given.copy()
    run = swarmcluster.cluster(given)
    pd.testing.assert_frame_equal(given, kept)
    pd.testing.assert_index_equal(run.rename({0: "a"}).to_pandas().index, index)
    new = given[given.columns[::-1]].rename(columns=str.upper)[5:20]
    pd.testing.assert_series_equal(
        run.predict(new).to_pandas().cluster, run.to_pandas().cluster[5:20]
    )


def test_nothing_is_left_behind_unless_saved(frame, tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    run = swarmcluster.cluster(frame).rename({0: "Core"})
    assert "Core" in run._repr_html_()
    saved, dataset = run.save("a.zarr"), run.to_xarray()
    with pytest.raises(InputError, match="no column 'nothing'"):
        swarmcluster.cluster(frame, id="nothing")
    with pytest.raises(InputError, match="overwrite=True"):
        run.rename({1: "Other"}).save("a.zarr")
    del run
    gc.collect()
    assert sorted(path.name for path in Path().rglob("*") if len(path.parts) == 1) == [
        "a.zarr",
        "scratch",
    ]
    assert not list(scratch.iterdir())
    assert swarmcluster.open_run("a.zarr").names == {0: "Core"}
    np.testing.assert_array_equal(dataset.labels, saved.labels)


@pytest.mark.parametrize("data", [{"a": 1}, None, [[1, 2], [3]], np.array(["a", "b"])])
def test_what_is_no_data(data):
    with pytest.raises(InputError, match="Cannot cluster this"):
        swarmcluster.cluster(data)


def test_an_estimator_checks_a_dask_frames_columns():
    frame = pd.DataFrame(blobs(200, 3)[0], columns=list("abc"))
    lazy = dask.dataframe.from_pandas(frame, npartitions=2)
    for given in (frame, lazy):
        estimator = swarmcluster.BeeKMeans(n_clusters=4).fit(given)
        np.testing.assert_array_equal(estimator.predict(lazy), estimator.labels_)
        with pytest.raises(ValueError, match="same order"):
            estimator.predict(lazy[["c", "b", "a"]])
    run = swarmcluster.cluster(frame, method="bee", k=4)
    np.testing.assert_array_equal(run.predict(lazy[["c", "b", "a"]]).labels, run.labels)


def test_to_pandas_drops_no_column_for_its_name(frame):
    quick = {"method": "bee", "k": 2}
    own = frame.assign(source="web", cluster="mine")
    run = swarmcluster.cluster(dask.dataframe.from_pandas(own, npartitions=2), **quick)
    found = run.to_pandas(["source", "cluster"])
    assert (set(found.source), set(found.cluster_input)) == ({"web"}, {"mine"})
    run = swarmcluster.cluster(frame.rename_axis("cluster"), **quick)
    np.testing.assert_array_equal(run.to_pandas()["cluster"], run.labels)


def test_a_table_of_only_categories_can_be_edited_and_recut():
    answers = pd.DataFrame({"a": [*"xyz"] * 30, "b": [*"uv"] * 45})
    run = swarmcluster.cluster(answers, k=3).rename({0: "A"}).split(0, k=2)
    assert run.recut(2).metrics["n_clusters"] == 2
