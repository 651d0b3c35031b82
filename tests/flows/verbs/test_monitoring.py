"""A prediction tells how its rows differ from those of its model's run."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from documents import documents
from samples import blobs, purchases

from swarmcluster import cluster, open_run
from swarmcluster.flows.previous import id_join

QUICK = {"method": "bee", "k": 3}
MONTHS = np.array(["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep"])


def customers(n, seed):
    rng = np.random.default_rng(seed)
    group = rng.integers(3, size=n)
    own = np.where(rng.random(n) < 0.8, group, rng.integers(3, size=n))
    colours = ["red", "blue", "green", "pink", "grey"]
    return pd.DataFrame(
        {
            "spend": rng.lognormal(group + 3, 0.4).round(2),
            "age": rng.normal(30 + 10 * group, 4).round(),
            "refunds": rng.lognormal(3, 1, n) * (rng.random(n) < 0.05),
            "vip": rng.random(n) < 0.1 + 0.2 * group,
            "plan": np.array(["basic", "<b>plus</b>", "secret"])[own],
            "size": np.array(["small", "medium", "large"])[own],
            "hour": (rng.normal(8 * group, 2).round() % 24).astype(int),
            "month": MONTHS[3 * group + rng.integers(3, size=n)],
            "lat": rng.normal(50 + group, 0.3),
            "lon": rng.normal(5 + group, 0.3),
            "tags": [";".join(rng.permutation(colours[g : g + 3])[:2]) for g in group],
            "vector": list(rng.normal(group[:, None], 1, (n, 8))),
        }
    )


FITTED, FRESH = customers(1500, 0), customers(1000, 1)
VECTORS = np.stack(FRESH["vector"])


@pytest.fixture(scope="module")
def model():
    return cluster(FITTED, columns=list(FITTED), **QUICK)


def told(run):
    return {one["column"]: one["text"] for one in run.monitoring["drifted"]}


def changed(run):
    return [one["cluster"] for one in run.monitoring["shares"] if one["changed"]]


@pytest.mark.parametrize("n_rows", [1, 5, 1000])
def test_fresh_rows_raise_no_alarm(model, n_rows):
    run = model.predict(FRESH[:n_rows])
    assert (told(run), changed(run), run.monitoring["ids"]) == ({}, [], None)
    assert sum(one["now"] for one in run.monitoring["shares"]) == pytest.approx(1)
    assert model.monitoring is None


@pytest.mark.parametrize(
    "faults",
    [
        {
            "spend": (0, "is 0 in every row"),
            "refunds": (0, "is 0 in every row"),
            "vip": (False, "is 0 in every row"),
            "age": (FRESH["age"].mask(FRESH.index % 4 == 0, 0), "is 0 in 25% of the rows"),
            "plan": ("basic", "has the same value in every row"),
            "size": (FRESH["size"].replace("small", "large"), "is higher"),
            "vector": (list(VECTORS * (np.arange(8) != 3)), "number 3 is 0 in every row"),
            "lat": (FRESH["lon"], "swapped with 'lon'"),
            "lon": (FRESH["lat"], "swapped with 'lat'"),
        },
        {
            "spend": (FRESH["spend"] * 100, "about 100 times as large"),
            "refunds": (FRESH["refunds"] / 1000, "is about 1/"),
            "age": (FRESH["age"] * 1.2, "about 1.2 times as large"),
            "plan": (FRESH["plan"].replace("basic", "free"), "has new values in 3"),
            "hour": ((FRESH["hour"] + 4) % 24, "has shifted around its circle"),
            "month": (FRESH["month"].mask(FRESH.index % 5 == 0), "is missing in 20%"),
            "tags": (FRESH["tags"].str.replace("red", "mauve"), "another mix"),
            "vector": (list(VECTORS * 2), "times as large"),
        },
    ],
)
def test_each_fault_is_told_as_what_it_is(model, faults):
    found = told(model.predict(FRESH.assign(**{name: one for name, (one, _) in faults.items()})))
    assert found.keys() == faults.keys()
    for name, (_, words) in faults.items():
        assert words in found[name]


def test_five_rows_show_a_zeroed_column(model):
    assert told(model.predict(FRESH[:5].assign(spend=0))) == {"spend": "is 0 in every row"}


def test_a_difference_beyond_chance_must_also_matter():
    x = blobs(120_000, 2)[0]
    model = cluster(x[:60_000], **QUICK)
    run = model.predict(x[60_000:] + 0.02 * x.std(axis=0))
    assert (told(run), changed(run)) == ({}, [])


def test_a_small_model_of_wide_or_rare_values_raises_no_alarm():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1150, 768))
    x /= np.linalg.norm(x, axis=1, keepdims=True)
    run = cluster(x[:150], **QUICK).predict(x[150:].astype(np.float16).astype(np.float32))
    assert (told(run), changed(run)) == ({}, [])

    frame = pd.DataFrame({"a": rng.normal(size=9000), "town": rng.zipf(1.5, 9000).clip(max=300)})
    assert (
        told(cluster(frame[:150], kinds={"town": "category"}, **QUICK).predict(frame[150:])) == {}
    )


def test_texts_are_compared_by_their_words_and_lengths():
    texts, topics = documents(600)[:2]
    frame = pd.DataFrame({"text": texts})
    model = cluster(frame[:300], text="text", **QUICK)
    fresh = frame[300:]
    assert told(model.predict(fresh)) == {}
    one_topic = fresh[np.asarray(topics)[300:] == topics[0]]
    assert told(model.predict(one_topic)) == {"text": "uses other words"}
    longer = fresh.assign(text=fresh["text"] + " " + fresh["text"])
    assert told(model.predict(longer)) == {"text": "is longer than before"}


def test_sparse_rows_are_one_column():
    x = scipy.sparse.random(600, 300, 0.05, format="csr", random_state=0)
    model = cluster(x[:300], **QUICK)
    assert told(model.predict(x[300:])) == {}
    assert [*told(model.predict(100 * x[300:])).values()] == [
        "is about 100 times as large as before"
    ]


def test_the_command_tells_of_shares_and_columns(command, truth):
    command("run data.csv -o fit.zarr --method bee -k 4 --id id")
    command("edit fit.zarr -o model.zarr --merge 0,1")
    frame = pd.read_csv("data.csv", dtype={"id": str})
    labels = open_run("model.zarr").labels
    frame[(labels != 2) | (frame.index % 4 == 0)].assign(x1=0).to_csv("new.csv", index=False)
    done = command("predict model.zarr new.csv -o new.zarr")
    assert "'x1' is 0 in every row" in done.stderr
    assert all(
        words in done.stdout for words in ("Change", "x1 is 0", "cluster 2 from", "IDs moved")
    )
    found = json.loads(command("predict model.zarr new.csv -o new.zarr --json").stdout)[
        "monitoring"
    ]
    assert found == open_run("new.zarr").monitoring
    shares = {one["cluster"]: one["before"] for one in found["shares"]}
    assert shares == pytest.approx(pd.Series(labels).value_counts(normalize=True).to_dict())


def test_values_stay_text_in_the_report_and_never_reach_prefect(model):
    from swarmcluster.flows.scheduled.artifacts import artifact_tables

    run = model.predict(FRESH.assign(plan="<b>plus</b>", age=4321))
    run.report("report.html")
    page = Path("report.html").read_text()
    assert "has the same value in every row" in page
    assert "<b>plus" not in page
    tables = artifact_tables(run)
    assert {one["column"] for one in tables["drift"]} == {"plan", "age"}
    sent = str([[one["text"] for one in tables["drift"]], run.notices])
    assert not any(value in sent for value in ("plus", "4321", "4,321"))


def test_a_logs_figures_drift_without_naming_its_values_to_prefect():
    from swarmcluster.flows.scheduled.artifacts import artifact_tables

    log = purchases()[0]
    model = cluster(log, per="customer_id", **QUICK)
    run = model.predict(log.assign(amount=100 * log["amount"], aisle="Dairy"))
    assert told(run)["total_amount"] == "is about 100 times as large as before"
    assert "Dairy_share" in told(run)
    assert "Dairy" not in str(artifact_tables(run))


@pytest.mark.parametrize("ids_a_task", [100, 10_000])
def test_ids_are_looked_up_in_a_model_that_workers_cannot_reach(
    ids_a_task, on_workers, small_blocks, monkeypatch
):
    monkeypatch.setattr(id_join, "IDS_A_TASK", ids_a_task)
    frame = pd.DataFrame(blobs(900, 3)[0]).add_prefix("x").assign(id=[f"é{i}" for i in range(900)])
    frame.loc[800, "id"] = "é5"
    model = cluster(frame, id="id", **QUICK).save(f"memory://only-here/{ids_a_task}")
    new = frame[:300].assign(id=[None, "unknown", "é5", *frame["id"][400:697]])
    with on_workers():
        run = model.predict(new)
    expected = np.r_[-2, -2, model.labels[5], model.labels[400:697]]
    np.testing.assert_array_equal(run.to_pandas()["previous_cluster"], expected)
    ids = run.monitoring["ids"]
    assert (ids["shared"], ids["added"]) == (298, 2)
    assert ids["moved"] == np.sum((expected != run.labels)[2:])


def test_a_prediction_reads_no_block_of_its_models_table(command, truth):
    command("run data.csv -o model.zarr --method bee -k 4 --id id")
    table = Path(open_run("model.zarr").table.url)
    for name in ("id", "features"):
        for chunk in (table / name).rglob("*"):
            if chunk.is_file() and chunk.name != "zarr.json":
                chunk.unlink()
    command("predict model.zarr data.csv -o new.zarr")
    run = open_run("new.zarr")
    np.testing.assert_array_equal(run.outputs["previous_cluster"][:], run.labels)


def test_a_refit_names_the_columns_and_slow_drift_adds_up():
    rng = np.random.default_rng(0)
    run = None
    kept = []
    for shift in (0, 0.7, 1.4, 2.1):
        frame = pd.DataFrame({"a": rng.normal(shift, 1, 1000), "b": rng.normal(size=1000)})
        run = cluster(frame, previous=run, **QUICK)
        kept.append(run._parts.preparation["kept"])
    assert kept == [False, True, True, False]
    assert [(one["column"], one["change"]) for one in run.changes["columns"]] == [("a", "higher")]
    assert any("a" in one["columns"] for one in run.changes["drifted"])
    assert "'a' is higher than before" in run.notices[-1]
