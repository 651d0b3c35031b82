"""Text files, one document each."""

import posixpath
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace
from typing import Self

import pyarrow as pa

from swarmcluster.storage import files
from swarmcluster.storage.errors import InputError
from swarmcluster.storage.options import InputOptions
from swarmcluster.storage.readers import urls
from swarmcluster.storage.readers.delimited import DelimitedReader
from swarmcluster.storage.readers.names import match_names
from swarmcluster.storage.readers.numbers import is_number
from swarmcluster.storage.readers.reader import (
    BATCH_BYTES,
    MOST_ROW_CHARACTERS,
    InputFile,
    Reader,
)

ID, TEXT, FOLDER = "file", "text", "folder"

_MOST_BATCH_FILES = 4096
_MOST_RATIO = 1000  # of a compressed document's size to its file's
_REQUESTS = 16  # at once, to an object store


class TextTableReader(DelimitedReader):
    """A .txt file on its own, or one of several that hold numbers."""

    format, suffixes = "text", (".txt",)


def are_documents(found: list[InputFile], options: InputOptions, text: str | None) -> bool:
    """Whether these are .txt files of prose, and not tables as instruments write them.

    `text` is the column of documents, if a stored run needs one. Otherwise one file is a table.
    """
    if options.delimiter or any(file.reader is not TextTableReader for file in found):
        return False
    if text is not None:
        return not _has_column(found[0], options, text, alone=len(found) == 1)
    return len(found) > 1 and not all(_holds_numbers(file, options) for file in found[:2])


def _has_column(file: InputFile, options: InputOptions, name: str, *, alone: bool) -> bool:
    with suppress(InputError), closing(TextTableReader(file, options).batches()) as batches:
        if (batch := next(batches, None)) is not None and (alone or batch.num_columns > 1):
            return bool(match_names([name], batch.column_names))
    return False


def _holds_numbers(file: InputFile, options: InputOptions) -> bool:
    with suppress(InputError), closing(TextTableReader(file, options).batches()) as batches:
        if (batch := next(batches, None)) is not None and len(batch) > 1:
            cells = [column[-1].as_py() for column in batch.columns]
            return 2 * sum(map(is_number, cells)) >= len(cells)
    return False


class DocumentReader(Reader):
    """Columns: the file's name, its text, and its folder, which often is its class."""

    is_documents = True
    format = "text"

    def __init__(self, documents: list[InputFile], options: InputOptions) -> None:
        root = urls.without(documents[0].url, documents[0].name).rstrip("/")
        size = sum(document.size for document in documents)
        name = urls.name_of(root) or "documents"
        collection = replace(documents[0], url=root, name=name, size=size, partition={})
        super().__init__(collection, options)
        self.documents, self.n_rows = documents, len(documents)

    def boundaries(self) -> list[int]:
        return list(range(self.n_rows + 1))

    def anew(self, rows: range | None = None) -> Self:
        reader = type(self)(self.documents, self.options)
        reader.rows = rows
        return reader

    def where(self, row: int) -> str:
        return self.documents[row].name

    def uneven_bytes(self, features: frozenset[str]) -> int:
        return self.file.size

    def _batches(self) -> Iterator[pa.Table]:
        with ThreadPoolExecutor(_REQUESTS) as pool:
            for documents in self._few_at_a_time():
                each = map if files.is_local(documents[0].url) else pool.map
                names = [d.name.encode(errors="backslashreplace").decode() for d in documents]
                texts = list(each(self._read, documents))
                folders = list(map(posixpath.dirname, names))
                yield pa.table({ID: names, TEXT: texts, FOLDER: folders})

    def _few_at_a_time(self) -> Iterator[list[InputFile]]:
        held: list[InputFile] = []
        size = 0
        for row in self.rows or range(self.n_rows):
            held.append(file := self.documents[row])
            size += file.size * (_MOST_RATIO if urls.compression(file.url) else 1)
            if size >= BATCH_BYTES or len(held) == _MOST_BATCH_FILES:
                yield held
                held, size = [], 0
        if held:
            yield held

    def _read(self, file: InputFile) -> str:
        document = TextTableReader(file, self.options)
        with document.explained(), document.opened() as stream:
            data = stream.read(MOST_ROW_CHARACTERS + 1)
            if len(data) > MOST_ROW_CHARACTERS:
                raise document.error(f"a document may have {MOST_ROW_CHARACTERS:,} bytes at most.")
            encoding = self.encoding_of(data, is_prose=True)
            if not encoding.lower().startswith("utf") and not self.options.encoding:
                self.notice(f"some are read as {encoding}. If that is wrong, give --encoding.")
            return data.decode(encoding)
