"""What a workbook's sheets will take in memory, found without loading them.

The extent that a sheet declares may be absent, and counts empty cells that have a colour.
"""

import re
import zipfile
from collections.abc import Iterator
from typing import NamedTuple

_PIECE_BYTES = 2**22
_FILLED = rb"[^>]*(?<!/)>(?!\s*</)"  # the rest of the opening tag of a cell that holds something
_PLACE = re.compile(rb""" r=["']([A-Z]+)(\d+)["']""" + _FILLED)
_SHARED = re.compile(rb""" t=["']s["'][^>]*>\s*<(?:\w+:)?v>(\d+)<""")
_TEXT = re.compile(rb"<(?:\w+:)?si\b(?:[^>]*/>|.*?</(?:\w+:)?si>)", re.S)


class SheetSize(NamedTuple):
    """The size of a sheet's rectangle, from A1 to the last row and column with a value."""

    corner: str
    n_cells: int
    text_bytes: int  # a text is stored once, but each cell gets its own copy


def measure_sheets(archive: zipfile.ZipFile) -> Iterator[SheetSize]:
    """The size of each sheet."""
    names = archive.namelist()
    shared = (name for name in names if name.lower().endswith("sharedstrings.xml"))
    pieces = (piece for name in shared for piece in _pieces(archive, name, b"si>"))
    lengths = [len(text) for piece in pieces for text in _TEXT.findall(piece)]
    for name in names:
        if "worksheets/" not in name or not name.endswith(".xml"):
            continue
        letters = b"A"
        n_rows = 0
        text_bytes = 0
        for piece in _pieces(archive, name, b"c>"):
            if places := _PLACE.findall(piece):
                columns, rows = map(set, zip(*places, strict=True))
                letters = max(letters, *columns, key=lambda one: (len(one), one))
                n_rows = max(n_rows, *map(int, rows))
            numbers = map(int, _SHARED.findall(piece))
            text_bytes += sum(lengths[number] for number in numbers if number < len(lengths))
        width = sum((c - ord("@")) * 26**i for i, c in enumerate(reversed(letters)))
        yield SheetSize(f"{letters.decode()}{n_rows}", width * n_rows, text_bytes)


def _pieces(archive: zipfile.ZipFile, name: str, tag: bytes) -> Iterator[bytes]:
    """A member's XML, cut only where such a tag closes."""
    rest = b""
    with archive.open(name) as member:
        while more := member.read(_PIECE_BYTES):
            rest += more
            ends = re.finditer(rb"</(?:\w+:)?" + tag, rest[(start := len(rest) - len(more) // 8) :])
            cut = max((start + end.end() for end in ends), default=0)
            if not cut and len(rest) > 4 * _PIECE_BYTES:
                cut = len(rest)
            yield rest[:cut]
            rest = rest[cut:]
    yield rest
