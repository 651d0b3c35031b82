"""No row of delimited text is lost, repeated or changed, wherever Arrow's blocks end."""

import csv
import io
import random

import psutil
import pytest

from swarmcluster.storage.errors import InputError
from swarmcluster.storage.options import InputOptions
from swarmcluster.storage.readers.locations import open_readers
from swarmcluster.storage.readers.separators import sniff_separator


@pytest.fixture
def rows_of(tmp_path, small_batches):
    def rows_of(text):
        (tmp_path / "in.csv").write_bytes(text.encode())
        (reader,), _ = open_readers([str(tmp_path / "in.csv")], InputOptions())
        return [list(row.values()) for batch in reader.batches() for row in batch.to_pylist()]

    return rows_of


@pytest.mark.parametrize("alphabet", [["\r\n", "a"], 'ab ,"\n\ré'], ids=["CR LF", "mixed"])
def test_rows_survive_the_ends_of_blocks_and_the_retry(alphabet, rows_of):
    rng, stream = random.Random(0), io.StringIO()
    lengths = [9000 if row in (700, 1500) else rng.randrange(30) for row in range(2000)]
    rows = [[str(row), "".join(rng.choices(alphabet, k=n))] for row, n in enumerate(lengths)]
    csv.writer(stream).writerows([["x", "text"], *rows])
    assert rows_of(stream.getvalue()) == rows


@pytest.mark.parametrize("n_lines", [2, 20_000])
def test_spaces_after_delimiters_stay_within_quotes(n_lines, rows_of):
    text = "  a, b \n" * n_lines
    above = "x, text\n" + "1, a\n" * 15_000
    assert rows_of(f'{above}2,  "{text}" \n3, b\n')[-2:] == [["2", text], ["3", "b"]]


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ('x, t, u\n1, 5" pipe, 3" nail\n2, b, c\n', [["1", '5" pipe', '3" nail'], ["2", "b", "c"]]),
        ('x,t\n1,a\n""\n\xa0\n2,b\n', [["1", "a"], ["2", "b"]]),
        ('x,t\n1,"a\nb" \n2,c', [["1", "a\nb "], ["2", "c"]]),
        ('x,t,u\n1,"a\nb","5" x\n2,c,d\n', [["1", "a\nb", "5 x"], ["2", "c", "d"]]),
        ("text\na;b\nc d\ne f\ng\n", [["a;b"], ["c d"], ["e f"], ["g"]]),
    ],
    ids=["inches", "short blank rows", "space after quotes", "text after quotes", "one column"],
)
def test_untidy_rows(text, rows, rows_of):
    assert rows_of(text) == rows


@pytest.mark.parametrize(
    ("last", "message"),
    [('3,"cut', "a quotation mark"), ('3,"cut\n', "a quotation mark"), ("3\n", "it has 1 field")],
)
def test_a_late_fault_names_its_line_and_leaves_no_file_open(last, message, rows_of, tmp_path):
    with pytest.raises(InputError) as caught:
        rows_of("x,t\n" + '1,"a\nb"\n' * 1000 + last)
    assert f"line 2,002: {message}" in str(caught.value)
    assert str(tmp_path / "in.csv") not in [file.path for file in psutil.Process().open_files()]


def test_a_stray_mark_that_is_taken_for_the_separator_is_named(rows_of):
    with pytest.raises(InputError, match=r"line 3: .* with ';' as the separator.*--delimiter"):
        rows_of("text\na\nb;c\n")


@pytest.mark.parametrize(
    ("lines", "name", "separator"),
    [
        (["text", *["nice food"] * 29, "good; cheap"], "a.csv", ","),
        (["text", *["slow service"] * 14, "bad, dear", *["bad wine"] * 14], "a.tsv", "\t"),
        (["h0, kg;h1, kg", *["5% [a];$5 (net)"] * 30], "a.csv", ";"),
        (["weight;price", *["1,5 kg;2,25 €"] * 30], "a.csv", ";"),
    ],
)
def test_a_mark_in_a_few_lines_is_no_separator(lines, name, separator):
    assert sniff_separator("\n".join(lines), name) == separator
