"""A file as people save it gives the clean file's table."""

import csv
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from input_forms import FEATURES, MATRICES, TABLES, clean, customers

from swarmcluster.storage.errors import InputError


def values(table):
    return np.concatenate([read() for read in table.features])


@pytest.mark.parametrize("form", TABLES)
def test_tables_keep_ids_and_numbers(form, tmp_path, read, small_batches):
    frame = customers()
    table = read(TABLES[form](frame, tmp_path))
    assert [feature.name.lower() for feature in table.layout.features if feature.width] == FEATURES
    np.testing.assert_array_equal(values(table), frame[FEATURES])
    assert list(table.ids[:]) == list(frame.customer_id)


@pytest.mark.parametrize("form", MATRICES)
def test_matrices_keep_their_numbers(form, tmp_path, read, small_batches):
    frame = customers()
    table = read(MATRICES[form](frame, tmp_path))
    np.testing.assert_array_equal(values(table), frame[FEATURES])
    assert table.ids is None


@pytest.mark.parametrize(
    "word", ["", " ", "NA", "n/a", "NaN", "NULL", "None", "#N/A", "?", "-", "\\N"]
)
def test_spellings_of_a_missing_value(word, read):
    table = read(f"id,x,y\nNA,{word},1.5\nb,2.5,3\nnull,1,4\n")
    np.testing.assert_array_equal(values(table)[:, 0], [np.nan, 2.5, 1])
    assert list(table.ids[:]) == ["NA", "b", "null"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x;y\n1.234;a\n987;b\n", [1234, 987]),
        ("x;y\n1.234;a\n0.987;b\n", [1.234, 0.987]),
        ("x;y\n1,234;a\n2,5;b\n", [1.234, 2.5]),
        ("x,y\n1.234,a\n987,b\n", [1.234, 987]),
        ('x,y\n"1,234",a\n"12,34,567",b\n', [1234, 1234567]),
        ("x\ty\n1.234\ta\n987\tb\n", [1234, 987]),
        ("x,y\n12.5%,a\n3-,b\n", [0.125, -3]),
        ("x,y\nTRUE,a\nfalse,b\n", [1, 0]),
        ("x\n1,5\n2,25\n3\n", [1.5, 2.25, 3]),
    ],
)
def test_numbers_are_read_as_meant(text, expected, read):
    assert values(read(text))[:, 0].tolist() == expected


@pytest.mark.parametrize("mark", ".,")
def test_an_ambiguous_mark_names_the_option(mark, read):
    text = f"x;y\n1{mark}234;7\n5{mark}678;9\n"
    with pytest.raises(InputError, match=r"line 2, column 'x'.*--decimal"):
        read(text)
    assert values(read(text, decimal=mark))[0, 0] == 1.234
    assert values(read(text, decimal=".,".replace(mark, "")))[0, 0] == 1234


def test_a_decimal_comma_may_first_show_late(read, small_batches):
    assert values(read("x;y\n" + "1;2\n3;4\n" * 500 + "2,5;1\n"))[-1, 0] == 2.5


def test_an_ambiguous_header_names_the_option(read):
    text = "1.5,oops,3\n" + "1.5,2.5,3.5\n" * 5
    with pytest.raises(InputError, match="--header or --no-header"):
        read(text)
    assert read(text, header=True).n_rows == 5


def test_years_are_a_header(read):
    table = read("country,2019,2020\nA,1,7\nB,4,2\n")
    assert [feature.name for feature in table.layout.features] == ["2019", "2020"]


def test_options_override_what_is_found(read):
    table = read("1:2\n3:4\na:b\n1:5\n2:7\n", delimiter=":", skip_rows=2)
    assert values(table).tolist() == [[1, 5], [2, 7]]


def test_a_company_called_total_is_kept(read):
    assert read("name,sales\nShell,5\nEni,7\nBP,3\nTotal,4\n").n_rows == 4


def test_another_encoding_late_in_a_file_names_the_option(tmp_path, read):
    path = tmp_path / "late.csv"
    path.write_bytes(("id,x\n" + f"{'a' * 999},1\n" * 1100 + "é,2\n").encode("cp1252"))
    with pytest.raises(InputError, match="--encoding"):
        read(path)
    assert read(path, encoding="cp1252", id="id").ids[-1:] == ["é"]


def test_utf8_late_in_a_file_is_read(read):
    table = read("id,x\n" + f"build_{'a' * 999},1\n" * 1100 + "é,2\n", id="id", block_rows=2048)
    assert table.ids[-1:] == ["é"]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.text("ab ,;\"\n\r\t|é\\'0"), min_size=1, max_size=8), st.sampled_from(",;\t"))
def test_any_text_survives(read, small_batches, ids, delimiter):
    ids, stream = ids * 40, io.StringIO()
    rows = [[one, place / 8, place % 3] for place, one in enumerate(ids)]
    csv.writer(stream, delimiter=delimiter).writerows([["id", "x", "y"], *rows])
    assert list(read(stream.getvalue(), id="id", block_rows=512).ids[:]) == ids


def test_each_row_keeps_its_source(tmp_path, read):
    frame = customers()
    for donor, part in (("a", frame[:90]), ("b", frame[:0]), ("c", frame[90:])):
        (tmp_path / donor).mkdir()
        (tmp_path / donor / "cells.csv").write_text(clean(part))
    table = read(tmp_path / "*" / "cells.csv", tmp_path / "a" / "cells.csv")
    assert table.sources == ["a/cells.csv", "b/cells.csv", "c/cells.csv"]
    assert table.source_of([0, 89, 90, 299]).tolist() == [0, 0, 2, 2]
    assert table.notices == ["b/cells.csv: it has no rows."]


def test_a_folder_of_documents(tmp_path, read):
    texts = {"a/1.txt": ("Café, 1\nthé, crème", "cp1252"), "b/1.txt": ("한국어 문서", "utf-16")}
    for name, (text, encoding) in (texts | {"b/2.txt": ("", "utf-8")}).items():
        (tmp_path / "docs" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "docs" / name).write_bytes(text.encode(encoding))
    table = read(tmp_path / "docs", truth="folder")
    assert list(table.ids[:]) == ["a/1.txt", "b/1.txt", "b/2.txt"]
    assert list(table.texts[0]()) == ["Café, 1\nthé, crème", "한국어 문서", ""]
    assert table.classes == ["a", "b"]


def test_text_files_of_numbers_are_tables(tmp_path, read):
    for name in ("a.txt", "b.txt"):
        (tmp_path / name).write_text("CD3\tCD4\n1.5\t2\n3\t4.5\n")
    assert values(read(tmp_path)).shape == (4, 2)


@pytest.mark.parametrize(
    "spell", [list, str, "|".join, ";".join, ", ".join, lambda c: str(np.array(c))]
)
def test_truth_may_hold_lists(spell, tmp_path, read):
    topics = [["oil"], ["oil", "ship"], [], ["ship"]]
    frame = pd.DataFrame({"text": list("abcd"), "topics": [spell(one) for one in topics]})
    frame.to_parquet(tmp_path / "t.parquet")
    table = read(tmp_path / "t.parquet", text="text", truth="topics")
    assert (table.classes, table.truth_is_list) == (["oil", "ship"], True)
    assert table.truth[0]().tolist() == [[0, -1], [0, 1], [-1, -1], [1, -1]]


@pytest.mark.parametrize(
    "name", ["data.csv", "data.parquet", "lake", "part*.csv", "x.npy", "x.zarr"]
)
def test_urls(name, tmp_path, read):
    import fsspec

    frame, folder = customers(), tmp_path / "local"
    folder.mkdir()
    for write in (TABLES["tabs"], TABLES["Parquet"], TABLES["partitions"], TABLES["pattern"]):
        write(frame, folder)
    for form in ("npy", "Zarr"):
        MATRICES[form](frame, folder)
    fsspec.filesystem("memory").put(str(folder), f"/{tmp_path.name}", recursive=True)
    np.testing.assert_array_equal(values(read(f"memory://{tmp_path.name}/{name}")), frame[FEATURES])
