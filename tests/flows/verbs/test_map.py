"""`--map` gives every row a place, which lasts through predictions, edits and refits."""

import numpy as np
import pandas as pd
import pytest
from declared import departures_of_run
from sklearn.datasets import load_digits
from sklearn.neighbors import KNeighborsClassifier

from swarmcluster import cluster, open_run

DIGITS, CLASSES = load_digits(return_X_y=True)
IS_OLD = (CLASSES != 4) & (np.arange(len(CLASSES)) % 3 > 0)


def places(run):
    return run.to_pandas()[["map_x", "map_y"]].to_numpy(float)


@pytest.fixture(scope="module")
def mapped():
    return cluster(DIGITS[IS_OLD], method="bee", k=9, map=True)


def test_a_prediction_lands_among_its_like_and_outlasts_its_model(mapped, tmp_path):
    is_new = ~IS_OLD & (CLASSES != 4)
    by_place = KNeighborsClassifier().fit(places(mapped), CLASSES[IS_OLD])
    assert by_place.score(places(mapped.predict(DIGITS[is_new])), CLASSES[is_new]) > 0.93
    saved = mapped.predict(DIGITS[:5]).save(tmp_path / "new.zarr")
    np.testing.assert_array_equal(places(saved.predict(DIGITS[IS_OLD])), places(mapped))


def test_a_recut_and_an_edit_keep_the_map(mapped):
    np.testing.assert_array_equal(places(mapped.recut(4).merge([0, 1])), places(mapped))


def test_a_refit_keeps_old_rows_in_place_and_makes_room_for_a_new_group(mapped):
    xy = places(cluster(DIGITS, previous=mapped))
    np.testing.assert_allclose(xy[IS_OLD], places(mapped), atol=1e-5)
    found = KNeighborsClassifier(15).fit(xy, CLASSES).predict(xy)
    assert np.mean(found[CLASSES == 4] == 4) > 0.9
    assert np.mean(found == CLASSES) > 0.95
    assert "map_x" not in cluster(DIGITS[:300], previous=mapped, map=False).outputs


def test_a_refit_of_rows_that_have_all_changed_keeps_the_picture(mapped):
    changed = np.random.default_rng(0).normal(DIGITS[IS_OLD], 0.5)
    moves = np.linalg.norm(places(cluster(changed, previous=mapped)) - places(mapped), axis=1)
    assert np.quantile(moves, 0.95) < 0.05 * np.ptp(places(mapped))


def test_the_report_shows_the_stored_map(mapped):
    shown = np.concatenate([one.get_offsets() for one in mapped.plot("map").axes[0].collections])
    assert {*map(tuple, shown)} <= {*map(tuple, places(mapped))}


def test_the_command_maps_the_same_on_processes_and_leaves_rows_set_aside_empty(command):
    frame = pd.DataFrame(DIGITS[:400, 18:23], columns=[*"abcde"])
    frame.loc[7, "a"] = np.inf
    frame.to_parquet("data.parquet")
    command("run data.parquet -o here.zarr --method bee -k 3 --map")
    command("run data.parquet -o there.zarr --method bee -k 3 --map --scheduler processes")
    command("export there.zarr rows.csv")
    exported = pd.read_csv("rows.csv")[["map_x", "map_y"]].to_numpy(np.float32)
    np.testing.assert_array_equal(exported, places(open_run("here.zarr")))
    assert np.flatnonzero(np.isnan(exported[:, 0])).tolist() == [7]
    assert departures_of_run(open_run("there.zarr").url) == []


def test_places_keep_their_geography():
    rng = np.random.default_rng(0)
    towns = pd.DataFrame({"lat": rng.uniform(40, 60, 200), "lon": rng.uniform(-9, 30, 200)})
    run = cluster(towns, k=3, map=True)
    np.testing.assert_allclose(places(run), towns[["lon", "lat"]], atol=1e-3)
    np.testing.assert_allclose(places(run.predict(towns[:3])), places(run)[:3])
