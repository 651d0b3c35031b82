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
from swarmcluster.storage.readers.delimited import DelimitedReader
from swarmcluster.storage.readers.numbers import is_number
from swarmcluster.storage.readers.reader import BATCH_BYTES, MOST_ROW_CHARACTERS, InputFile, Reader

ID, TEXT, FOLDER = "file", "text", "folder"

_MOST_BATCH_FILES = 4096
_REQUESTS = 16  # at once, to an object store


class TextTableReader(DelimitedReader):
    """A .txt file on its own, or one of several that hold numbers."""

    format, suffixes = "text", (".txt",)


def are_documents(found: list[InputFile], options: InputOptions) -> bool:
    """Whether these are several .txt files of prose, and not tables as instruments write them."""
    if len(found) < 2 or options.delimiter or any(f.reader is not TextTableReader for f in found):
        return False
    return not all(_holds_numbers(file, options) for file in found[:2])


def _holds_numbers(file: InputFile, options: InputOptions) -> bool:
    with suppress(InputError), closing(TextTableReader(file, options).batches()) as batches:
        if (batch := next(batches, None)) is not None and len(batch) > 1:
            cells = [column[-1].as_py() for column in batch.columns]
            return 2 * sum(map(is_number, cells)) >= len(cells)
    return False


class DocumentReader(Reader):
    """Columns: the file's name, its text, and its folder, which often is its class."""

    format = "text"

    def __init__(self, documents: list[InputFile], options: InputOptions) -> None:
        root = documents[0].url.removesuffix(documents[0].name).rstrip("/")
        size = sum(document.size for document in documents)
        name = posixpath.basename(root)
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

    def _batches(self) -> Iterator[pa.Table]:
        step = min(BATCH_BYTES * self.n_rows // (self.file.size + 1) + 1, _MOST_BATCH_FILES)
        with ThreadPoolExecutor(_REQUESTS) as pool:
            for start in (rows := self.rows or range(self.n_rows))[::step]:
                documents = self.documents[start : min(start + step, rows.stop)]
                each = map if files.is_local(documents[0].url) else pool.map
                names = [d.name.encode(errors="backslashreplace").decode() for d in documents]
                texts = list(each(self._read, documents))
                folders = list(map(posixpath.dirname, names))
                yield pa.table({ID: names, TEXT: texts, FOLDER: folders})

    def _read(self, file: InputFile) -> str:
        document = TextTableReader(file, self.options)
        with document.explained(), document.opened() as stream:
            data = stream.read(MOST_ROW_CHARACTERS + 1)
            if len(data) > MOST_ROW_CHARACTERS:
                raise document.error(f"a document may have {MOST_ROW_CHARACTERS:,} bytes at most.")
            return data.decode(self.encoding_of(data), errors="replace")
