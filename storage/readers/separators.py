"""Find the character that separates the cells of delimited text."""

import re

import clevercsv

SAMPLE_CHARACTERS = 2**16

_SAMPLE_LINES = 100
# What is quoted says nothing of the separator, and what could be an escape slows the sniffer.
_NO_EVIDENCE = re.compile(r""""(?:[^"]++|"")*+"|[\\/'~\x00]""")
_LONE_NUMBER = re.compile(r"[-+]?[\d.]*(,[\d.]+)?")


def sniff_separator(sample: str, file_name: str) -> str:
    """The separator that CleverCSV finds in the start of a file, or else the suffix's usual one."""
    lines = _sample_lines(sample)
    if _is_column_of_numbers(lines):
        return ";"
    suffixes = set(file_name.lower().split(".")[1:])
    marks = ",;\t|" if {"csv", "tsv"} & suffixes else ",;\t| "
    # Every row has the separator. Offered all marks, the sniffer would split at a stray one.
    two_rows = lines[2 * len(lines) // 3 :][:2]  # below any title
    candidates = [mark for mark in marks if all(mark in row for row in two_rows)]
    # So has the header, which tells it from a decimal comma, unless a title stands above that.
    candidates = [mark for mark in candidates if all(mark in row for row in lines)] or candidates
    if not lines or not candidates:
        return "\t" if "tsv" in suffixes else ","
    dialect = clevercsv.Sniffer().sniff("\n".join(lines), candidates)
    return str((dialect and dialect.delimiter) or candidates[0])


def is_padded(sample: str, separator: str) -> bool:
    """Whether spaces follow each separator in the first and last lines of a sample."""
    if separator in " \t":
        return separator == " "
    lines = _NO_EVIDENCE.sub("x", sample).strip().splitlines()
    ends = "\n".join(lines[:1] + lines[-6:-1])
    return f"{separator} " in ends and not re.search(f"{re.escape(separator)}[^ \n]", ends)


def _sample_lines(sample: str) -> list[str]:
    """The first whole lines that are not blank, with their quotations masked."""
    lines = [line for line in _NO_EVIDENCE.sub("x", sample).splitlines() if line.strip()]
    if len(lines) > 2 and len(sample) == SAMPLE_CHARACTERS:
        lines.pop()
    return lines[:_SAMPLE_LINES]


def _is_column_of_numbers(lines: list[str]) -> bool:
    """Whether lines are one heading above one number each.

    A sniffer would split such numbers at their decimal commas, and nothing later would notice.
    """
    if len(lines) < 2 or re.search(r"[,;\t|]", lines[0]):
        return False
    return all(map(_LONE_NUMBER.fullmatch, lines[1:]))
