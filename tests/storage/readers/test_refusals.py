"""Bad input gets a message that names the place and the cause."""

import gzip
import json
import os

import numpy as np
import openpyxl
import pandas as pd
import pytest
from input_forms import clean, customers

from swarmcluster.flows.columns.inference.layout import ColumnRules
from swarmcluster.storage.errors import InputError
from swarmcluster.storage.options import InputOptions
from swarmcluster.storage.readers.locations import fingerprint
from swarmcluster.storage.table.probe import probe


@pytest.mark.parametrize("row", [0, 150, 299])
def test_a_stray_word_names_file_line_and_column(row, read, small_batches):
    frame = customers().assign(name="two\nlines").astype({"income": str})
    frame.loc[row, "income"] = "ask Bob"
    place = f"in.csv, line {2 * row + 4}, column 'income': 'ask Bob' is not a number"
    with pytest.raises(InputError, match=place):
        read("Title\n\n" + clean(frame))


@pytest.mark.parametrize(
    ("name", "save", "place"),
    [
        ("t.parquet", lambda f, p: f.astype(str).to_parquet(p), "row 300"),
        ("t.jsonl", lambda f, p: f.to_json(p, orient="records", lines=True), "line 300"),
        ("t.xlsx", lambda f, p: f.to_excel(p, index=False, startrow=2), "sheet Sheet1, row 303"),
    ],
)
def test_a_stray_word_in_other_formats(name, save, place, tmp_path, read, small_batches):
    frame = customers().astype({"age": object})
    frame.loc[299, "age"] = "old"
    save(frame, tmp_path / name)
    with pytest.raises(InputError, match=f"{name}, {place}, column 'age'"):
        read(tmp_path / name)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("x,y\n1,2\n3\n4,5\n6,7\n", {}, "line 3: it has 1 field, where the table has 2"),
        ("x,y\n1,2\n3,4,5\n4,5\n6,7\n", {}, "line 3: it has 3 fields"),
        ('x,t\n1,a\n2,"b\n3,c\n', {}, "line 3: a quotation mark"),
        ('x,t\n1,a\n2,"b\n3,"c\n4,d\n', {}, "line 3: a quotation mark"),
        ("x,y\n", {}, "no rows"),
        ("\n", {}, "no rows"),
        ("a,b\nx,y\n", {}, "no column to cluster.*--text"),
        ("income,y\n1,2\n", {"truth": "incom"}, "no column 'incom'.*Did you mean 'income'"),
        ("x,y\n1,2\n", {"exclude": "zzz"}, "no column 'zzz', which --exclude names"),
        ("x,y\n1,2\n", {"truth": "y", "columns": "x,y"}, "is the --truth column"),
        ("x,day\n1,2024-01-02\n", {"columns": "x,day"}, "'day' is a date"),
        ("x,w\n1,2\n3,-1\n", {"weight": "w"}, "line 3, column 'w': the weight is '-1'"),
        ("x,c\n" + "".join(f"1,c{i}\n" for i in range(1001)), {"columns": "c"}, "over 1,000"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_the_probe_refuses_bad_tables(text, options, message, tmp_path):
    (tmp_path / "in.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        probe([str(tmp_path / "in.csv")], ColumnRules(InputOptions(**options)))
    assert os.listdir(tmp_path) == ["in.csv"]


@pytest.mark.parametrize(
    "suffix", ["csv", "csv.gz", "parquet", "jsonl", "xlsx", "npy", "npz", "pdf"]
)
@pytest.mark.parametrize(
    "content", [None, b"", bytes(range(256)) * 4], ids=["none", "empty", "junk"]
)
def test_missing_empty_and_foreign_files(suffix, content, tmp_path, read):
    if content is not None:
        (tmp_path / f"in.{suffix}").write_bytes(content)
    with pytest.raises(InputError, match=f"in.{suffix}"):
        read(tmp_path / f"in.{suffix}")


def test_files_that_end_early(tmp_path, read):
    np.save(tmp_path / "x.npy", np.ones((100, 3)))
    (tmp_path / "x.csv.gz").write_bytes(gzip.compress(clean(customers()).encode()))
    for name in ("x.npy", "x.csv.gz"):
        os.truncate(tmp_path / name, 1500)
        with pytest.raises(InputError, match=f"{name} cannot be read"):
            read(tmp_path / name)


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.array([{}, {}]), "unsafe to load"),
        (np.ones((2, 2, 2)), "Reshape"),
        (np.ones((2, 2), complex), "not real numbers"),
        (np.ones((0, 2)), "no rows"),
    ],
)
def test_arrays_that_are_no_matrix(array, message, tmp_path, read):
    np.save(tmp_path / "x.npy", array)
    with pytest.raises(InputError, match=message):
        read(tmp_path / "x.npy")


def test_files_that_do_not_match(tmp_path, read):
    (tmp_path / "a.csv").write_text("x,y\n1,2\n")
    (tmp_path / "b.csv").write_text("x\n1\n")
    for order in ("ab", "ba"):
        with pytest.raises(InputError, match=r"b\.csv: it lacks 'y'"):
            read(*(tmp_path / f"{name}.csv" for name in order))
    assert read(tmp_path, exclude="y").n_rows == 2


def test_a_vector_of_another_length(tmp_path, read):
    pd.DataFrame({"v": [[1.0, 2.0]] * 99 + [[1.0]]}).to_parquet(tmp_path / "v.parquet")
    with pytest.raises(InputError, match="row 100, column 'v': it has 1 values, where 2"):
        read(tmp_path / "v.parquet")


def test_limit_on_columns(read):
    with pytest.raises(InputError, match="100,001 columns"):
        read("1," * 100_000 + "1\n")


def test_limit_on_rows(read, small_batches, monkeypatch):
    monkeypatch.setattr("swarmcluster.storage.readers.delimited.MOST_ROW_CHARACTERS", 10_000)
    assert len(read(f"x,text\n1,{'a' * 9000}\n", text="text").texts[0]()[0]) == 9000
    with pytest.raises(InputError, match="a row has over 10,000 characters"):
        read(f"x,text\n1,{'a' * 200_000}\n")


@pytest.mark.parametrize("depth", [40, 100_000])
@pytest.mark.parametrize(("opening", "closing"), [("[", "]"), ('{"a":', "}")])
def test_limit_on_nesting(depth, opening, closing, tmp_path, read):
    (tmp_path / "in.jsonl").write_text(f'{{"x": {opening * depth}1{closing * depth}}}\n')
    with pytest.raises(InputError, match="line 1: values are nested more than 32 deep"):
        read(tmp_path / "in.jsonl")


def test_limit_on_workbooks(tmp_path, read):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["ZZ100000"] = 1
    book.save(tmp_path / "in.xlsx")
    with pytest.raises(InputError, match="reaches to cell ZZ100000"):
        read(tmp_path / "in.xlsx")


def test_the_fingerprint_follows_the_input(tmp_path):
    (tmp_path / "a.jsonl").write_text(json.dumps({"x": 1}))
    seen = [fingerprint([str(tmp_path)])]
    (tmp_path / "run.zarr").mkdir()
    (tmp_path / "run.zarr" / "zarr.json").write_text("{}")
    assert fingerprint([str(tmp_path)]) == seen[0]
    (tmp_path / "a.jsonl").write_text(json.dumps({"x": 2}))
    os.utime(tmp_path / "a.jsonl", (1, 1))
    seen.append(fingerprint([str(tmp_path)]))
    (tmp_path / "b.jsonl").write_text(json.dumps({"x": 1}))
    assert len({*seen, fingerprint([str(tmp_path)])}) == 3
