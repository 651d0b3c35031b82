"""Which columns are used, and that the table gives back every value."""

import datetime
import decimal
import json
import pickle
import shutil
import tracemalloc

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse
import xarray
from input_forms import customers

from swarmcluster.flows.columns.inference.layout import ColumnRules
from swarmcluster.storage.options import InputOptions
from swarmcluster.storage.table.probe import probe
from swarmcluster.storage.table.stored import Table

RNG, N = np.random.default_rng(0), 200


def names(table):
    return [feature.name for feature in table.layout.features]


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize(
    ("name", "column", "part"),
    [
        ("CustomerID", RNG.choice(10**9, N, replace=False), "id"),
        ("order no", RNG.choice(10**9, N, replace=False), "id"),
        ("cell", RNG.permutation(N) + 5000, "id"),
        ("uuid", [f"{i:x}-a" for i in range(N)], "id"),
        ("store_id", RNG.integers(9, size=N), "an ID"),
        ("Unnamed: 0", np.arange(N) % 50, "a saved row index"),
        ("n", np.arange(N), "a saved row index"),
        ("zip", RNG.integers(10_000, 99_999, N), "a code"),
        ("area", [f"{i:05d}" for i in RNG.integers(99_999, size=N)], "a code"),
        ("card", RNG.integers(10**17, 10**18, N), "a code"),
        ("signup", 20240101 + RNG.integers(28, size=N), "a date"),
        ("created_at", 1.7e9 + RNG.random(N) * 1e6, "a date"),
        ("when", pd.date_range("2024-01-01", periods=N), "a date"),
        ("label", RNG.integers(3, size=N), "a class label"),
        ("city", RNG.choice(["Oslo", "Bern"], N), "feature"),
        ("remark", [f"call {i % 90}" for i in range(N)], "text"),
        ("class", RNG.choice(["cat", "dog"], N), "a class label"),
        ("salary_since_promotion_day", RNG.integers(21_000, 50_000, N), "feature"),
        ("sales_date", RNG.integers(44_000, 45_000, N), "a date"),
        ("income", np.sort(RNG.choice(200_000, N, replace=False)), "feature"),
        ("paid", RNG.choice(200_000, N, replace=False), "feature"),
        ("uv_index", RNG.integers(11, size=N), "feature"),
        ("index", RNG.random(N), "feature"),
        ("time_on_site", RNG.integers(90_000, size=N), "feature"),
        ("year", RNG.integers(1990, 2020, N), "feature"),
        ("active", RNG.random(N) < 0.5, "feature"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_a_column_is_taken_for(name, column, part, suffix, tmp_path, read):
    frame = pd.DataFrame({name: column, "x": np.random.default_rng(1).random(N)})
    getattr(frame, f"to_{suffix}")(tmp_path / f"in.{suffix}", index=False)
    table = read(tmp_path / f"in.{suffix}", block_rows=256)
    parts = dict.fromkeys(names(table), "feature") | {table.layout.id: "id"} | table.layout.left_out
    assert parts[name] == part


def test_columns_asked_for_are_used_whatever_they_seem(read):
    table = read(customers(), columns="Customer ID,AGE")
    assert (names(table), table.layout.id) == (["customer_id", "age"], None)


def test_an_embedding_is_clustered_without_the_numbers_beside_it(tmp_path, read):
    frame = pd.DataFrame({"likes": RNG.random(N), "v": list(RNG.random((N, 8), np.float32))})
    frame.to_parquet(tmp_path / "in.parquet")
    table = read(tmp_path / "in.parquet")
    assert (names(table), table.dtype) == (["v"], "float32")
    assert table.layout.left_out == {"likes": "beside a vector"}


def test_every_value_comes_back_exactly(tmp_path, read):
    given = pa.table(
        {
            "id": [2**62 + 1, None, 5],
            "big": [2**53 + 1, 1, None],
            "small": pa.array([1, None, 3], pa.int16()),
            "single": pa.array([0.1, 0.2, 0.3], pa.float32()),
            "gappy": [0.1, None, float("inf")],
            "money": [decimal.Decimal("1.10"), decimal.Decimal("2.25"), None],
            "flag": [True, False, None],
            "written": ["1.50", "2", "NA"],
            "vector": [[1.5, 2], None, [3, 4]],
            "when": [datetime.datetime(2024, 1, 2, 3, tzinfo=datetime.UTC), None, None],
            "tags": [["a"], [], None],
            "note": [" =1+1 ", "", None],
            "raw": [b"\xff", b"", None],
        }
    )
    pq.write_table(given, tmp_path / "in.parquet")
    table = read(tmp_path / "in.parquet", id="id", columns=given.column_names[1:9], block_rows=2)
    assert table.take([2, 0, 1], given.column_names).equals(given.take([2, 0, 1]))
    assert table.ids_at([0, 2]) == [str(2**62 + 1), "5"]


def test_finer_numbers_in_a_later_file_are_not_rounded(tmp_path, read, small_batches):
    np.save(tmp_path / "a.npy", np.ones((500, 2), np.float32))
    np.save(tmp_path / "b.npy", np.full((1, 2), 0.1))
    assert read(tmp_path / "a.npy").dtype == "float32"
    assert read(tmp_path).features[-1]()[-1, 0] == 0.1


def test_a_column_that_begins_empty_is_judged_by_all_rows(tmp_path, read, small_batches):
    rows = [{"x": i % 7} | ({"late": i / 3} if i >= 300 else {}) for i in range(1000)]
    (tmp_path / "in.jsonl").write_text("\n".join(map(json.dumps, rows)))
    for table in (read(pd.DataFrame(rows)), read(tmp_path / "in.jsonl")):
        assert names(table) == ["x", "late"]
        assert float(table.take([999], ["late"])[0][0].as_py()) == 333


def test_json_keeps_ids_and_flattens_objects(tmp_path, read):
    rows = [{"id": "2024-01-02", "a": {"b": 1.5}}, {"id": 10**30, "a": {"b": 2}, "c": [{"d": 1}]}]
    (tmp_path / "in.jsonl").write_text("\n".join(map(json.dumps, rows)))
    table = read(tmp_path / "in.jsonl", id="id")
    assert (list(table.ids[:]), names(table)) == (["2024-01-02", str(10**30)], ["a.b"])


def test_a_wide_sparse_matrix_stays_sparse(tmp_path, read, small_batches):
    x = scipy.sparse.random_array((300, 10**6), density=1e-5, format="csr", rng=RNG)
    scipy.sparse.save_npz(tmp_path / "x.npz", x)
    table = read(tmp_path / "x.npz")
    assert (scipy.sparse.vstack([block() for block in table.features]) != x).nnz == 0


def test_the_table_is_plain_zarr_and_can_be_moved(tmp_path, read):
    frame = customers()
    moved = pickle.loads(pickle.dumps(Table(shutil.move(read(frame).url, str(tmp_path / "moved")))))
    assert moved.read(4, ["name"])["name"].to_pylist() == list(frame.name[256:])
    opened = xarray.open_zarr(moved.url, consolidated=False)
    assert opened["id"].values.tolist() == list(frame.customer_id)
    np.testing.assert_array_equal(opened["features"][:, 1], frame.income)


def test_the_probe_estimates_rows_without_reading_them(tmp_path, monkeypatch):
    monkeypatch.setattr("swarmcluster.storage.readers.delimited.BATCH_BYTES", 100_000)
    monkeypatch.setattr("swarmcluster.storage.table.reading.SMALL_BYTES", 100_000)
    frame = customers(20_000)
    frame.to_csv(tmp_path / "in.csv")
    frame.to_parquet(tmp_path / "in.parquet")
    found = probe([str(tmp_path / "in.parquet")], ColumnRules(InputOptions()))
    assert (found.n_rows, found.exact, found.width) == (20_000, True, 3)
    found = probe([str(tmp_path / "in.csv")], ColumnRules(InputOptions()))
    assert not found.exact
    assert found.n_rows == pytest.approx(20_000, rel=0.1)


def test_memory_does_not_grow_with_the_input(tmp_path, read, monkeypatch):
    monkeypatch.setattr("swarmcluster.storage.readers.matrices.BATCH_BYTES", 2**18)
    np.save(tmp_path / "x.npy", np.ones((2**18, 32), np.float32))
    tracemalloc.start()
    read(tmp_path / "x.npy", block_rows=2048)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**25 / 8


@pytest.mark.parametrize(
    ("text", "document"),
    [("a, b", "both"), ("b,A", "two one"), (["a", "b"], "one two"), (("a", "b"), "one two")],
)
def test_the_text_is_one_column_with_commas_or_several(text, document, read):
    table = read('a,b,"a, b"\none,two,both\n', text=text)
    assert table.texts[0]()[0].split() == document.split()
