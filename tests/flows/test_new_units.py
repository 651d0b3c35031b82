"""A kind of column, an output and a verb are each one module and one line in a table.

This file stands for the three modules, and the tests add the lines.
"""

import importlib.util
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from samples import same_partition
from typer.testing import CliRunner

from swarmcluster import cluster, open_run
from swarmcluster.cli import commands
from swarmcluster.clustering.core.rows import read
from swarmcluster.flows.columns.encoder import COLUMNS, Encoder, Role
from swarmcluster.flows.columns.kinds import KINDS
from swarmcluster.flows.record.outputs import OUTPUTS, Output
from swarmcluster.flows.stages import (
    choose,
    ingest,
    label,
    number,
    prepare,
    reuse,
    score,
    stability,
    write,
)
from swarmcluster.flows.verbs.on_run import plan_on_run
from swarmcluster.flows.verbs.table import VERBS, Verb


@dataclass(frozen=True)
class TimeOfDay(Encoder):
    role = Role.FIXED

    @classmethod
    def recognises(cls, name, sample):
        return pa.types.is_string(sample.type) and sample.to_pandas().str.match(r"\d\d:\d\d$").any()

    def transform(self, values):
        times = pd.to_datetime(values.to_pandas(), format="%H:%M", errors="coerce")
        angles = (times.dt.hour + times.dt.minute / 60).to_numpy() * np.pi / 12
        return np.column_stack([np.sin(angles), np.cos(angles)])

    def names(self):
        return [f"{self.columns[0]} sine", f"{self.columns[0]} cosine"]

    def describe(self):
        return f"put {COLUMNS} on a circle"


@pytest.mark.parametrize("beside", [{}, {"spend": np.cos(np.arange(300)) / 99}])
def test_a_kind_of_column(beside, monkeypatch, command, small_blocks):
    monkeypatch.setitem(KINDS, "time", f"{__name__}:TimeOfDay")
    is_noon = np.arange(300) % 2
    minutes = (720 * is_noon + np.random.default_rng(0).integers(-40, 40, 300)) % 1440
    times = [f"{minute // 60:02}:{minute % 60:02}" for minute in minutes]
    frame = pd.DataFrame({"id": range(300), "at": ["", *times[1:]], **beside})
    frame.to_csv("data.csv", index=False)
    summary = command("run data.csv -o run.zarr --method bee -k 2 --no-impute --scale none").stdout
    run = open_run("run.zarr")
    assert "put at on a circle" in summary
    assert run.labels[0] == -2
    assert same_partition(run.labels[1:], is_noon[1:])  # the night's hours are on both sides of 0
    assert sorted(run.profiles["at cosine mean"].round()) == [-1, 1]
    np.testing.assert_array_equal(run.predict(frame.rename(columns=str.upper)).labels, run.labels)
    assert list(run.to_pandas(["at"])["at"][1:]) == times[1:]
    command("run data.csv -o next.zarr --no-impute --scale none --previous run.zarr")
    command("report next.zarr")


def blocks(plan, parts):
    return [partial(_squared, block) for block in parts.numbered["outputs"]["distance"]]


def _squared(distances):
    return read(distances) ** 2


def test_an_output(monkeypatch, small_blocks):
    monkeypatch.setitem(OUTPUTS, "squared", Output("float32", -1, made_by=f"{__name__}:blocks"))
    x = np.random.default_rng(0).normal(size=(600, 2))
    x[300] = np.nan
    fitted = cluster(x, method="bee", k=3)
    for run in (fitted, fitted.predict(x), fitted.recut(2), fitted.merge([0, 1])):
        frame = run.to_pandas()
        np.testing.assert_allclose(frame["squared"], frame["distance"] ** 2)
        assert run.outputs["squared"][300:301] == -1


def plan(run, **settings):
    return plan_on_run("reset", run, settings)


def stages(plan):
    copied = [ingest.COPY, prepare.COPY, choose.COPY, reuse.COPY]
    return [*copied, label.FITTED_ROWS, number.ANEW, write.OUTPUTS, score.SCORE, stability.MEASURE]


def test_a_verb(monkeypatch, truth):
    monkeypatch.setitem(VERBS, "reset", Verb(__name__, "Undo a run's edits."))
    first = cluster("data.csv", method="bee", k=4)
    edited = first.merge([0, 1], output="edited.zarr")
    np.testing.assert_array_equal(edited.apply("reset").labels, first.labels)

    fresh = importlib.util.module_from_spec(commands.__spec__)  # as a new process would find it
    commands.__spec__.loader.exec_module(fresh)
    assert CliRunner().invoke(fresh.app, ["reset", "edited.zarr", "-o", "new.zarr"]).exit_code == 0
    assert (open_run("new.zarr").kind, open_run("new.zarr").edits) == ("reset", [])
