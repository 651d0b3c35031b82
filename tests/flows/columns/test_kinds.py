"""The setting `kinds` overrules what a column is taken for, and leaves the others to us."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from samples import same_partition

from swarmcluster import cluster, open_run
from swarmcluster.storage.errors import InputError

QUICK = {"method": "bee", "k": 3}


@pytest.fixture
def shops():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "store": np.array([101, 102, 9000])[np.arange(300) % 3],
            "zip": rng.integers(10_000, 99_999, 300),
            "rating": rng.integers(1, 4, 300),
            "coin": rng.integers(0, 2, 300),
            "sales": rng.normal(size=300),
            "visits": rng.normal(size=300),
        }
    )


def test_numbers_become_a_category(shops):
    frame = shops[["store", "sales", "visits"]]
    frame = frame.assign(sales=frame["sales"] / 99, visits=frame["visits"] / 99)
    run = cluster(frame, kinds={"STORE": "category"}, scale="none", **QUICK)
    assert "encoded store as 0 and 1" in run.preparation["steps"]
    assert same_partition(run.labels, shops["store"])
    as_text = frame.assign(store=frame["store"].astype(str))
    np.testing.assert_array_equal(run.predict(as_text).labels, run.labels)


def test_only_the_named_columns_escape_the_inference(shops):
    assert {"zip", "rating", "coin"} <= cluster(shops, **QUICK).preparation["left_out"].keys()
    run = cluster(shops, kinds={"zip": "number", "rating": "number"}, **QUICK)
    assert run.preparation["columns"] == ["zip", "rating", "sales", "visits"]
    assert run.transform["weights"] == {}


def test_a_named_category_may_have_many_values_or_many_gaps(shops):
    frame = shops.assign(
        city=[f"city {i % 120}" for i in range(300)], bonus=shops["sales"].where(shops.index < 30)
    )
    run = cluster(frame, kinds={"city": "category", "bonus": "number"}, **QUICK)
    assert {"city", "bonus"} <= set(run.preparation["columns"])


def test_degrees_that_are_given_as_numbers_are_no_place(shops):
    frame = shops[["sales", "visits"]].set_axis(["lat", "lon"], axis=1)
    assert cluster(frame, **QUICK).transform["metric"] == "haversine"
    assert cluster(frame, kinds={"lat": "number"}, **QUICK).transform["metric"] == "euclidean"


def test_a_named_number_stays_beside_an_embedding(shops):
    frame = shops.assign(v=list(np.random.default_rng(0).normal(size=(300, 16))))
    run = cluster(frame, kinds={"sales": "number", "v": "vector"}, **QUICK)
    assert run.preparation["columns"] == ["sales", "v"]


def test_flags_add_to_a_job_file_and_a_refit_sees_the_change(shops, command):
    shops.to_csv("shops.csv", index=False)
    Path("job.toml").write_text('inputs = "shops.csv"\nk = 3\nkinds = { store = "category" }')
    command("run --job job.toml -o a.zarr --kind zip=Number")
    assert open_run("a.zarr").job.kinds == {"store": "category", "zip": "number"}
    command("run --job job.toml -o b.zarr --previous a.zarr")
    assert "zip" in open_run("b.zarr").preparation["left_out"]
    assert "COL=KIND" in command("run shops.csv -o c.zarr --kind store", 2).stderr


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"kinds": {"stor": "number"}}, "Did you mean 'store'"),
        ({"kinds": {"store": "colour"}}, "can be number, vector, category, .*tags, not 'colour'"),
        ({"kinds": {"store": "vector"}}, "no lists of numbers"),
        ({"kinds": {"v": "number"}}, "are lists of numbers"),
        ({"kinds": {"note": "number"}}, "column 'note'"),
        ({"kinds": {"store": "number"}, "id": "store"}, "named by --id"),
        ({"kinds": {"store": "number"}, "exclude": ["store"]}, "named by --exclude"),
        ({"kinds": {"store": "number"}, "describe": ["store"]}, "only described"),
        ({"kinds": {"store": "number"}, "columns": ["sales"]}, "not in --columns"),
        ({"kinds": {"store": "number"}, "text": "note"}, "beside the text"),
    ],
)
def test_what_cannot_be_is_refused(settings, message, shops):
    with pytest.raises(InputError, match=message):
        cluster(shops.assign(v=[[1.0, 2.0]] * 300, note="some words"), **settings)


@pytest.mark.parametrize("start", [0, 5000], ids=["early", "late"])
def test_a_category_past_the_limit_is_refused(start):
    codes = np.maximum(np.arange(7000) - start, 0)
    frame = pd.DataFrame({"code": codes, "x": np.sin(np.arange(7000))})
    with pytest.raises(ValueError, match="1,000"):
        cluster(frame, kinds={"code": "category"}, **QUICK)


def test_a_code_or_a_day_is_one_level_however_a_program_writes_it(shops):
    frame = shops[["store", "sales"]].assign(day=pd.to_datetime(shops["rating"], unit="D"))
    run = cluster(frame, kinds={"store": "category", "day": "category"}, **QUICK)
    frame.astype({"store": float}).to_csv("new.csv", index=False)
    again = run.predict("new.csv")
    assert again.notices == []
    np.testing.assert_array_equal(again.labels, run.labels)
