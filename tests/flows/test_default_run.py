"""With no options, each kind of table gets the answer that an analyst would give."""

import numpy as np
import pandas as pd
import pytest
from samples import blobs
from sklearn import datasets
from sklearn.metrics import adjusted_rand_score

from swarmcluster.clustering.core.errors import DataError
from swarmcluster.flows import Job, run_job
from swarmcluster.storage.errors import InputError


def step_of(run, name):
    return next(step["fields"] for step in run.transform["steps"] if step["name"] == name)


def spreads(run):
    return [step["fields"]["spread"] for step in run.transform["steps"] if step["name"] == "scale"]


def run(frame, name="run", **settings):
    frame.to_csv(f"{name}.csv", index=False)
    return run_job(Job.of(inputs=f"{name}.csv", output=f"{name}.zarr", overwrite=True, **settings))


def groups(n=900, width=3, k=3, seed=0):
    truth = np.arange(n) % k
    x = 8 * np.eye(k, width)[truth] + np.random.default_rng(seed).normal(size=(n, width))
    return pd.DataFrame(x).add_prefix("m"), truth


def customers(n=1500, seed=0):
    """A continuum: skewed amounts that follow one another, and a plan that follows them."""
    rng = np.random.default_rng(seed)
    zeal = rng.normal(size=n)
    return pd.DataFrame(
        {
            "customer_id": np.arange(1000, 1000 + n),
            "age": rng.integers(18, 80, n),
            "orders": np.ceil(np.exp(1 + 0.9 * zeal + 0.5 * rng.normal(size=n))),
            "spend": np.exp(5 + 1.2 * zeal + 0.5 * rng.normal(size=n)).round(2),
            "plan": np.array(["free", "plus", "pro"])[
                np.digitize(zeal + rng.normal(size=n) / 2, [0, 1])
            ],
            "gender": rng.choice(["f", "m"], n),
        }
    )


def agree(found, truth, least=0.99):
    return adjusted_rand_score(truth, found.labels) >= least


def test_a_continuum_is_cut_into_usable_segments():
    found = run(frame := customers())
    shares = found.profiles["share"]
    assert 3 <= len(shares) <= 10
    assert shares.between(0.02, 0.5).all()
    assert (found.method, found.job.method) == ("bee", "auto")
    assert "cuts, not natural groups" in found.verdict.text
    assert found.preparation["columns"] == ["age", "orders", "spend", "plan"]
    assert "unrelated" in found.preparation["left_out"]["gender"]
    assert "skewed orders, spend" in found.preparation["steps"][0]
    assert frame.groupby(found.labels).spend.sum().max() > frame.spend.sum() / 2


@pytest.mark.parametrize("column", ["spend", "age"])
def test_a_few_stray_values_decide_nothing(column):
    clean = run(frame := customers(400))
    frame.loc[[5, 50], column] = 10**9, 10**7
    assert agree(run(frame, "strays"), clean.labels, 0.85)


def test_a_stray_among_columns_in_one_unit_gets_no_segment():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(600, 4))).add_prefix("m")
    frame.loc[7, "m1"] = 99_999
    assert run(frame).profiles["share"].min() > 0.02


def test_a_panel_of_markers_needs_only_a_valley_to_be_in_groups():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3000, 8))
    x[:120, 0] += 7
    found = run(pd.DataFrame(5 * np.sinh(x)).add_prefix("m"), transform="arcsinh", scale="none")
    assert found.method == "ant"
    assert agree(found, np.arange(3000) < 120, 0.9)


def test_a_rare_far_population_is_no_stray():
    frame, truth = groups(6000, width=8, k=4)
    frame.loc[:14, "m7"] += 30
    truth[:15] = 9
    found = run(frame)
    assert found.preparation["steps"] == []
    assert not set(found.labels[:15]) & set(found.labels[15:])


@pytest.mark.parametrize(
    ("x", "truth"),
    [
        datasets.make_moons((600, 200), noise=0.06, random_state=0),
        datasets.make_circles((600, 200), noise=0.04, factor=0.5, random_state=0),
        datasets.make_blobs((700, 200), n_features=10, cluster_std=3, random_state=0),
    ],
)
def test_natural_groups_are_found_whatever_their_shape(x, truth):
    found = run(pd.DataFrame(x).add_prefix("m"))
    assert agree(found, truth, 0.97)
    assert found.verdict.label == "Natural groups, stable"


@pytest.mark.parametrize(("copies", "width", "noise"), [(25, 10, 1e-3), (8, 4, 1e-2)])
def test_near_duplicates_make_no_clusters(copies, width, noise):
    frame, truth = groups(300, width, k=4)
    x = np.tile(frame, (copies, 1))
    np.save("x.npy", x + noise * np.random.default_rng(1).normal(size=x.shape))
    assert agree(run_job(Job.of(inputs="x.npy", output="x.zarr")), np.tile(truth, copies))


def unrelated(n):
    rng = np.random.default_rng(1)
    return {
        "flags": {f"f{i}": (rng.random(n) < p) * 1 for i, p in enumerate((0.5, 0.2, 0.02))},
        "true or false": {"opted_in": rng.random(n) < 0.4},
        "a code": {"region": rng.choice([10, 20, 70], n)},
        "words": {"colour": rng.choice(["red", "green", "blue"], n)},
        "one fact twice": {"title": (s := rng.choice(["Mr", "Ms"], n)), "is_male": s == "Mr"},
        "a year": {"built": rng.integers(1950, 2020, n)},
        "an hour": {"hour": rng.integers(24, size=n)},
        "a nameless clock": {"t": np.sort(rng.uniform(0, 3e5, n))},
        "a clock for each file": {
            "Time": np.arange(n) // 7 % 50,
            "Cell_length": rng.integers(10, 60, n),
        },
    }


@pytest.mark.parametrize("kind", unrelated(1))
def test_unrelated_columns_are_named_and_split_nothing(kind):
    frame, truth = groups()
    found = run((10 * frame + 50).assign(**(extra := unrelated(900)[kind])))
    assert agree(found, truth)
    assert found.preparation["left_out"].keys() == extra.keys()
    assert all(repr(name) in " ".join(found.notices) for name in extra)


def test_an_instruments_own_columns_need_no_known_name():
    frame, truth = groups(1500, width=8, k=5)
    rng = np.random.default_rng(1)
    found = run(frame.assign(a=np.sort(rng.uniform(0, 1e4, 1500)), b=rng.integers(10, 60, 1500)))
    assert list(found.preparation["left_out"]) == ["a", "b"]
    assert agree(found, truth)


@pytest.mark.parametrize(
    "columns",
    [
        {"age": np.arange(18, 78), "price_per_day": 21_000 + 487 * (np.arange(60) * 7 % 60)},
        {
            "age": np.repeat(np.arange(20, 80), 10),
            "time_on_site": 25_000 + np.arange(600) ** 2 % 307,
        },
        {"children": np.random.default_rng(0).poisson(1.5, 600)},
    ],
)
def test_measurements_that_look_like_ids_dates_or_codes_are_features(columns):
    frame = groups(len(next(iter(columns.values()))))[0].assign(**columns)
    assert run(frame).preparation["columns"] == list(frame)


def test_named_columns_and_options_are_taken_as_given():
    frame = customers(300)
    found = run(frame, columns="spend,gender", scale="standard")
    assert found.preparation["columns"] == ["spend", "gender"]
    assert found.preparation["steps"] == ["encoded gender as 0 and 1", "standardised"]


@pytest.mark.parametrize(("n", "k", "questions"), [(900, 3, 8), (12_000, 3, 8), (600, 2, 12)])
def test_a_survey_of_categories_alone(n, k, questions):
    rng, answers = np.random.default_rng(0), np.array(["agree", "neutral", "disagree"])
    usual = answers[((truth := np.arange(n) % k)[:, None] + np.arange(questions)) % 3]
    given = np.where(rng.random(usual.shape) < 0.75, usual, rng.choice(answers, usual.shape))
    found = run(pd.DataFrame(given).add_prefix("q"))
    assert found.metrics["n_clusters"] == k
    assert agree(found, truth, 0.95)


def test_the_spelling_of_a_category_changes_nothing():
    clean = run(frame := customers(400))
    frame["plan"] = frame.plan.where(np.arange(400) % 3 > 0, " " + frame.plan.str.upper())
    np.testing.assert_array_equal(run(frame, "typed").labels, clean.labels)


def test_text_that_only_begins_like_a_category_is_left_out():
    frame, truth = groups(6000)
    found = run(frame.assign(note=["none yet"] * 4500 + [f"call {i}" for i in range(1500)]))
    assert found.preparation["left_out"] == {"note": "text"}
    assert agree(found, truth)


def test_gaps_are_filled_from_like_rows_and_flagged():
    frame, truth = groups(1500, width=4)
    gaps = np.zeros(frame.shape, bool)
    gaps[np.arange(300), np.arange(300) % 4] = gaps[-1, :3] = True
    found = run(frame.mask(gaps))
    assert found.labels[-1] == -2
    assert adjusted_rand_score(truth[:-1], found.labels[:-1]) > 0.99
    np.testing.assert_array_equal(found.outputs["filled"][:], np.arange(1500) < 300)
    assert "filled in 300 rows" in found.notices[0]
    again = run_job(Job.of(inputs="run.csv", model=found.url, output="again.zarr"))
    np.testing.assert_array_equal(again.labels, found.labels)
    assert again.stability == found.stability


def places(centres, n=600):
    truth = np.arange(n) % len(centres)
    x = np.array(centres)[truth] + 1.5 * np.random.default_rng(0).normal(size=(n, 2))
    return x[:, 0], (x[:, 1] + 180) % 360 - 180, truth


@pytest.mark.parametrize(
    "names", [("latitude", "longitude"), ("Lat", "Lng"), ("pickupLat", "pickupLon")]
)
def test_places_are_clustered_on_the_sphere(names):
    latitude, longitude, truth = places([(-17, 180), (35, 139), (-33, -70)])
    size = np.random.default_rng(1).normal(size=600)
    found = run(pd.DataFrame({names[1]: longitude, "size": size, names[0]: latitude}))
    assert agree(found, truth)
    assert (found.transform["metric"], list(found.preparation["left_out"])) == (
        "haversine",
        ["size"],
    )
    ax = found.plot("map").axes[0]
    assert (ax.get_xlabel(), ax.get_ylabel()) == names[::-1]
    north, south = (ax.collections[found.labels[row]].get_offsets() for row in (1, 2))
    assert north[:, 1].min() > south[:, 1].max()
    assert np.ptp(ax.collections[found.labels[0]].get_offsets()[:, 0]) < 20


def test_a_place_among_many_measurements_is_one_feature():
    latitude, longitude, truth = places([(-17, 180), (35, 139), (-33, -70)])
    latitude[0] = 999
    found = run(groups(600)[0].assign(lat=latitude, lon=longitude))
    assert agree(found, truth)
    assert found.preparation["steps"][0] == "took lat and lon as a place"
    assert found.outputs["filled"][:2].tolist() == [True, False]


def test_haversine_by_request():
    latitude, longitude, truth = places([(-17, 180), (35, 139)])
    assert agree(run(pd.DataFrame({"a": latitude, "b": longitude}), metric="haversine"), truth)
    with pytest.raises(DataError, match="in that order"):
        run(pd.DataFrame({"b": longitude, "a": latitude}), metric="haversine")


def test_a_parameter_means_the_ant_method_unless_one_is_named():
    assert Job.of(inputs="a", output="b", set={"noise": True}).method == "ant"
    with pytest.raises(InputError, match="choose that with --method"):
        Job.of(inputs="a", output="b", method="auto", set={"noise": True})


@pytest.mark.parametrize("method", ["auto", "fuzzy"])
def test_a_method_without_a_hierarchy_is_cut_again_from_its_stored_rows(method, command, tmp_path):
    run(customers(400), method=method)
    (tmp_path / "run.csv").unlink()
    assert "400 rows in 7 clusters" in command("recut run.zarr -k 7 -o seven.zarr").stdout


def test_the_summary_opens_with_a_verdict_that_owns_up(command, write_table):
    write_table("ball.csv", np.random.default_rng(0).normal(size=(400, 10)))
    assert (
        ", unstable. " in command("run ball.csv -o a.zarr --method bee -k 6").stdout.splitlines()[1]
    )
    write_table("blobs.csv", blobs(400)[0])
    lines = command("run blobs.csv -o b.zarr").stdout.splitlines()
    assert lines[1].startswith("Natural groups, stable.")
    assert any(line.split()[:2] == ["Method", "ant:"] for line in lines)


def replaced(frame, seed):
    rng = np.random.default_rng(seed)
    rows, changed = rng.choice(len(frame), len(frame) // 100, replace=False), frame.copy()
    for name in frame.columns.difference(["customer_id"]):
        changed.loc[rows, name] = rng.choice(frame[name].to_numpy(), len(rows))
    return changed, rows


@pytest.mark.parametrize(
    "frame",
    [customers(500), datasets.load_digits(as_frame=True).data[:900]],
    ids=["cuts", "groups"],
)
def test_refits_hold_still_when_the_rows_hardly_change(frame):
    before = first = run(frame, "day0")
    for day in (1, 2, 3):
        frame, rows = replaced(frame, day)
        after = run(frame, f"day{day}", previous=before.url)
        assert np.delete(after.labels != before.labels, rows).mean() < 0.02
        assert (after.method, after.metrics["n_clusters"]) == (
            first.method,
            first.metrics["n_clusters"],
        )
        np.testing.assert_array_equal(spreads(after), spreads(first))
        before = after


def test_a_stray_does_not_upset_a_refit():
    before = run(frame := customers(500))
    frame.loc[3, "age"] = 10**9
    assert np.mean(run(frame, "next", previous=before.url).labels != before.labels) < 0.02


def test_a_new_unit_calls_for_a_new_preparation():
    before = run(frame := customers(500))
    after = run(frame.assign(spend=100 * frame.spend), "cents", previous=before.url)
    assert step_of(after, "skew")["cofactors"].max() == pytest.approx(
        100 * step_of(before, "skew")["cofactors"].max()
    )
    assert agree(after, before.labels, 0.9)


def test_a_refit_follows_a_cluster_that_splits():
    frame, truth = groups(1200, width=4)
    before, halves = run(frame), np.where(np.arange(1200) % 2, 5, -5) * (truth == 0)
    after = run(frame.assign(m3=frame.m3 + halves), "split", previous=before.url)
    assert agree(after, truth + 10 * halves)
    np.testing.assert_array_equal(after.labels[truth > 0], before.labels[truth > 0])
