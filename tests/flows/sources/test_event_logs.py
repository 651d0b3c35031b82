"""`--per`: the figures of a log's entities, and runs on them."""

from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from samples import purchases, same_partition

import swarmcluster
from swarmcluster.flows.columns.inference.layout import ColumnRules
from swarmcluster.flows.job import Job
from swarmcluster.flows.sources.source import Source
from swarmcluster.flows.stages.ingest import workers
from swarmcluster.storage.errors import InputError

LOG, PEOPLE = purchases()
QUICK = {"method": "bee", "k": 3}
_numbers = count()


def ingested(log, **settings):
    """The table that a log becomes."""
    if isinstance(log, pd.DataFrame):
        log.to_csv("log.csv", index=False)
        log = "log.csv"
    job = Job.of(inputs=log, output=f"run{next(_numbers)}", **{"per": "customer_id"} | settings)
    source = Source(job, ColumnRules(job))
    source.probe()
    return source.ingest(f"{job.output}/table", f"{job.output}/work", 1000, workers())


def figures(table):
    return table.read(0, table.schema.names).to_pandas().set_index(table.layout.id)


def clustered(table):
    return [feature.name for feature in table.layout.features]


def test_the_figures_are_those_of_pandas():
    table = ingested(LOG, window="26 weeks")
    now = LOG["time"].max()
    groups = LOG[LOG["time"] > now - pd.Timedelta(weeks=26)].groupby("customer_id")
    expected = {
        "recency": (now - groups["time"].max()) / pd.Timedelta(days=1),
        "tenure": (now - groups["time"].min()) / pd.Timedelta(days=1),
        "frequency": groups["order_id"].nunique(),
        "events": groups.size(),
        "total_amount": groups["amount"].sum(),
        "mean_amount": groups["amount"].mean(),
        "Dairy_share": groups["aisle"].agg(lambda its: (its == "Dairy").mean()),
    }
    for name, column in expected.items():
        assert figures(table)[name].to_dict() == pytest.approx(column.to_dict()), name
    assert clustered(table)[:4] == ["recency", "frequency", "tenure", "total_amount"]
    assert "30 values of 'customer_id' with no event in the last 26 weeks" in table.notices[0]


def test_order_files_partitions_and_workers_change_nothing(monkeypatch, on_workers):
    log = LOG.assign(customer_id=LOG["customer_id"].astype(int), amount=LOG["amount"] / 7)
    log.to_parquet("whole.parquet")
    PEOPLE.assign(customer_id=range(len(PEOPLE))).to_csv("people.csv", index=False)
    whole = ingested("whole.parquet", join="people.csv")
    Path("parts").mkdir()
    other = log.sort_values("amount").iloc[:, ::-1]
    other[:700].to_csv("parts/a.csv", index=False)
    other[700:].astype({"customer_id": float}).to_parquet("parts/b.parquet", index=False)
    monkeypatch.setattr("swarmcluster.storage.table.portions.SMALLEST", 1)
    monkeypatch.setattr("swarmcluster.flows.sources.events.entities._PARTITION_BYTES", 100_000)
    with on_workers():
        remote = ingested("parts", join="people.csv")
    monkeypatch.setattr("swarmcluster.flows.sources.events.entities._MOST_PARTITIONS", 2)
    monkeypatch.setattr("swarmcluster.flows.sources.events.totals.MOST_PAIRS", 200)
    for module in ("scatter", "totals"):
        monkeypatch.setattr(f"swarmcluster.flows.sources.events.{module}.HELD_BYTES", 1)
    for table in (remote, ingested("parts", join="people.csv")):
        assert figures(table).rename(index=int).equals(figures(whole))
        assert table.layout.weights == whole.layout.weights


def test_a_shops_export():
    n = 5000
    log = pd.DataFrame({"CustomerID": np.arange(n) % 50 + 1.0, "InvoiceNo": np.arange(n) // 100})
    log = log.assign(Ref=np.arange(n) % 40 + 500, Quantity=2, UnitPrice=1.5, Country="France")
    log = log.assign(InvoiceDate="1/2/2011 8:45", Email="someone@example.org").astype(object)
    log.loc[n] = [1.0, "C7", "C500", -4, 1.5, " france", "13/2/2011 8:45", ""]
    log.loc[n + 1] = [None, 8, 500, 1, 1.5, "France", "1/2/2011 8:45", ""]
    log.loc[n + 2] = [2.0, 9, 500, 1, 1.5, "France", "", ""]
    log.loc[5, "UnitPrice"] = "n/a"
    table = ingested(log, per="CustomerID", exclude="email")
    first, second = (figures(table).loc[one] for one in "12")
    assert (first["spend"], first["frequency"], first["refund_share"]) == (294, 51, 1 / 101)
    assert (second["spend"], second["recency"], first["Country"]) == (300, 12, "France")
    assert clustered(table) == ["recency", "frequency", "tenure", "spend"]
    assert table.notices == [
        "Left out 1 event with no 'CustomerID'.",
        "Left out 1 event with no time in 'InvoiceDate'.",
        "'spend' is missing in 1 event, and counts as 0.",
    ]
    assert not any(
        b"example.org" in f.read_bytes() for f in Path().glob("run*/**/*") if f.is_file()
    )


def test_shares_count_as_far_as_entities_differ_in_them():
    rng = np.random.default_rng(0)
    who = np.arange(150).repeat(rng.poisson(30, 150))
    liked = np.where(rng.random(len(who)) < 0.6, who % 3, rng.integers(3, size=len(who)))
    log = pd.DataFrame({"user": who, "genre": np.array(["jazz", "folk", "soul"])[liked]})
    log["played_at"] = pd.Timestamp("2025") + pd.to_timedelta(rng.random(len(who)) * 90, "D")
    log["city"] = [f"city {i}" for i in rng.integers(300, size=len(who))]
    run = swarmcluster.cluster(log.assign(truth=who % 3), per="user", truth="truth", **QUICK)
    assert run.metrics["ari"] > 0.9
    assert any("jazz share" in title for title in run.titles.values())
    assert len(run.to_pandas()) == 150
    assert sum(w for name, w in run.table.layout.weights.items() if "city" in name) < 0.2


def test_clocks():
    assert clustered(ingested(LOG[["customer_id", "amount"]])) == ["frequency", "total_amount"]
    later = LOG["time"] + pd.Timedelta(minutes=30)
    log = LOG.assign(date=LOG["time"].dt.date, birth_date="1980-01-01", ship_date=later)
    assert ingested(log).layout.recipe["roles"]["clock"] == "time"
    trips = LOG.rename(columns={"time": "start_time"}).assign(stop_time=later)
    assert set(figures(ingested(trips))["mean_minutes"]) == {30}
    log = pd.DataFrame({"customer_id": [1, 1, 2], "day": ["1/2/2024", "3/2/2024", "3/3/2024"]})
    assert figures(ingested(log, time="day:dmy"))["recency"].to_dict() == {"1": 29, "2": 0}


@pytest.mark.parametrize(
    ("changes", "settings", "message"),
    [
        ({"time": "1/2/2024"}, {}, "--time time:dmy or --time time:mdy"),
        ({"time": np.resize(["13/2/2024", "2/13/2024"], len(LOG))}, {}, "all one way"),
        ({"paid_on": "2020-01-01"}, {}, "several columns of dates"),
        ({"time": None}, {"window": "9d"}, "--window needs a clock"),
        ({"customer_id": range(len(LOG))}, {}, "Give it as --id"),
        ({"amount": [*LOG["amount"][1:], "free"]}, {}, "column 'amount': 'free' is not a number"),
        ({}, {"window": "soon"}, "like 12h, 180d"),
        ({}, {"weight": "amount"}, "differs among an entity's events"),
        ({}, {"columns": "amont"}, "Did you mean 'amount'"),
        ({}, {"exclude": "customer_id"}, "cannot be in --per too"),
    ],
)
def test_refusals(changes, settings, message):
    with pytest.raises(InputError, match=message):
        ingested(LOG.assign(**changes), **settings)


def test_options_name_figures_or_columns():
    table = ingested(LOG, columns="recency,amount,aisle", exclude="tenure", weight="frequency")
    assert set(clustered(table)) >= {"recency", "total_amount"}
    assert "tenure" not in table.schema.names
    shares = [weight for name, weight in table.layout.weights.items() if name != "recency"]
    assert sum(shares) == pytest.approx(1)
    assert "total_amount" not in clustered(ingested(LOG, describe="amount"))


def test_predictions_and_refits_take_raw_events():
    run = swarmcluster.cluster(pa.table(LOG), per="customer_id", join=PEOPLE, **QUICK)
    labels = run.to_pandas().set_index("customer_id")["cluster"]
    assert same_partition(labels[PEOPLE["customer_id"]], PEOPLE["kind"])
    # Their recency counts from the model's latest event, and not from their own.
    lapsed = LOG[LOG["customer_id"].isin(PEOPLE["customer_id"][2::3])]
    predicted = run.predict(lapsed.rename(columns=str.upper)).to_pandas()
    assert predicted["cluster"].tolist() == labels[predicted["customer_id"]].tolist()
    today = LOG[:4].assign(time=pd.Timestamp("2026"), aisle="Toys")
    assert "only by the events that are given" in run.predict(today).notices[0]
    with pytest.raises(InputError, match="lacks 'amount', which the run's log had"):
        run.predict(LOG.drop(columns="amount"))
    refit = swarmcluster.cluster(pd.concat([LOG, today]), previous=run, k=3)
    assert refit.changes["ids"]["shared"] == len(PEOPLE)
    assert refit.table.layout.recipe["figures"] == run.table.layout.recipe["figures"]


def test_a_log_is_recognised():
    assert "add --per customer_id" in ingested(LOG, per=None).notices[-1]
    people = PEOPLE.assign(store_id=np.arange(len(PEOPLE)) % 9, seen=LOG["time"])
    assert not ingested(people, per=None).notices


def test_an_entitys_own_tags_are_described():
    likes = np.array(["a;b", "a", "b;c"])[pd.factorize(LOG["customer_id"])[0] % 3]
    run = swarmcluster.cluster(LOG.assign(likes=likes), per="customer_id", **QUICK)
    assert "likes=a share" in run.profiles


def test_codes_for_gaps_are_not_added_up(monkeypatch):
    at = np.arange(len(LOG))
    clean = LOG.assign(rating=np.where(at % 20, at % 5 + 1, np.nan))
    clean["amount"] = LOG["amount"].mask(at == len(LOG) // 2)
    coded = clean.fillna({"rating": -999, "amount": -99999})
    run = swarmcluster.cluster(coded, per="customer_id", **QUICK)
    assert "In 'rating', -999 counts as a missing value" in " ".join(run.notices)
    expected = figures(ingested(clean))
    pd.testing.assert_frame_equal(figures(run.table), expected)
    one = coded[coded["customer_id"] == coded["customer_id"].iloc[0]][:3]
    assert figures(run.predict(one).table)["mean_rating"].min() >= 1
    assert figures(ingested(coded, kinds={"rating": "number"}))["mean_rating"].min() < 0
    monkeypatch.setattr("swarmcluster.storage.table.sampling.SAMPLE_ROWS", 200)
    assert figures(ingested(coded))["total_amount"].equals(expected["total_amount"])


def test_units_and_tags():
    at = np.arange(len(LOG))
    plain = LOG.assign(
        load=at % 9 + 1.0, call=at % 7 + 10.5, likes=np.resize(["a;b", "c"], len(at))
    )
    written = plain.assign(
        amount=plain["amount"].map("{} EUR".format),
        load=[f"{x} kg" if i % 4 else f"{1000 * x} g" for i, x in enumerate(plain["load"])],
        call=[f"0:{int(x)}:30" for x in plain["call"]],
        likes=np.resize(["a;b", "c", "b; a", "c"], len(at)),
    )
    run = swarmcluster.cluster(written, per="customer_id", **QUICK)
    pd.testing.assert_frame_equal(figures(run.table), figures(ingested(plain)))
    given = ingested(written, kinds={"amount": "quantity", "call": "duration"})
    assert figures(given)["mean_call"].equals(figures(run.table)["mean_call"])
    predicted = run.predict(written[:3].assign(load=["500 g", "500 g", "heavy"]))
    assert figures(predicted.table)["mean_load"].max() == 0.5
    assert "such as 'heavy'" in " ".join(predicted.notices)
    with pytest.raises(InputError, match="no cell of 'amount'"):
        run.predict(written.assign(amount="5 USD"))
