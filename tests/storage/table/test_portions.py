"""However the input is divided among tasks, it gives the same table and the same errors."""

import os
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import zarr
from input_forms import FEATURES, customers

from swarmcluster.flows.columns.inference.layout import ColumnRules
from swarmcluster.flows.stages.ingest import workers
from swarmcluster.storage.errors import InputError
from swarmcluster.storage.options import InputOptions
from swarmcluster.storage.readers.locations import open_readers
from swarmcluster.storage.table import portions
from swarmcluster.storage.table.ingest import Workers, ingest
from swarmcluster.storage.table.reading import FirstLook

FRAME = customers(700).assign(
    plan=["a", "b", None, "c"] * 175, bonus=np.where(np.arange(700) < 150, np.nan, 2.5), w=2
)
ENDS = [0, 3, 3, 64, 200, 201, 460, 700]
PIECES = [FRAME[a:b] for a, b in pairwise(ENDS)]


def files(*suffixes):
    for i, piece in enumerate(PIECES):
        match suffixes[i % len(suffixes)]:
            case "csv":
                piece.to_csv(f"in/{i}.csv", index=False, sep=";", decimal=",")
            case "parquet":
                piece.to_parquet(f"in/{i}.parquet", index=False, row_group_size=50)
            case "jsonl":
                piece.to_json(f"in/{i}.jsonl", orient="records", lines=True)


def documents():
    for i in range(300):
        Path(f"in/{i:03}.txt").write_text(f"story number {i} " * 5)


INPUTS = {
    "CSV files": lambda: files("csv"),
    "Parquet files": lambda: files("parquet"),
    "mixed files": lambda: files("parquet", "csv", "jsonl"),
    "row groups": lambda: FRAME.to_parquet("in/a.parquet", row_group_size=90),
    "an array": lambda: np.save("in/a.npy", np.ascontiguousarray(FRAME[FEATURES])),
    "an array by columns": lambda: np.save("in/a.npy", np.asfortranarray(FRAME[FEATURES])),
    "Zarr": lambda: zarr.create_array("in", data=FRAME[FEATURES].to_numpy(), chunks=(70, 3)),
    "documents": documents,
}


@pytest.fixture(autouse=True)
def _in_small_steps(tmp_path, monkeypatch, small_batches):
    monkeypatch.chdir(tmp_path)
    os.mkdir("in")


def read(name, by=None, **options):
    return ingest(
        ["in"], os.path.abspath(name), ColumnRules(InputOptions(**options)), lambda _: 64, by
    )


def contents(table):
    rows = [table.read(block, table.schema.names).to_pandas() for block in range(len(table.sizes))]
    facts = table.layout, table.sizes, table.sources, table.notices, table.dtype, table.schema
    origins = table.source_of(np.arange(table.n_rows)).tolist()
    return pd.concat(rows).astype(str), (
        *facts,
        origins,
        [*map(table.levels, table.layout.levelled)],
    )


def assert_same(a, b):
    (rows, facts), (other_rows, other_facts) = contents(a), contents(b)
    pd.testing.assert_frame_equal(rows, other_rows)
    assert facts == other_facts


@pytest.mark.parametrize("kind", INPUTS)
def test_portions_give_the_table_that_one_pass_does(kind, monkeypatch):
    INPUTS[kind]()
    assert len(portions.divide(open_readers(["in"], InputOptions())[0])) > 2
    divided = read("divided")
    monkeypatch.setattr(portions, "SMALLEST", 2**40)
    assert_same(divided, read("whole"))
    assert "work" not in os.listdir("divided")


def test_the_first_fault_in_the_input_is_the_one_reported():
    files("csv")
    for name, line, text in [("5.csv", 40, "1;x;;oops;1;1;a;;2"), ("6.csv", 2, "1;2")]:
        lines = Path("in", name).read_text().splitlines()
        Path("in", name).write_text("\n".join([*lines[: line - 1], text, *lines[line:]]))
    backwards = Workers(lambda _, function, items: [*map(function, items[::-1])][::-1])
    with pytest.raises(InputError, match=r"5\.csv, line 40, column 'age': 'oops'"):
        read("table", backwards)


def test_a_fault_in_a_later_row_group_has_its_row():
    FRAME.assign(w=np.where(np.arange(700) == 555, -1, 1)).to_parquet("in/a.pq", row_group_size=90)
    with pytest.raises(InputError, match="row 556, column 'w'"):
        read("table", weight="w")


def test_finished_portions_are_not_read_again():
    files("csv")
    expected = read("whole", exclude="bonus")

    def interrupted(_, function, items):
        function(items[0])
        function(items[-1])
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        read("table", Workers(interrupted), exclude="bonus")
    Path("in/6.csv").write_bytes(b"\xff" * os.path.getsize("in/6.csv"))
    assert_same(read("table", exclude="bonus"), expected)


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_finer_numbers_in_a_later_file_take_no_second_pass(suffix):
    fine = pd.DataFrame({"x": np.arange(300) / 7})
    fine.astype("float32").to_parquet("in/a.parquet")
    getattr(fine, f"to_{suffix}")(f"in/b.{suffix}", index=False)
    steps = []

    def counting(step, function, items):
        steps.append(step)
        return [*map(function, items)]

    table = read("table", Workers(counting))
    assert (table.dtype, steps.count("reading files")) == ("float64", 1)
    assert table.features[-1]()[-1, 0] == 299 / 7


def test_workers_read_what_they_can_see_and_this_process_the_rest(on_workers, monkeypatch):
    files("csv")
    os.rename("in/6.csv", "6.csv")
    PIECES[6].to_csv("memory://only-here/6.csv", index=False, sep=";", decimal=",")
    inputs, opened = [os.path.abspath("in"), "memory://only-here/6.csv"], []
    reader = type(open_readers(inputs, InputOptions())[0][0])
    look = FirstLook(inputs, ColumnRules(InputOptions()))
    batches = reader.batches
    monkeypatch.setattr(
        reader, "batches", lambda self, *a: opened.append(self.file.url[-5:]) or batches(self, *a)
    )
    with on_workers():
        table = ingest(inputs, os.path.abspath("table"), look.rules, lambda _: 64, workers(), look)
    np.testing.assert_array_equal(table.ids[:], FRAME.customer_id)
    assert "5.csv" not in opened
    assert "6.csv" in opened
