"""A chain of refits keeps what its user has made of it."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from declared import departures_of_run

from swarmcluster import cluster, open_run
from swarmcluster.storage.errors import InputError

GROUP = np.arange(400) % 4
HALF = np.arange(400) // 4 % 3 == 0
NOISE = np.random.default_rng(0).normal(size=(400, 5))
TABLE = pd.DataFrame(np.c_[40 * np.eye(4)[GROUP], 8 * HALF] + NOISE).add_prefix("x")
TABLE["customer_id"] = 12345678901 + np.arange(400)
NIGHTLY = {"output": "series", "cron": "0 2 * * *", "keep": 1}


@pytest.fixture(scope="module")
def first():
    return cluster(TABLE, method="bee", k=4)


def test_segments_come_back_with_their_numbers_names_and_edits(first):
    a, b, c, _ = first.labels[:4].tolist()
    edited = first.merge([a, b]).split(c, k=2).rename({c: "Core", 4: "Half", min(a, b): "Both"})
    short = TABLE[np.isin(GROUP, [0, 3])]
    assert cluster(short, k=2, previous=edited, **NIGHTLY).names == {min(a, b): "Both"}
    assert departures_of_run(Path("series").resolve()) == []
    cluster(short, k=2, scale="robust", **NIGHTLY)  # by now, in other coordinates
    back = cluster(TABLE, k=4, **NIGHTLY)
    np.testing.assert_array_equal(back.labels, edited.labels)
    assert back.names == edited.names


def test_a_series_is_edited_in_place_and_takes_no_prediction(first, command):
    old = cluster(TABLE, k=4, previous=first, **NIGHTLY)
    command("edit series -o series --name 0=Core")
    with pytest.raises(InputError, match="not the latest"):
        old.rename({1: "Stale"}, output="series")
    open_run("series").rename({1: "Rest"}).save("series", overwrite=True)
    model = cluster(TABLE, k=4, **NIGHTLY)
    assert model.names == {0: "Core", 1: "Rest"}
    for given in (model, first):
        with pytest.raises(InputError, match="series of models"):
            given.predict(TABLE, **NIGHTLY)
    assert open_run("series").url == model.url


def test_a_refit_joins_only_the_previous_runs_ids(first):
    orders = TABLE.copy()
    orders.insert(0, "order_id", TABLE.customer_id.to_numpy()[::-1])
    counts = cluster(orders, k=4, previous=first).changes["ids"]
    assert (counts["shared"], counts["moved"]) == (400, 0)
    other = cluster(orders.drop(columns="customer_id"), k=4, previous=first)
    assert other.changes["ids"] is None
    assert "cannot be joined" in other.notices[-1]


def test_a_gap_leaves_the_other_ids_as_they_are(first):
    gapped = TABLE.assign(customer_id=TABLE.customer_id.mask(TABLE.index == 0))
    gapped.to_csv("floats.csv", index=False)
    for data in ("floats.csv", gapped):
        run = cluster(data, k=4, previous=first)
        assert [run.changes["ids"][key] for key in ("shared", "added", "dropped")] == [399, 1, 1]
    assert run.ids[1] == str(run.to_pandas().customer_id[1]) == "12345678902"
