"""Text files, one document each."""

import posixpath
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace

import pyarrow as pa

from swarmcluster.storage import files
from swarmcluster.storage.errors import InputError
from swarmcluster.storage.options import InputOptions
from swarmcluster.storage.readers import decoding, urls
from swarmcluster.storage.readers.delimited import DelimitedReader
from swarmcluster.storage.readers.exclusion import is_excluded
from swarmcluster.storage.readers.names import match_names
from swarmcluster.storage.readers.numbers import is_number
from swarmcluster.storage.readers.reader import (
    BATCH_BYTES,
    MOST_ROW_CHARACTERS,
    Batches,
    InputFile,
    Reader,
    ReadLog,
)
from swarmcluster.storage.readers.schema import FileSchema

ID = "file"
TEXT = "text"
FOLDER = "folder"

_MOST_BATCH_FILES = 4096
_MOST_RATIO = 1000  # of a compressed document's size to its file's
_REQUESTS = 16  # at once, to an object store


class TextTableReader(DelimitedReader):
    """Reads a .txt file as a table: one on its own, or one of several that hold numbers."""

    format = "text"
    suffixes = (".txt",)


def are_documents(found: list[InputFile], options: InputOptions, text: str | None) -> bool:
    """Whether these are .txt files of prose, and not tables as instruments write them.

    `text` is the column of documents, if a stored run needs one. Otherwise one file is a table.
    """
    if any(file.reader is not TextTableReader for file in found):
        return False
    if text is not None:
        return not _has_column(found[0], options, text, alone=len(found) == 1)
    if options.delimiter:
        return False
    return len(found) > 1 and not all(_holds_numbers(file, options) for file in found[:2])


def _has_column(file: InputFile, options: InputOptions, name: str, *, alone: bool) -> bool:
    """Whether a .txt file is a table with this column, and with others too unless it is `alone`."""
    with suppress(InputError), closing(TextTableReader(file, options).batches()) as batches:
        if (batch := next(batches, None)) is not None and (alone or batch.num_columns > 1):
            return bool(match_names([name], batch.column_names))
    return False


def _holds_numbers(file: InputFile, options: InputOptions) -> bool:
    """Whether a .txt file is a table, with numbers in at least half of a late row's cells."""
    with suppress(InputError), closing(TextTableReader(file, options).batches()) as batches:
        if (batch := next(batches, None)) is not None and len(batch) > 1:
            cells = [column[-1].as_py() for column in batch.columns]
            return 2 * sum(map(is_number, cells)) >= len(cells)
    return False


class DocumentReader(Reader[FileSchema]):
    """Reads text files as rows: each one's name, its text, and its folder, often its class."""

    format = "text"

    def __init__(self, documents: list[InputFile], options: InputOptions) -> None:
        """Make one reader of all the documents, named after the folder that holds them."""
        root = urls.without(documents[0].url, documents[0].name).rstrip("/")
        size = sum(document.size for document in documents)
        name = urls.name_of(root) or "documents"
        collection = replace(documents[0], url=root, name=name, size=size, partition={})
        super().__init__(collection, options)
        self.documents = documents

    def inspect(self) -> FileSchema:
        """Count the documents. Each has its own encoding, which is found as it is read."""
        return FileSchema(self.file.name, n_rows=len(self.documents), is_documents=True)

    def read(self, rows: range | None, log: ReadLog) -> Batches:
        """Yield a row for each document, and a notice for each encoding that is a guess."""
        with ThreadPoolExecutor(_REQUESTS) as pool:
            for documents in self._few_at_a_time(rows or range(len(self.documents))):
                each = map if files.is_local(documents[0].url) else pool.map
                names = [d.name.encode(errors="backslashreplace").decode() for d in documents]
                if is_excluded(FOLDER, self.options.exclude):  # the ID would give it away
                    names = list(map(posixpath.basename, names))
                texts, encodings = zip(*each(self._decoded, documents), strict=True)
                for encoding in dict.fromkeys(encodings):
                    if decoding.is_code_page(encoding) and not self.options.encoding:
                        log.notice(self.file, f"some are {decoding.encoding_advice(encoding)}")
                folders = list(map(posixpath.dirname, names))
                yield pa.table({ID: names, TEXT: list(texts), FOLDER: folders})

    def boundaries(self) -> list[int]:
        """Every row, since each is a file."""
        return list(range(len(self.documents) + 1))

    def where(self, row: int) -> str:
        """The name of a row's file."""
        return self.documents[row].name

    def variable_length_bytes(self, features: frozenset[str]) -> int:
        """The bytes of all the files."""
        return self.file.size

    def _few_at_a_time(self, rows: range) -> Iterator[list[InputFile]]:
        """The files of some rows, in lists that each make one batch."""
        held: list[InputFile] = []
        size = 0
        for row in rows:
            held.append(file := self.documents[row])
            size += file.size * (_MOST_RATIO if urls.compression(file.url) else 1)
            if size >= BATCH_BYTES or len(held) == _MOST_BATCH_FILES:
                yield held
                held = []
                size = 0
        if held:
            yield held

    def _decoded(self, file: InputFile) -> tuple[str, str]:
        """One document's text, and the encoding in which it was read."""
        document = TextTableReader(file, self.options)
        with document.explained(), document.opened() as stream:
            data = stream.read(MOST_ROW_CHARACTERS + 1)
        if len(data) > MOST_ROW_CHARACTERS:
            raise document.error(f"a document may have {MOST_ROW_CHARACTERS:,} bytes at most.")
        encoding = decoding.encoding_of(data, self.options.encoding, decoding.DOCUMENT_ENCODINGS)
        with document.decoding_as(encoding):
            return data.decode(decoding.codec_for(encoding)), encoding
