"""Files as Spark, Hive, the lake formats, xarray, Excel and Notepad leave them."""

import os
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xarray

from swarmcluster.storage.errors import InputError
from swarmcluster.storage.readers.locations import fingerprint

X = np.random.default_rng(0).normal(size=(60, 3)).round(2)
FRAME = pd.DataFrame(X, columns=list("abc"))
VECTOR = pa.struct(
    {
        "type": pa.int8(),
        "size": pa.int32(),
        "indices": pa.list_(pa.int32()),
        "values": pa.list_(pa.float64()),
    }
)
LOGS = {
    "a Delta": "_delta_log/0.json",
    "a Hudi": ".hoodie/hoodie.properties",
    "an Iceberg": "metadata/00001-ab12.metadata.json",
}


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def made(name):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    return Path(name)


@pytest.mark.parametrize("kind", LOGS)
def test_a_lake_table_is_refused_however_it_is_named(kind, read):
    made(f"lake/orders/{LOGS[kind]}").write_text("{}")
    FRAME.to_parquet(made("lake/orders/data/day=1/a.parquet"))
    FRAME.to_parquet(made("lake/plain/a.parquet"))
    os.symlink("lake/orders/data", "link")
    parts = ["", "/o*", "/orders/data/day=1", "/orders/data/day=1/a.parquet", "/**/*.parquet"]
    if kind != "a Delta":
        parts.append("/orders")
    for name in [*(f"lake{part}" for part in parts), "lake/o*/data/day=*", "link/day=1"]:
        with pytest.raises(InputError, match=f"orders is {kind} table.*deleted rows"):
            read(name)
    assert read("lake/plain").n_rows == 60


def vectors(x, is_sparse):
    def vector(row, sparse):
        at = np.flatnonzero(row)
        return (0, len(row), at, row[at]) if sparse else (1, None, None, row)

    rows = [vector(row, is_sparse(i)) for i, row in enumerate(x)]
    return pa.array([*rows[:-1], None], VECTOR)


@pytest.mark.parametrize(
    ("width", "share", "kind"), [(5, 0.5, "vector"), (300, 0, "vector"), (300, 0.9, "sparse")]
)
def test_spark_vectors_are_decoded(width, share, kind, read, small_batches):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(60, width)) * (rng.random((60, width)) < 0.3)
    column = vectors(x, lambda i: i % 10 < 10 * share)
    others = {"raw": vectors(x[:, ::-1], lambda _: True)} if kind == "sparse" else {}
    pq.write_table(pa.table({"n": X[:, 0], "features": column} | others), "v.parquet", 25)
    table = read("v.parquet")
    assert table.layout.features == [("features", kind, width)]
    found = table.features[0]()
    found = found.toarray() if table.sparse else found
    np.testing.assert_array_equal(found[:-1], x[:-1])
    assert np.isnan(found[-1, 0])
    assert read("v.parquet", like=table.layout).layout.features == table.layout.features
    for name in others:
        assert read("v.parquet", columns=name).layout.features == [(name, kind, width)]


def test_a_spark_vector_of_another_size(read):
    rows = [(1, None, None, [1.0, 2.0])] * 70 + [(0, 3, [0], [1.0])]
    pq.write_table(pa.table({"v": pa.array(rows, VECTOR)}), "v.parquet")
    with pytest.raises(InputError, match="row 71, column 'v': it has 3 values, where 2"):
        read("v.parquet")


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize(
    "packing",
    [
        {"dtype": "int16", "scale_factor": 0.01, "add_offset": 5.0, "_FillValue": -9999},
        {"_FillValue": -9999.0},
        {},
    ],
)
def test_packed_zarr_is_decoded(version, packing, read):
    holed = np.where(X > 1, np.nan, X)
    data = xarray.Dataset({"x": (("row", "column"), holed)})
    data.to_zarr("x.zarr", encoding={"x": packing}, consolidated=False, zarr_format=version)
    for name in ("x.zarr", "x.zarr/x"):
        np.testing.assert_allclose(read(name).features[0](), holed, atol=1e-9)


def test_parquet_without_a_suffix(read):
    for name in ("000000_0", "part-0.c000", "frame.parquet.gzip"):
        FRAME.to_parquet(made(f"hive/{name}"))
        assert read(f"hive/{name}").n_rows == 60
    made("hive/README").write_text("Sales")
    assert read("hive").n_rows == 180
    Path("table").write_text("PAR1,PAR2\n1.5,2\n")
    assert read("table").schema.names == ["PAR1", "PAR2"]


def test_a_coloured_cell_far_away_is_no_part_of_a_sheet(read):
    book = openpyxl.Workbook()
    for row in [list("abc"), *X.tolist()]:
        book.active.append(row)
    book.active["AF1048576"].fill = openpyxl.styles.PatternFill("solid", fgColor="FFFF00")
    book.save("styled.xlsx")
    np.testing.assert_array_equal(read("styled.xlsx").features[0](), X)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Поезд прибыл на вокзал, пассажиры ждут билеты. ", "cp1251"),
        ("Το τρένο έφτασε στον σταθμό. ", "cp1253"),  # noqa: RUF001
        ("Pociąg przyjechał na dworzec, pasażerowie czekają. ", "cp1250"),
        ("Le café est prêt à Genève. ", "cp1252"),
    ],
)
def test_letters_in_a_code_page(text, encoding, read):
    for i in (3, 4):
        made(f"letters/{i}.txt").write_text(text * i, encoding)
    table = read("letters")
    assert list(table.texts[0]()) == [text * 3, text * 4]
    assert "--encoding" in table.notices[0]
    if encoding != "cp1250":  # in a table, its few accents could be Western ones
        Path("table.csv").write_text("x,text\n" + f'1.5,"{text}"\n' * 5, encoding)
        assert read("table.csv", text="text").texts[0]()[0] == text
    with pytest.raises(InputError, match=r"3\.txt: it is not all utf-8"):
        read("letters", encoding="utf-8")


def test_one_text_file_is_a_document_to_a_run_on_documents(read):
    like = read("id,body\na,Rain today\nb,Sun\n", text="body").layout
    story = "Dear all, the train\nis late, again.\nYours, Ann\n"
    Path("one.txt").write_text(story)
    assert list(read("one.txt", like=like).texts[0]()) == [story]
    Path("table.txt").write_text("id\tbody\nc\tSnow\nd\tHail\n")
    assert list(read("table.txt", like=like).texts[0]()) == ["Snow", "Hail"]


@pytest.mark.parametrize(
    ("classes", "gap", "kept"),
    [
        ("NA Europe Asia", "", True),
        ("null effect harm", "NA", True),
        ("None mild nan", "", True),
        ("NA EU APAC", "NA", True),
        ("NA Europe Asia", "NA", False),
        ("NA 1 2", "", False),
        ("#N/A Europe Asia", "", False),
    ],
)
def test_a_word_for_a_gap_can_be_a_class(classes, gap, kept, read):
    names = classes.split()
    text = "x,kind\n" + "".join(f"{i / 7 if i else gap},{names[i % 3]}\n" for i in range(30))
    table = read(text, truth="kind")
    assert table.classes == sorted(names[not kept :])
    assert np.count_nonzero(table.truth[0]() < 0) == (0 if kept else 10)


def test_a_category_means_in_a_prediction_what_it_did_in_the_fit(read):
    fitted = read("x,area\n" + "1.5,NA\n2.5,Asia\n" * 9)
    new = read("x,area\nNA,NA\n2.5,Asia\n", like=fitted.layout)
    assert new.levels("area") == fitted.levels("area") == ["Asia", "NA"]


def test_the_fingerprint_follows_the_content_and_not_the_mode():
    made("in/a.csv").write_text("x\n1\n")
    before, times = fingerprint(["in"]), os.stat("in/a.csv")
    os.chmod("in/a.csv", 0o600)
    assert fingerprint(["in"]) == before
    Path("in/a.csv").write_text("x\n2\n")
    os.utime("in/a.csv", ns=(times.st_atime_ns, times.st_mtime_ns))
    assert fingerprint(["in"]) != before


def test_spellings_of_a_category_are_one_level(read, ready):
    spellings = ["Köln", "Ko\u0308ln", "KÖLN.", "\uff2böln", "\x1b[1mKöln\x1b[0m", "Köln\0", "Bonn"]
    frame = pd.DataFrame({"x": np.arange(70) / 7, "city": spellings * 10})
    assert len(ready(read(frame, columns="x,city")).transform.encoding.spans["city"]) == 2
