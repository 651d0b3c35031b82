"""Columns of units, times, scales and tags, and codes for gaps, through whole runs."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from samples import same_partition
from sklearn.metrics import adjusted_rand_score

from swarmcluster import cluster
from swarmcluster.clustering.core.errors import DataError
from swarmcluster.storage.errors import InputError

QUICK = {"method": "bee", "k": 3}
N = 240
GROUP = np.arange(N) % 3


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def members(rng):
    pools = [["kayak", "tent", "rope"], ["opera", "ballet", "jazz"], ["chess", "robots", "math"]]
    return pd.DataFrame(
        {
            "weight": [f"{x:.1f} kg" for x in 60 + 15 * GROUP + rng.normal(size=N)],
            "hour": (8 * GROUP + rng.integers(-1, 2, N)) % 24,
            "visit": [f"{1 + g}h {rng.integers(20)}m" for g in GROUP],
            "size": np.array(["S", "M", "L"])[GROUP],
            "likes": [";".join(rng.choice(pools[g], 2, replace=False)) for g in GROUP],
            "age": rng.normal(40, 10, N),
        }
    )


def by_group(run):
    """The profiles in the order of the true groups."""
    assert same_partition(run.labels, GROUP)
    return run.profiles.set_index("cluster").loc[run.labels[:3]]


def test_results_are_in_the_terms_of_the_input(members):
    members.to_csv("members.csv", index=False)
    run = cluster("members.csv", **QUICK)
    profiles = by_group(run)
    np.testing.assert_allclose(profiles["weight mean"], [60, 75, 90], atol=0.5)
    np.testing.assert_allclose(profiles["visit mean"], [1.16, 2.16, 3.16], atol=0.05)
    assert profiles["hour typical"].iloc[0][:2] in ("23", "00")
    assert list(profiles["size typical"]) == ["S", "M", "L"]
    assert list(profiles["likes=opera share"] > 0) == [False, True, False]
    assert "ranked size from S to L" in run.preparation["steps"]
    run.report("report.html")
    page = Path("report.html").read_text(encoding="utf-8")
    assert " kg" in page
    assert "cosine" not in page
    assert run.table.read(0, ["weight"])[0].to_pylist() == list(members["weight"])

    grams = [f"{1000 * float(cell[:-3]):.0f} g" for cell in members["weight"]]
    new = members.assign(weight=["heavy", *grams[1:]], likes=members["likes"].str.split(";"))
    again = run.predict(new)
    np.testing.assert_array_equal(again.labels, run.labels)
    assert any("1 cell that could not be read" in one and "heavy" in one for one in again.notices)
    with pytest.raises((InputError, DataError), match="No cell of 'weight'"):
        run.predict(members.assign(weight="3 km"))


@pytest.mark.parametrize(
    ("name", "title"),
    [("hour", "hour around 00:00"), ("month", "month around january"), ("likes", "kayak")],
)
def test_a_kind_holds_its_own_beside_noise(name, title, members, rng):
    frame = members.assign(month=(4 * GROUP + rng.integers(-1, 2, N)) % 12 + 1)
    run = cluster(frame[[name, "age"]], **QUICK)
    assert adjusted_rand_score(run.labels, GROUP) > 0.9
    assert title in run.titles[run.labels[0]].lower()


def test_units_follow_the_decimal_mark_of_the_file(rng):
    def written(name, mark, **others):
        cells = [f"{1 + g}{mark}{500 + row % 7}" for row, g in enumerate(GROUP)]
        columns = {"weight": [f"{x} kg" for x in cells], "wait": [f"{x} h" for x in cells]}
        pd.DataFrame({"id": range(N)} | columns | others).to_csv(
            name, sep=";", decimal=mark, index=False
        )
        return name

    x = GROUP + rng.normal(0, 0.1, N).round(2)
    run = cluster(written("de.csv", ",", x=x), **QUICK)
    means = by_group(run)[["weight mean", "wait mean"]].T
    np.testing.assert_allclose(means, [[1.5, 2.5, 3.5]] * 2, atol=0.01)
    np.testing.assert_array_equal(run.predict(written("en.csv", ".", x=x)).labels, run.labels)
    run = cluster(written("units.csv", ",", way=[f"{g},5 km" for g in GROUP]), **QUICK)
    assert run.profiles["weight mean"].max() < 4
    with pytest.raises(InputError, match=r"column 'weight'.*--decimal"):
        cluster(written("neither.csv", ","), **QUICK)
    assert cluster("neither.csv", decimal=".", **QUICK).profiles["weight mean"].min() > 1000


def test_a_file_may_lack_a_column_of_a_kind(members):
    members.to_csv("a.csv", index=False)
    members.drop(columns="size").head(9).to_csv("b.csv", index=False)
    run = cluster(["a.csv", "b.csv"], **QUICK)
    assert same_partition(run.labels, np.append(GROUP, GROUP[:9]))


def test_scales_and_tags_of_noise_do_not_decide_and_are_described(members, rng):
    noise = pd.DataFrame({"hour": rng.integers(24, size=N), "size": rng.choice([*"SML"], N)})
    noise["likes"] = [";".join(rng.choice([*"abcdefghij"], 3, replace=False)) for _ in range(N)]
    x, y = (3 * np.eye(3)[GROUP, :2] + rng.normal(0, 0.2, (N, 2))).T
    run = cluster(noise.assign(x=x, y=y, weight=members["weight"]), describe=["weight"], **QUICK)
    assert run.preparation["left_out"].keys() == {"hour", "size", "weight"}
    profiles = by_group(run)
    np.testing.assert_allclose(profiles["weight mean"], [60, 75, 90], atol=0.5)
    assert {"hour typical", "size typical"} <= set(profiles)


def test_a_frames_categories_are_categories_in_their_order(members):
    stages = ["seed", "growth", "exit"]
    frame = members[["age"]].assign(
        branch=pd.Categorical(np.array([101, 900, 102])[GROUP]),
        stage=pd.Categorical.from_codes(GROUP, stages, ordered=True),
        band=pd.cut(GROUP * 9, [-1, 5, 10, 20]),
        x=GROUP + members["age"] / 20,
    )
    run = cluster(frame, columns=[*frame], **QUICK)
    assert list(by_group(run)["branch top"]) == ["101", "900", "102"]
    assert "ranked stage from seed to exit" in run.preparation["steps"]
    assert "ranked band from (-1, 5] to (10, 20]" in run.preparation["steps"]
    enum = pl.Series(np.array(stages)[GROUP][::-1], dtype=pl.Enum(stages))
    run = cluster(pl.DataFrame({"stage": enum}), **QUICK)
    assert "ranked stage from seed to exit" in run.preparation["steps"]


def test_codes_are_gaps_in_fits_profiles_and_predictions(rng):
    x = 6 * np.eye(3)[GROUP] @ rng.permutation(np.eye(3, 6) + np.eye(3, 6, 3), axis=1)
    frame = pd.DataFrame(x + 20 + rng.normal(0, 0.5, x.shape), columns=[*"abcde", "spend"])
    frame["rating"] = 1 + GROUP
    coded = frame.mask(rng.random(frame.shape) < 0.04, -999).assign(b=frame["b"])
    run = cluster(coded, describe=["rating"], **QUICK)
    assert run.notices[0].startswith("In 'a', 'c', 'd', 'e', 'rating', 'spend', -999 counts as")
    profiles = by_group(run)
    np.testing.assert_allclose(profiles["rating mean"], [1, 2, 3])
    assert profiles["a mean"].min() > 19
    assert profiles["spend share of total"].min() > 0.25
    np.testing.assert_array_equal(run.predict(frame[:3].assign(b=-999)).labels, run.labels[:3])
    assert -999 in run.table.read(0, ["a"])[0].to_pylist()
    assert "a" not in cluster(coded, kinds={"a": "number"}, **QUICK).transform["codes"]


def test_places_at_zero_are_set_aside(rng):
    places = 50 + 0.01 * np.eye(3)[GROUP, :2] + rng.normal(0, 1e-4, (N, 2))
    places[:6] = 0
    run = cluster(pd.DataFrame(places, columns=["lat", "lon"]), **QUICK)
    assert (run.labels[:6] == -2).all()
    assert same_partition(run.labels[6:], GROUP[6:])


@pytest.mark.parametrize(
    ("cells", "kinds", "message"),
    [
        ([str(np.arange(2000.0) + row) for row in range(30)], {}, "abridged"),
        (["ant", "bee", "fly"] * 10, {"x": "ordered"}, "order of 'x' is not known"),
        (["ant", "bee", "fly"] * 10, {"x": "duration"}, "No cell of 'x' is a duration"),
    ],
)
def test_what_cannot_be_read_is_refused(cells, kinds, message):
    with pytest.raises((InputError, DataError), match=message):
        cluster(pd.DataFrame({"x": cells}), kinds=kinds, **QUICK)
