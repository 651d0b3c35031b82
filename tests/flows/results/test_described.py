import numpy as np
import pandas as pd
import pytest

import swarmcluster
from swarmcluster.flows.columns.names import is_amount
from swarmcluster.flows.describe import breakdown


def test_described_columns_leave_out_gaps_and_count_weights(clustered, customers, small_blocks):
    frame, rng = customers(700).drop(columns="email"), np.random.default_rng(1)
    frame["w"] = rng.integers(1, 4, 700)
    frame["churn"] = np.where(rng.random(700) < 0.3, "Yes", "No")
    frame.loc[::7, ["spend", "churn"]] = None
    frame.loc[frame["kind"] == "pensioner", "churn"] = None
    frame.loc[[3, *range(256, 512)], ["age", "orders"]] = np.nan
    settings = {"columns": ["age", "orders"], "describe": ["churn", "spend"], "weight": "w"}
    run = clustered(frame, method="bee", k=3, **settings)
    kept = frame.assign(cluster=run.labels).query("cluster >= 0")
    groups, found = kept.loc[kept.index.repeat(kept["w"])].groupby("cluster"), run.profiles
    np.testing.assert_allclose(found["spend mean"], groups["spend"].mean())
    np.testing.assert_allclose(found["spend sd"], groups["spend"].std(ddof=0))
    rate = groups["churn"].agg(lambda answers: (answers.dropna() == "Yes").mean())
    np.testing.assert_allclose(found["churn=Yes share"], rate)
    assert found["churn top"].isna().tolist() == rate.isna().tolist() != [False] * 3
    assert found["region top"].tolist() == groups["region"].first().tolist()
    for name in ("spend", "orders"):
        totals = groups[name].sum()
        np.testing.assert_allclose(found[f"{name} share of total"], totals / totals.sum())
    assert "age share of total" not in found


def test_a_feature_that_the_preparation_drops_is_profiled(clustered, customers):
    frame = customers(600)[["age", "orders", "spend"]]
    frame["coin"] = np.random.default_rng(5).integers(0, 2, 600)
    frame["profit"] = frame["orders"] - 25
    run = clustered(frame, method="bee", k=3)
    assert "coin" in run.preparation["left_out"]
    np.testing.assert_allclose(run.profiles["coin mean"], frame.groupby(run.labels)["coin"].mean())
    assert "profit share of total" not in run.profiles  # too much of it is negative


def test_documents_are_described_within_a_bound(clustered, stories, monkeypatch):
    monkeypatch.setattr(breakdown, "MOST_CELLS", 60)
    frame = stories(120).assign(stars=np.arange(120) % 6 + 0.5, desk=list("abcdefghijkl") * 10)
    run = clustered(frame, method="bee", k=6, text="text", describe=["desk", "stars"])
    np.testing.assert_allclose(
        run.profiles["stars mean"], frame.groupby(run.labels)["stars"].mean()
    )
    assert "desk top" not in run.profiles
    for topic in run.topics["topics"]:
        assert run.titles[topic["cluster"]].lower().startswith(topic["keywords"][0])


def test_each_file_has_its_mix(customers, tmp_path, small_blocks, show):
    frame = customers(1200)[["age", "orders", "kind"]]
    frame.loc[5, ["age", "orders"]] = np.nan
    file = np.arange(1200) // 40
    frame.loc[file == 17, ["age", "orders"]] = [72, 20]
    (folder := tmp_path / "shops").mkdir()
    for i, part in frame.groupby(file):
        part.to_parquet(folder / f"shop{i:02}.parquet")
    run = swarmcluster.cluster(folder, method="bee", k=3, exclude=["kind"])
    expected = pd.crosstab(run.labels, file).drop(-2)
    np.testing.assert_array_equal(run.profiles.filter(like="rows in "), expected)
    assert not run.profiles.filter(like="kind").size
    page = show(run)
    assert page.locator("#files > .file").first.inner_text().startswith("shop17")
    assert page.locator("#files .many .file").count() == 30


@pytest.mark.parametrize("name", ["spend", "TotalCharges", "monetary", "net_revenue_eur"])
def test_amounts_are_known_by_name(name):
    assert is_amount(name)


@pytest.mark.parametrize(
    "name", ["age", "recency", "CD4", "avg_spend", "days_since_paid", "cost %"]
)
def test_other_numbers_are_never_summed(name):
    assert not is_amount(name)
