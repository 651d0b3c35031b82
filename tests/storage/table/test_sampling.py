"""Columns are judged alike however the rows are ordered and divided."""

import os

import numpy as np
import pandas as pd
import pytest

from swarmcluster.flows.columns.inference.layout import ColumnRules
from swarmcluster.storage.errors import InputError
from swarmcluster.storage.options import InputOptions
from swarmcluster.storage.table import portions, reading, sampling
from swarmcluster.storage.table.ingest import Workers, ingest
from swarmcluster.storage.table.probe import probe

RNG, N = np.random.default_rng(0), 1200
EARLY = np.arange(N) < 300
# Each of the last four would be taken for something else by its first rows.
FRAME = pd.DataFrame(
    {
        "x": RNG.random(N),
        "size": np.where(EARLY, RNG.choice(["8", "10"], N), RNG.choice(["S", "M"], N)),
        "remark": np.where(EARLY, "fine", [f"call {i} back" for i in range(N)]),
        "bonus": np.where(EARLY, np.nan, RNG.random(N)),
        "visits": np.where(EARLY, np.arange(N), RNG.integers(50, size=N)),
    }
)


@pytest.fixture(autouse=True)
def _with_small_samples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sampling, "SAMPLE_ROWS", 256)


def look_at(path):
    return probe([path], ColumnRules(InputOptions())).look


def in_files(frame, n_files, suffix):
    os.mkdir(suffix)
    for number, rows in enumerate(np.array_split(np.arange(len(frame)), n_files)):
        getattr(frame.iloc[rows], f"to_{suffix}")(f"{suffix}/{number:02}.{suffix}", index=False)
    return suffix


def test_a_small_input_gives_one_sample_in_any_order():
    FRAME.to_csv("a.csv", index=False)
    in_files(FRAME.sample(frac=1, random_state=0).iloc[:, ::-1], 3, "csv")
    a, b = (pd.DataFrame(look_at(path).sample)[[*FRAME]] for path in ("a.csv", "csv"))
    assert len(a) == 256
    assert sorted(a.to_numpy().tolist()) == sorted(b.to_numpy().tolist())


@pytest.mark.parametrize(("suffix", "n_files"), [("csv", 1), ("csv", 12), ("parquet", 12)])
def test_what_a_large_input_shows_late_counts(suffix, n_files, read, small_batches):
    layout = read(in_files(FRAME, n_files, suffix), block_rows=512).layout
    forms = {feature.name: feature.form for feature in layout.features}
    assert forms == {"x": "number", "size": "category", "bonus": "number", "visits": "number"}
    assert [*layout.left_out] == ["remark"]


def test_a_file_that_can_seek_is_judged_rightly_at_once(small_batches, monkeypatch):
    monkeypatch.setattr(reading, "FIRST_ROWS", 16)
    FRAME.to_parquet("a.parquet", row_group_size=100)
    steps = []

    def counting(step, function, items):
        steps.append(step)
        return [*map(function, items)]

    look = look_at("a.parquet")
    table = ingest(["a.parquet"], os.path.abspath("t"), look.rules, 512, Workers(counting), look)
    assert table.layout == look.layout
    assert steps.count("reading files") == 1


def test_the_sample_does_not_depend_on_the_portions(read, small_batches, monkeypatch):
    FRAME.to_parquet("a.parquet", row_group_size=100)
    monkeypatch.setattr(reading, "FIRST_ROWS", 16)
    samples, layout = [], ColumnRules.layout
    monkeypatch.setattr(
        ColumnRules, "layout", lambda self, *given: samples.append(given[0]) or layout(self, *given)
    )
    read("a.parquet", block_rows=512)
    monkeypatch.setattr(portions, "SMALLEST", 2**40)
    read("a.parquet", block_rows=512)
    assert samples[1]["x"] == samples[3]["x"] != samples[0]["x"]


@pytest.mark.parametrize(("start", "taken_for"), [(0, "a saved row index"), (90_000, "the ID")])
def test_a_count_of_the_rows_shows_in_a_few_of_them(start, taken_for, read, monkeypatch):
    monkeypatch.setattr(sampling, "SAMPLE_ROWS", 64)
    layout = read(FRAME[["x"]].assign(n=start + RNG.permutation(N)), block_rows=512).layout
    assert (layout.left_out | {layout.id: "the ID"})["n"] == taken_for


def test_a_rare_word_among_numbers_is_still_refused_with_its_line(read, small_batches):
    frame = FRAME[["x"]].astype(str)
    frame.loc[1000, "x"] = "oops"
    with pytest.raises(InputError, match="line 1,002, column 'x': 'oops'"):
        read(frame, block_rows=512)


@pytest.mark.parametrize("file", ["00", "03"])
def test_a_column_that_most_files_lack_is_left_out(file, read):
    in_files(FRAME[["x"]], 4, "csv")
    FRAME[["x", "bonus"]][-100:].to_csv(f"csv/{file}.csv", index=False)
    assert read("csv", block_rows=512).layout.left_out == {"bonus": "missing from most files"}
