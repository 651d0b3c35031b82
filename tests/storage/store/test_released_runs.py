"""Runs that released versions stored keep opening, whole.

An archive is made once, when its format version is released, by running this file. It is never made
again: a later format needs a migration that keeps these tests passing.
"""

import tarfile
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from declared import departures_of_run

from swarmcluster import open_run
from swarmcluster.flows import Job, run_job
from swarmcluster.storage.store.migrations.steps import FORMAT_VERSION

ARCHIVES = Path(__file__).with_name("released")
JOBS = {
    **{name: {"method": name, "columns": ["a", "b", "kind"]} for name in ("bee", "fuzzy")},
    "ant": {"method": "ant", "columns": ["a", "b", "kind"], "map": True},
    "som": {"method": "som", "columns": ["a", "b"], "transform": "log1p", "components": 2},
    "overlap": {"method": "overlap", "text": "text", "map": True},
}


def test_every_format_has_an_archive():
    assert all((ARCHIVES / f"v{n + 1}.tar.xz").exists() for n in range(FORMAT_VERSION))


@pytest.mark.parametrize("name", JOBS)
@pytest.mark.parametrize("archive", sorted(ARCHIVES.glob("v?.tar.xz")), ids=lambda path: path.name)
def test_a_released_run_serves_every_command(archive, name, command):
    with tarfile.open(archive) as packed:
        packed.extractall(filter="data")
    expected = pd.read_csv("labels.csv")[name]
    np.testing.assert_array_equal(open_run(f"{name}.zarr").labels, expected)
    assert departures_of_run(Path(f"{name}.zarr").resolve()) == []

    command(f"predict {name}.zarr data.csv -o again.zarr")
    command("export again.zarr out.csv")
    np.testing.assert_array_equal(pd.read_csv("out.csv")["cluster"], expected)
    monitoring = open_run("again.zarr").monitoring
    assert (monitoring["drifted"], monitoring["ids"]["moved"]) == ([], 0)
    pd.read_csv("data.csv").assign(a=0, text=lambda frame: frame["text"][0]).to_csv(
        "zeroed.csv", index=False
    )
    assert "1 column has drifted" in command(f"predict {name}.zarr zeroed.csv -o 0.zarr").stderr
    command(f"report {name}.zarr")
    command(f"explore {name}.zarr")
    assert "3 groups of kind" in command(f"compare {name}.zarr kind --columns a").stdout
    assert len(command(f"duplicates {name}.zarr data.csv --within 0").stdout.splitlines()) >= 90
    assert len(command(f"similar {name}.zarr --ids 001 -n 2").stdout.splitlines()) == 3
    command(f"run data.csv -o next.zarr --id id --columns a,b -k 3 --previous {name}.zarr")
    if name in ("ant", "som", "overlap"):
        command(f"recut {name}.zarr -k 2 -o two.zarr")
        assert open_run("two.zarr").labels.max() == 1
    is_before_3 = archive.name < "v3"
    exported = pd.read_csv("out.csv")
    assert ("cluster_fine" in exported) == (name not in ("bee", "fuzzy") and not is_before_3)
    assert ("map_x" in exported) == (JOBS[name].get("map", False) and not is_before_3)
    if name in ("som", "overlap"):
        assert (open_run(f"{name}.zarr").estimator.level_parents() is None) == is_before_3
        for later in ("next.zarr", "two.zarr"):
            assert 0 in open_run(later).outputs["cluster_fine"][:]


def make_archive():
    rng, group = np.random.default_rng(0), np.arange(90) % 3
    words = ["goal match team coach", "bank rate loan share", "rain wind storm cloud"]
    table = pd.DataFrame({"id": [f"{i:03}" for i in range(90)], "kind": np.array([*"xyz"])[group]})
    table[["a", "b"]] = (rng.normal(size=(90, 2)) + 20 * np.eye(3, 2)[group] + 10).round(2)
    table["text"] = [" ".join(rng.choice(words[g].split(), 6)) for g in group]
    table.loc[7, "a"] = np.nan
    table.to_csv("memory://data.csv", index=False)  # a run records where its input was
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(f"{folder}/data.csv", index=False)
        labels = {
            name: run_job(
                Job(inputs="memory://data.csv", output=f"{folder}/{name}.zarr", id="id", k=3, **job)
            ).labels
            for name, job in JOBS.items()
        }
        pd.DataFrame(labels).to_csv(f"{folder}/labels.csv", index=False)
        with tarfile.open(ARCHIVES / f"v{FORMAT_VERSION}.tar.xz", "x:xz") as packed:
            for path in sorted(Path(folder).iterdir()):
                packed.add(path, path.name)


if __name__ == "__main__":
    make_archive()
