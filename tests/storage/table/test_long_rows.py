"""What is held is bounded by bytes, wherever the long rows lie."""

import io
import os
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse

from swarmcluster.clustering.text import terms
from swarmcluster.flows.columns.inference.layout import ColumnRules
from swarmcluster.storage.errors import InputError
from swarmcluster.storage.options import InputOptions
from swarmcluster.storage.readers.locations import open_readers
from swarmcluster.storage.readers.reader import BATCH_BYTES
from swarmcluster.storage.table import sizes
from swarmcluster.storage.table.probe import probe

NOTES = [f"{i} " + "long " * (200 if i >= 300 else 1) for i in range(500)]
LATE = pd.DataFrame({"x": np.arange(500) / 7, "note": NOTES})
SAVE = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "parquet": lambda frame, path: frame.to_parquet(path, index=False, row_group_size=70),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
}


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    os.mkdir("in")


def largest_batch(path):
    (reader,), _ = open_readers([path], InputOptions())
    return max(batch.nbytes for batch in reader.batches())


@pytest.mark.parametrize("n_files", [1, 20])
@pytest.mark.parametrize("suffix", SAVE)
def test_late_long_rows_get_shorter_blocks(suffix, n_files, read, small_batches, monkeypatch):
    monkeypatch.setattr(sizes, "MOST_NON_FEATURE_BYTES", 40_000)
    for number, rows in enumerate(np.array_split(np.arange(500), n_files)):
        SAVE[suffix](LATE.iloc[rows], f"in/{number:02}.{suffix}")
    table = read("in", block_rows=256)
    blocks = [table.read(block, ["note"]) for block in range(len(table.sizes))]
    assert 10_000 < max(block.nbytes for block in blocks) <= 40_000
    assert pa.concat_tables(blocks)["note"].to_pylist() == NOTES
    assert probe(["in"], ColumnRules(InputOptions())).table_bytes >= sum(map(len, NOTES))
    assert read("in", block_rows=256, exclude="note").block_rows == 256


@pytest.mark.parametrize("suffix", SAVE)
def test_a_row_past_the_limit_is_refused_unless_its_column_is_excluded(suffix, read, monkeypatch):
    monkeypatch.setattr(sizes, "MOST_NON_FEATURE_BYTES", 900)
    SAVE[suffix](LATE, f"in/a.{suffix}")
    with pytest.raises(InputError, match=r"(row 301|line 30[12]): it takes over 900 bytes"):
        read("in")
    assert read("in", exclude="note").n_rows == 500


@pytest.mark.parametrize("nested", [False, True])
def test_a_repeated_value_counts_for_every_row(nested):
    codes = pa.array([0] * 5000 + [1] * 400, pa.int32())
    notes = pa.DictionaryArray.from_arrays(codes, ["short", "a" * 100_000])
    notes = pa.ListArray.from_arrays(range(5401), notes) if nested else notes
    rows = pa.table({"x": np.arange(5400) / 7, "note": notes})
    pq.write_table(rows, "a.parquet", store_schema=False)
    assert largest_batch("a.parquet") <= BATCH_BYTES
    assert 40e6 < probe(["a.parquet"], ColumnRules(InputOptions())).table_bytes < 50e6


def test_batches_of_documents_and_sparse_rows_follow_their_bytes(monkeypatch):
    for reader in ("documents", "matrices"):
        monkeypatch.setattr(f"swarmcluster.storage.readers.{reader}.BATCH_BYTES", 10_000)
    for i in range(100):
        Path(f"in/{i:03}.txt").write_text("some words " * (500 if i >= 90 else 1))
    x = np.eye(1000, 400)
    x[-20:] = 1
    scipy.sparse.save_npz("x.npz", scipy.sparse.csr_array(x))
    assert max(largest_batch("in"), largest_batch("x.npz")) < 20_000


def test_a_workbook_counts_a_shared_text_for_every_cell(read, monkeypatch):
    monkeypatch.setattr("swarmcluster.storage.readers.workbook.MOST_UNPACKED_BYTES", 10**6)
    openpyxl.Workbook().save(empty := io.BytesIO())
    cells = "".join(f'<row><c r="A{i}" t="s"><v>0</v></c></row>' for i in range(1, 101))
    made = {
        "xl/sharedStrings.xml": f"<sst><si><t>{'a' * 30_000}</t></si></sst>",
        "xl/worksheets/sheet1.xml": f"<worksheet><sheetData>{cells}</sheetData></worksheet>",
    }
    with zipfile.ZipFile(empty) as source, zipfile.ZipFile("a.xlsx", "w") as book:
        for name in {*source.namelist(), *made}:
            book.writestr(name, made.get(name) or source.read(name))
    with pytest.raises(InputError, match=r"it unpacks to 3,0\d\d,\d+ bytes"):
        read("a.xlsx")


def test_terms_are_counted_alike_a_few_texts_at_a_time(monkeypatch):
    texts = ["red fox", None, "", "한국어 문서 red", "blue " * 40 + "fox", "sky blue"]
    counts, found = terms.count_terms(texts, 3.0)
    monkeypatch.setattr(terms, "_CHARACTERS_AT_ONCE", 5)
    in_parts, also = terms.count_terms(texts, 3.0)
    assert also == found
    np.testing.assert_array_equal(in_parts.toarray(), counts.toarray())


def test_one_long_row_does_not_make_all_batches_long(read, monkeypatch):
    monkeypatch.setattr("swarmcluster.storage.readers.delimited.BATCH_BYTES", 20_000)
    notes = ["a few words"] * 5000
    notes[1000] = "many\r\nlines" * 5000
    pd.DataFrame({"x": np.arange(5000) / 7, "note": notes}).to_csv("a.csv", index=False)
    (reader,), _ = open_readers(["a.csv"], InputOptions())
    batches = list(reader.batches())
    assert pa.concat_tables(batches)["note"].to_pylist() == notes
    assert sorted(batch.nbytes for batch in batches)[-2] < 10_000
