"""Released versions' other kinds of run: micro-clusters, a prediction, a refit with `--previous`.

Each release made its archive, with the labels that its own `predict` and `recut` gave.
"""

import shutil
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from declared import departures_of_run

from swarmcluster import open_run
from swarmcluster.clustering.text.tfidf import tfidf
from swarmcluster.storage.store.migrations.steps import migrate_part

NO_STEPS = {
    **dict.fromkeys(["fill", "centre", "components", "reduction", "offset"]),
    **{"function": "none", "cofactor": 5.0, "metric": "cosine", "levels": []},
    "layout": {"text": "text", "features": []},
}


@pytest.fixture
def expected():
    with tarfile.open(Path(__file__).with_name("released") / "v1-kinds.tar.xz") as packed:
        packed.extractall(filter="data")
    return pd.read_csv("labels.csv")


def test_they_open_in_todays_form_and_stay_as_they_are(expected, command, disk):
    before = disk()
    for name in ("micro", "wide", "next", "predicted"):
        assert departures_of_run(Path(f"{name}.zarr").resolve()) == []
    assert "previous" in open_run("next.zarr").record["stages"]
    assert open_run("next.zarr").changes["ids"]["shared"] == 200
    assert open_run("wide.zarr").estimator.max_nodes == 12_000_000
    assert command("export predicted.zarr -").stdout.count("\n") == 201
    assert disk() == before


def test_they_predict_and_recut_as_their_release_did(expected, command):
    command("predict micro.zarr new.csv -o again.zarr")
    np.testing.assert_array_equal(open_run("again.zarr").labels, expected["predicted"])
    assert np.flatnonzero(open_run("again.zarr").outputs["far"][:]).tolist() == [0]  # its a is 99
    command("recut wide.zarr -k 20 -o finer.zarr")
    np.testing.assert_array_equal(open_run("finer.zarr").labels, expected["recut"])


def test_the_microclusters_of_version_2_predict_as_their_release_did(command):
    with tarfile.open(Path(__file__).with_name("released") / "v2-micro.tar.xz") as packed:
        packed.extractall(filter="data")
    assert departures_of_run(Path("micro.zarr").resolve()) == []
    command("predict micro.zarr micro-new.npy -o again.zarr")
    expected, run = pd.read_csv("labels.csv"), open_run("again.zarr")
    np.testing.assert_array_equal(run.labels, expected["micro"])
    np.testing.assert_allclose(run.outputs["distance"][:], expected["micro_distance"], rtol=1e-6)
    Path("micro.zarr/zarr.json").write_text("")  # the root then no longer says its version
    assert open_run("micro.zarr").estimator.micro_["lookup"]["probes"] == 4


@pytest.fixture
def prepared_by_version_2():
    with tarfile.open(Path(__file__).with_name("released") / "v2-preparation.tar.xz") as packed:
        packed.extractall(filter="data")
    return pd.read_csv("predicted.csv")


@pytest.mark.parametrize("name", ["default", "options", "place", "sparse", "edited"])
def test_each_step_of_version_2_gives_the_rows_that_it_gave(name, prepared_by_version_2, command):
    """The place's two columns lie apart and reversed, among categories, skew, strays and gaps."""
    assert departures_of_run(Path(f"{name}.zarr").resolve()) == []
    command(f"predict {name}.zarr new.{'npz' if name == 'sparse' else 'csv'} -o again.zarr")
    run, expected = open_run("again.zarr"), prepared_by_version_2
    np.testing.assert_array_equal(run.labels, expected[name])
    np.testing.assert_allclose(run.outputs["distance"][:], expected[f"{name} distance"], atol=1e-5)
    assert open_run(f"{name}.zarr").recut(2).metrics["n_clusters"] == 2


def test_a_refit_keeps_the_transform_of_version_2(prepared_by_version_2, command):
    command("run data.csv -o next.zarr --method bee -k 3 --previous default.zarr")
    before, after = open_run("default.zarr"), open_run("next.zarr")
    np.testing.assert_equal(after.transform["steps"], before.transform["steps"])
    np.testing.assert_array_equal(after.labels, before.labels)


def test_the_splits_of_version_2_hold_in_a_refit_and_an_edit(prepared_by_version_2, command):
    edited = open_run("edited.zarr")
    command("run data.csv -o next.zarr --method bee -k 3 --previous edited.zarr")
    assert open_run("next.zarr").edits == edited.edits
    np.testing.assert_array_equal(edited.rename({0: "Core"}).labels, edited.labels)


def test_a_prediction_of_version_2_opens_without_its_model(prepared_by_version_2, command):
    shutil.rmtree("edited.zarr")
    run = open_run("prediction.zarr")
    assert run.edits == [
        {"from": [0, 1], "to": [0]},
        {"from": [0], "to": [0, 3]},
        {"from": [2], "to": [2, 4]},
    ]
    np.testing.assert_array_equal(run.to_pandas()["cluster"], prepared_by_version_2["edited"])
    command("report prediction.zarr")


def test_an_old_vocabulary_weighs_words_as_its_release_did():
    old = {"terms": ["price", "doe", "der"], "columns": np.arange(3), "weights": np.ones(3, "f4")}
    transform = NO_STEPS | {"vocabulary": None, "embedding": {"vocabulary": old}}
    (words,) = migrate_part("transform", transform, dict, 1)["encoders"]
    vocabulary = words["fields"]["embedding"]["vocabulary"]
    row = np.array([1 + np.log(2), 0, 1])
    found = tfidf(["Prices price does der"], vocabulary).toarray()[0]
    np.testing.assert_allclose(found, row / np.linalg.norm(row), rtol=1e-6)


def test_an_old_vocabulary_drops_korean_grammar_as_its_release_did():
    old = {"terms": ["축구", "에서", "우리"], "columns": np.arange(3), "weights": np.ones(3, "f4")}
    transform = NO_STEPS | {"vocabulary": old, "embedding": None}
    vocabulary = migrate_part("transform", transform, dict, 1)["keywords"]
    found = tfidf(["우리는 축구에서", "우리나라", None], vocabulary).toarray()
    np.testing.assert_array_equal(found, [[1, 0, 0], [0, 0, 1], [0, 0, 0]])
