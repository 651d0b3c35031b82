"""The detected encoding is right for common files, and a guess is named in every message."""

import pytest

from swarmcluster.storage.errors import InputError


def table_of(path, header, cell, encoding):
    rows = [f"{cell if row == 3 else 'Smith'};{row},5;{row % 7}\r\n" for row in range(200)]
    path.write_bytes("".join([f"{header}\r\n", *rows]).encode(encoding))
    return path


@pytest.mark.parametrize("cell", ["Café", "£12", "12 €", "Malmö", "Straße", "m²", "España"])
def test_a_western_table_with_one_accent(cell, tmp_path, read):
    table = read(table_of(tmp_path / "a.csv", "name;x;y", cell, "cp1252"), id="name")
    assert table.ids[3:4] == [cell]
    assert table.notices[0] == (
        "a.csv: read as Windows-1252 text. If letters look wrong, give --encoding."
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le"])
def test_unicode_needs_no_notice(encoding, tmp_path, read):
    table = read(table_of(tmp_path / "a.csv", "Größe;x;y", "Łódź", encoding), exclude="Größe")
    assert (table.excluded, table.notices) == (["Größe"], [])


def test_a_column_that_is_not_found_names_the_guess(tmp_path, read):
    path = table_of(tmp_path / "a.csv", "имя;x;y", "Smith", "cp1251")
    with pytest.raises(InputError, match=r"no column 'имя'.*read as Windows-1252.*--encoding"):
        read(path, id="имя")
    assert read(path, id="имя", encoding="cp1251").layout.id == "имя"


@pytest.mark.parametrize("line", [b"a;1\r\n", b"a;oops;1\r\n"], ids=["ragged", "word"])
def test_a_faulty_line_names_the_guess_once(line, tmp_path, read):
    path = table_of(tmp_path / "a.csv", "name;x;y", "Café", "cp1252")
    path.write_bytes(path.read_bytes() + line)
    with pytest.raises(InputError, match=r"line 202.*read as Windows-1252") as caught:
        read(path)
    assert str(caught.value).count("--encoding") == 1


def test_a_late_byte_that_the_guess_lacks_names_it(tmp_path, read):
    path = tmp_path / "a.csv"
    path.write_bytes(b"id,x\ncaf\xe9,1\n" + (b"a" * 999 + b",1\n") * 1100 + b"\x81,2\n")
    with pytest.raises(InputError, match=r"not all Windows-1252 text.*--encoding"):
        read(path)


def test_a_prediction_decodes_text_as_the_fit_did(tmp_path, read):
    text = "Поезд прибыл на вокзал. "
    (tmp_path / "a.csv").write_bytes(("x,text\n" + f"1.5,{text}\n" * 5).encode("cp1251"))
    like = read(tmp_path / "a.csv", text="text").layout
    assert read(tmp_path / "a.csv", like=like).texts[0]()[0] == text
