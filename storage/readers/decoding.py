"""Detect the encoding of a file of text, and tell the user where that was a guess."""

from collections.abc import Iterator
from contextlib import contextmanager

import chardet

from swarmcluster.storage.errors import InputError
from swarmcluster.storage.readers.schema import FileSchema

DETECTED_BYTES = 2**20

_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be")
TABLE_ENCODINGS = (*_UNICODE, "cp1252", "cp949", "cp932", "gb18030")
"""A table has too few letters to tell single-byte code pages apart: given the choice, a detector
takes a Western one with a few "é" or "£" for Baltic, Cyrillic or Thai."""
TEXT_TABLE_ENCODINGS = (*TABLE_ENCODINGS, "cp874", "cp1251", "cp1253", "cp1255", "cp1256", "koi8-r")
"""A column of prose shows its alphabet, but a few accents may still be of any Latin code page."""
DOCUMENT_ENCODINGS = (*TEXT_TABLE_ENCODINGS, "cp1250", "cp1254", "cp1257")


def encoding_of(data: bytes, given: str | None, candidates: tuple[str, ...]) -> str:
    """The encoding of a file that starts with `data`: the `given` one, or else a candidate.

    Unicode proves itself, and so overrules a code page that was given for other files.
    """
    if given is None:
        return detect_encoding(data, candidates)
    if is_code_page(given) and not data.isascii():
        found = detect_encoding(data, DOCUMENT_ENCODINGS)
        return given if is_code_page(found) else found
    return given


def detect_encoding(data: bytes, candidates: tuple[str, ...]) -> str:
    """The candidate that chardet finds most likely for the start of a file.

    ASCII is given as UTF-8, which includes it, since other letters may follow further down.
    """
    found = chardet.detect(
        data, max_bytes=DETECTED_BYTES, include_encodings=candidates, no_match_encoding="utf-8"
    )["encoding"]
    return "utf-8" if found in (None, "ascii") else str(found)


def codec_for(encoding: str) -> str:
    """The Python codec that decodes an encoding and drops its byte order mark."""
    return "utf-8-sig" if encoding == "utf-8" else encoding


def is_code_page(encoding: str) -> bool:
    """Whether an encoding is not Unicode, so that a file's bytes cannot prove it."""
    return not encoding.lower().startswith("utf")


def encoding_advice(encoding: str) -> str:
    """The words that name a guessed encoding, and the option that overrules it."""
    return f"read as {encoding} text. If letters look wrong, give --encoding."


def with_encoding_advice(error: InputError, schema: FileSchema) -> InputError:
    """An error, with a further sentence if the file's encoding is a guess."""
    if not schema.encoding_is_guess or "--encoding" in str(error):
        return error
    return InputError(f"{error} {schema.name} was {encoding_advice(schema.encoding)}")


@contextmanager
def advising_on_encoding(schema: FileSchema) -> Iterator[None]:
    """Apply `with_encoding_advice` to any InputError that is raised inside."""
    try:
        yield
    except InputError as error:
        raise with_encoding_advice(error, schema) from error.__cause__
