"""Values that could be read in two ways, in a fit and in a prediction."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars
import pytest
from declared import departures_of_run
from samples import same_partition

from swarmcluster import cluster
from swarmcluster.storage.errors import InputError
from swarmcluster.storage.options import InputOptions
from swarmcluster.storage.readers.locations import open_readers

QUICK = {"method": "bee", "k": 2}
GROUP = np.arange(60) % 2


@pytest.fixture
def frame():
    noise = np.random.default_rng(0).normal(size=(2, 60))
    return pd.DataFrame({"a": 20 * GROUP + noise[0], "b": 20 * GROUP + noise[1]})


def test_a_prediction_reads_files_as_its_model_did_unless_told_otherwise():
    lines = [f"{2 + 5 * g}.{i:03}:{['да', 'нет'][g]}" for i, g in enumerate(GROUP)]
    text = "\n".join(["1.000:да", *lines])
    Path("in.csv").write_text(text, encoding="cp1251")
    Path("unicode.csv").write_text(text, encoding="utf-8")
    options = {"delimiter": ":", "decimal": ",", "encoding": "cp1251", "skip_rows": 1}
    run = cluster("in.csv", header=False, **options, **QUICK)
    for file in ("in.csv", "unicode.csv"):
        columns = ["column_1", "column_2"]
        found = run.predict(file).to_pandas(columns)
        pd.testing.assert_frame_equal(found[columns], run.to_pandas(columns)[columns])
    assert run.predict("in.csv", decimal=".").to_pandas(["column_1"])["column_1"][0] == 2


def test_a_prediction_reads_its_models_sheet(frame):
    with pd.ExcelWriter("in.xlsx") as book:
        frame[:40].to_excel(book, sheet_name="Now", index=False)
        frame.to_excel(book, sheet_name="Archive", index=False)
    assert len(cluster("in.xlsx", sheet="Now", **QUICK).predict("in.xlsx").labels) == 40


@pytest.mark.parametrize("separator", ["\t", "|", ";"])
def test_a_point_before_three_digits_is_judged_alike_under_all_but_commas(separator):
    def read(*spend):
        pd.DataFrame({"n": 500 + GROUP, "spend": spend * 30}).to_csv(
            "in.txt", sep=separator, index=False
        )
        return cluster("in.txt", **QUICK).to_pandas(["spend"])["spend"][0]

    assert read("1.584", "976") == 1584
    with pytest.raises(InputError, match="--decimal"):
        read("1.584", "2.976")


@pytest.mark.parametrize(
    ("second", "other", "is_units"),
    [
        *((row, "x,1,2", True) for row in ("-,-,-", ",-,kg", "Unit,–,–", ",--,", ",%,-")),
        ("x,-,-", "x,1,2", False),
        (",-,-", "x,-,2", False),
        (",-,3", "x,1,2", False),
    ],
)
def test_dashes_below_the_names_are_units_unless_they_may_be_gaps(second, other, is_units):
    lines = ["kind,a,b", second, *["x,1,2", other] * 5]
    Path("in.csv").write_text("\n".join(lines), encoding="utf-8")
    (reader,), _ = open_readers(["in.csv"], InputOptions())
    assert sum(map(len, reader.batches())) == 11 - is_units


@pytest.mark.parametrize("n_before", [0, 4200])
def test_a_described_scale_keeps_its_words_however_late_they_come(frame, n_before):
    rows = frame.sample(n_before + 60, replace=True, random_state=0)
    rows["children"] = ["1", "2"] * (n_before // 2) + ["1", "2", "5+"] * 20
    rows["dose"] = [f"{i / 7:.1f}" for i in range(len(rows) - 1)] + ["refused"]
    rows.to_csv("in.csv", index=False)
    run = cluster("in.csv", describe=["children", "dose"], **QUICK)
    assert run.profiles["children=5+ share"] @ run.profiles["rows"] == pytest.approx(20)
    assert "dose mean" in run.profiles
    assert any("'dose' leaves out 1 cell" in one and "refused" in one for one in run.notices)


def test_a_mostly_empty_column_makes_no_headline_and_has_its_count(frame):
    rows = frame.sample(600, replace=True, random_state=0)
    is_high = rows["a"] > 10
    rows["rating"] = rows["c"] = np.where(is_high, 90.5, 2.5) + np.linspace(0, 1, 600)
    rows.loc[is_high & (is_high.cumsum() > 12), ["rating", "c"]] = np.nan
    run = cluster(rows, columns=["a", "b", "c"], describe=["rating"], **QUICK)
    run.report("run.html")
    page = Path("run.html").read_text(encoding="utf-8")
    assert "Average rating is" not in page
    assert f"(12 of {is_high.sum()} known)" in page
    assert "high c" not in " ".join(run.titles.values()).lower()
    assert departures_of_run(Path(run.url)) == []


@pytest.mark.parametrize(
    "form",
    [
        lambda frame: frame.assign(band=pd.qcut(frame["a"], 2)),
        lambda frame: frame.assign(band=pd.Categorical(np.array([1, "x"], object)[GROUP])),
        lambda frame: polars.from_pandas(frame).with_columns(
            band=polars.Series(np.array(["x", "y"])[GROUP], dtype=polars.Categorical)
        ),
    ],
    ids=["intervals", "mixed", "polars"],
)
def test_a_frames_categories_are_categories(form, frame):
    assert set(cluster(form(frame), **QUICK).profiles["band top share"]) == {1}


def test_columns_are_named_by_their_labels(frame):
    rows = frame.assign(c=GROUP, d=GROUP, e=GROUP).set_axis(range(5), axis=1)
    rows.index = pd.cut(frame["a"], 3)
    settings = {"columns": rows.columns[:3], "kinds": {2: "category"}, "truth": 3, "exclude": [4]}
    run = cluster(rows, **settings, **QUICK)
    assert run.metrics["ari"] == 1
    np.testing.assert_array_equal(run.to_pandas([1])["1"], rows[1])


@pytest.mark.parametrize("axes", [["x_m", "y_m"], ["Easting", "Northing"]])
def test_a_long_thin_map_is_not_stretched(axes):
    towns = np.arange(120) % 6
    places = np.random.default_rng(0).normal(np.c_[5e5 + 3000 * towns, 0 * towns + 4e6], 300)
    run = cluster(pd.DataFrame(places, columns=axes), method="bee", k=6)
    assert same_partition(run.labels, towns)
