import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cytometer import write_fcs
from scipy import stats

import swarmcluster
from swarmcluster.flows.results.comparison import medians, significance
from swarmcluster.storage.errors import InputError

N = 960
HOSTILE = '=1+1 <b>$x$ "y"'


@pytest.fixture(scope="module")
def shoppers():
    """Eight shops have the same customers before and after, and more big spenders after."""
    rng, row = np.random.default_rng(0), np.arange(N)
    is_after, shop = row % 2 == 1, row // 2 % 8
    is_big = rng.random(N) < np.where(is_after, 0.6, 0.2)
    days = pd.Timestamp("2023-01-01") + pd.to_timedelta(row // 2 + 200 * is_big, "D")
    return pd.DataFrame(
        {
            "x": rng.normal(20 * is_big),
            "when": np.where(is_after, "after", "before"),
            "shop": [f"s{i}" for i in shop],
            "till": [f"t{i}" for i in row % 16],
            "basket": np.where(row % 50 == 7, np.nan, rng.normal(shop + 3 * is_after * is_big)),
            "load": [f"{i % 9 + 1} kg" for i in row],
            "region": np.array(["North", "north ", HOSTILE, None, "South"], object)[row % 5],
            "iso": days,
            "jira": days.strftime("%d/%b/%y 10:30").where(row != 5, "soon"),
            "european": days.strftime("%d/%m/%Y"),
            "unclear": [f"{i % 3 + 1}/4/2024" for i in row],
            "unix": days.astype("M8[s]").astype("int64"),
            "lopsided": np.where((shop == 7) & is_after, "s8", [f"s{i}" for i in shop]),
            "same": "all",
            "w": rng.integers(1, 4, N),
            "secret": row,
        }
    )


@pytest.fixture(scope="module")
def run(clustered, shoppers):
    settings = {"columns": ["x"], "describe": ["region", "jira", "unclear"], "exclude": ["secret"]}
    return clustered(shoppers, method="bee", k=2, **settings)


@pytest.fixture(scope="module")
def labelled(run, shoppers):
    return shoppers.assign(cluster=run.labels)


def line_of(frame, cluster, group, column=None):
    is_measure = frame["column"].isna() if column is None else frame["column"] == column
    (place,) = frame.index[is_measure & (frame["cluster"] == cluster) & (frame["group"] == group)]
    return frame.loc[place]


def test_rows_get_exact_figures_and_tests(run, labelled):
    frame = run.compare("when", columns=["basket", "load"])
    assert frame["group"][:2].tolist() == ["before", "after"]
    table = pd.crosstab(labelled["cluster"], labelled["when"])
    share = line_of(frame, 0, "after")
    assert share[["rows", "group_rows"]].tolist() == [table["after"][0], N / 2]
    assert share["value"] == pytest.approx(table["after"][0] / (N / 2))
    assert share["p"] == pytest.approx(stats.fisher_exact(table).pvalue, rel=1e-6, abs=0)
    for (cluster, group), rows in labelled.groupby(["cluster", "when"]):
        median = line_of(frame, cluster, group, "basket")
        assert median["value"] == pytest.approx(rows["basket"].median())
        assert median["rows"] == rows["basket"].count()
        assert (median["p_adjusted"] < 0.05) == (rows["x"].mean() > 10)
        assert line_of(frame, cluster, group, "load")["value"] in (4, 4.5, 5, 5.5, 6)


@pytest.mark.parametrize(
    "given", [{"unit": "till", "pair": "shop"}, {"pair": "shop"}, {"unit": "shop"}]
)
def test_pairs_are_tested_as_scipy_does(run, labelled, given):
    line = line_of(run.compare("when", columns="basket", **given), 0, "after", "basket")
    own = labelled.query("cluster == 0").groupby(["shop", "when"])["basket"].median().unstack()
    assert line[["value", "others"]].tolist() == pytest.approx(own.mean().tolist())
    assert line["p"] == pytest.approx(stats.ttest_rel(own["after"], own["before"]).pvalue)
    assert line[["units", "n_tested"]].tolist() == [8, 8]


def test_units_are_tested_and_not_their_rows(run, labelled):
    line = line_of(run.compare("when", unit="till"), 0, "after")
    shares = (labelled["cluster"] == 0).groupby([labelled["when"], labelled["till"]]).mean()
    sides = [np.arcsin(np.sqrt(shares[group])) for group in ("after", "before")]
    assert line["p"] == pytest.approx(stats.ttest_ind(*sides, equal_var=False).pvalue)
    assert line["n_tested"] == 16


def test_spellings_gaps_and_more_groups(run, caplog):
    frame = run.compare("region")
    assert frame.groupby("group")["rows"].sum().sort_values().tolist() == [192, 192, 384]
    assert "192 rows with no value in 'region'" in caplog.text
    assert not (frame["p_adjusted"] < 0.05).any()


@pytest.mark.parametrize("column", ["iso", "jira", "european", "unix"])
def test_dates_in_any_spelling(run, labelled, column):
    frame = run.compare(column, period="quarter")
    kept = labelled.drop(5) if column == "jira" else labelled
    expected = pd.crosstab(kept["cluster"], kept["iso"].dt.to_period("Q").dt.strftime("%Y-Q%q"))
    found = frame.pivot(index="cluster", columns="group", values="rows")
    assert found.to_dict() == expected.to_dict()
    big = labelled["cluster"][labelled["x"].idxmax()]
    assert line_of(frame, big, "2023-Q1")["trend"] > 0.2
    assert (frame["p_trend_adjusted"] < 0.05).all()


def test_the_period_and_the_order_of_dates(run):
    assert run.compare("iso")["group"][0] == "2023-01"
    assert run.compare("iso", period="week")["group"][0] == "2022-W52"
    assert run.compare("unclear:dmy")["group"][:2].tolist() == ["2024-04-01", "2024-04-02"]
    assert run.compare("unclear:mdy")["group"][:2].tolist() == ["2024-01-04", "2024-02-04"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("regoin", "Did you mean 'region'"),
        ("secret", "was in --exclude"),
        ("same", "only one group"),
        ("source", "only one group"),
        ("unclear:dmy --period year", "in one year, 2024"),
        ("unclear", "unclear:dmy or unclear:mdy"),
        ("european:mdy", "is not mdy"),
        ("when --pair lopsided", "lopsided 's7' is only in the group 'before'"),
        ("when --unit shop --pair till", "A unit belongs to one pair"),
        ("when --unit when", "cannot be the --unit"),
        ("when --period month", "does not hold dates"),
        ("w --period month", "does not hold dates"),
        ("iso --period quater", "quarter"),
        ("when --columns shop", "has no median"),
        ("when --columns iso", "has no median"),
        ("when -o out.txt", ".csv or .parquet"),
    ],
)
def test_bad_input_gets_one_message(run, command, line, message):
    result = command(f"compare {run.url} {line}", code=2)
    assert message in result.stderr
    assert (result.stderr.count("\n"), result.stdout) == (1, "")


def test_the_command_leads_with_the_findings_and_writes_safely(run, command):
    text = command(f"compare {run.url} when --pair shop --columns basket").stdout
    assert text.startswith("3 differences between the 2 groups of when, in 4 tests")
    assert text.index("median basket") < text.index("Each cluster's share")
    for _ in range(2):
        command(f"compare {run.url} region -o out.csv")
    assert f"'{HOSTILE}" in set(pd.read_csv("out.csv")["group"])
    assert command(f"compare {run.url} region -o -").stdout.startswith('"cluster","title"')
    Path("mine.csv").write_text("a\n1\n")
    command(f"compare {run.url} region -o mine.csv", code=2)
    assert Path("mine.csv").read_text() == "a\n1\n"


def test_weights_count_in_the_figures(clustered, shoppers):
    rows = shoppers[["x", "when", "basket", "w"]].copy()
    rows.loc[0, "x"] = np.inf
    run = clustered(rows, method="bee", k=2, columns=["x"], weight="w")
    frame = run.compare("when", columns=["basket"])
    repeated = rows.assign(cluster=run.labels).loc[rows.index.repeat(rows["w"])].drop(0)
    own = repeated.query("when == 'before'")
    assert set(frame["cluster"]) == {0, 1}
    assert line_of(frame, 0, "before")["value"] == pytest.approx((own["cluster"] == 0).mean())
    expected = own.query("cluster == 0")["basket"].median()
    assert line_of(frame, 0, "before", "basket")["value"] == pytest.approx(expected)
    assert line_of(frame, 0, "before")["n_tested"] < N


def test_blocks_add_up_and_only_large_cells_are_sampled(monkeypatch, caplog):
    rng, row = np.random.default_rng(0), np.arange(70_000)
    rows = pd.DataFrame({"x": rng.normal(size=len(row)), "y": rng.normal(size=len(row))})
    rows["g"] = np.where(row % 700, np.where(row < 40_000, "a", "b"), "rare")
    run = swarmcluster.cluster(rows, method="bee", k=1, columns=["x"])
    assert len(run.table.sizes) > 2
    exact = rows.groupby("g")["y"].median().to_numpy()
    assert run.compare("g", columns="y")["value"][3:].tolist() == pytest.approx(exact)
    monkeypatch.setattr(medians, "MOST_VALUES", 30_000)
    found = run.compare("g", columns="y")[3:]
    assert "are estimated" in caplog.text
    assert found["rows"].tolist() == rows["g"].value_counts().sort_index().tolist()
    assert found["value"].iloc[2] == pytest.approx(exact[2])
    assert 0 < abs(found["value"] - exact).max() < 0.06
    with pytest.raises(InputError, match="at most 1,000 groups"):
        run.compare("y")


@pytest.mark.parametrize("sizes", [(8, 8), (3, 30), (4, 4, 4, 4)])
def test_few_false_findings_among_rare_and_tied_values(sizes):
    rng, groups = np.random.default_rng(0), np.arange(len(sizes)).repeat(sizes)
    shape = len(groups), 20_000
    for x in (rng.exponential(size=shape) * (rng.random(shape) < 0.3), rng.integers(2, size=shape)):
        with np.errstate(all="ignore"):
            p = significance.on_units(x.astype(float), groups, len(sizes)).p
        assert np.mean(p < 0.002) <= 0.002


def test_equal_differences_are_no_certainty():
    x = np.array([[1.0], [2], [5], [6], [3], [4]])
    with np.errstate(all="ignore"):
        tested = significance.on_pairs(x, np.arange(6) % 2, np.arange(6) // 2, 2)
    assert tested.p.ravel().tolist() == [0.25, 0.25]


def test_holm():
    found = significance.adjusted(np.array([0.04, np.nan, 0.01, 0.03]))
    assert found.tolist() == pytest.approx([0.06, np.nan, 0.03, 0.06], nan_ok=True)


def test_the_report_has_a_title_and_charts(run, command):
    command(f"report {run.url} -o r.html --title '<i>Shops</i>'")
    page = Path("r.html").read_text(encoding="utf-8")
    assert "<h1>&lt;i&gt;Shops&lt;/i&gt;</h1>" in page
    assert re.findall("<h3>Shares by (.*?)<", page)[:3] == ["region", "jira", "unclear"]
    for text in (">2023-01<", ">384<", "&lt;b&gt;$x$", "may have the day or the month first"):
        assert text in page


def test_a_cytometry_study(tmp_path, caplog):
    rng, sheet = np.random.default_rng(0), []
    levels = np.array([[4, 0, 5, 1], [0, 4, 5, 1.0]])
    for donor, condition in np.ndindex(6, 2):
        x = levels.repeat(60, axis=0) + rng.normal(0, 0.2, (120, 4))
        x[60:, 3] += 2.5 * condition + 0.1 * donor
        channels = ["Nd142Di=CD3", "Nd143Di=CD20", "Nd144Di=CD45", "Nd145Di=pS6"]
        write_fcs(tmp_path / f"{donor}-{condition}.fcs", 5 * np.sinh(x), channels)
        sheet.append((f"{donor}-{condition}.fcs", ["Ref", "BCR"][condition], donor))
    sheet = pd.DataFrame(sheet, columns=["file", "condition", "donor"])
    lineage = ["CD3", "CD20", "CD45"]
    run = swarmcluster.cluster(f"{tmp_path}/*.fcs", method="bee", k=2, join=sheet, columns=lineage)
    assert sorted(run.titles.values()) == ["CD20+, CD3 low", "CD3+, CD20 low"]

    found = run.compare("condition", unit="source", pair="donor").query("p_adjusted < 0.01")
    assert set(found["title"] + found["column"]) == {"CD20+, CD3 lowpS6"}
    assert found["value"].tolist() == pytest.approx([1.25, 3.75], abs=0.05)
    assert run.compare("condition")["n_tested"].max() == 12
    assert "Each file is taken as one unit" in caplog.text
    assert run.compare("source")["p"].isna().all()

    assert "4.0" in [text.get_text() for text in run.plot("profiles").axes[0].texts]
    assert "+2.5" in [text.get_text() for text in run.plot("by_condition_markers").axes[0].texts]
