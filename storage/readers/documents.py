"""Text files, one document each."""

import posixpath
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pyarrow as pa

from swarmcluster.storage import files
from swarmcluster.storage.options import InputOptions
from swarmcluster.storage.readers.source import BATCH_BYTES, MOST_ROW_CHARACTERS, InputFile, Source

ID, TEXT, FOLDER = "file", "text", "folder"

_MOST_BATCH_FILES = 4096
_REQUESTS = 16  # at once, to an object store


class DocumentSource(Source):
    """Columns: the file's name, its text, and its folder, which often is its class."""

    def __init__(self, documents: list[InputFile], options: InputOptions) -> None:
        root = documents[0].url.removesuffix(documents[0].name).rstrip("/")
        size = sum(document.size for document in documents)
        name = posixpath.basename(root)
        super().__init__(
            replace(documents[0], url=root, name=name, size=size, partition={}), options
        )
        self._documents, self.n_rows = documents, len(documents)

    def where(self, row: int) -> str:
        return self._documents[row].name

    def _batches(self) -> Iterator[pa.Table]:
        step = min(BATCH_BYTES * self.n_rows // (self.file.size + 1) + 1, _MOST_BATCH_FILES)
        with ThreadPoolExecutor(_REQUESTS) as pool:
            for start in range(0, self.n_rows, step):
                documents = self._documents[start : start + step]
                each = map if files.is_local(documents[0].url) else pool.map
                names = [d.name.encode(errors="backslashreplace").decode() for d in documents]
                yield pa.table(
                    {
                        ID: names,
                        TEXT: list(each(self._read, documents)),
                        FOLDER: list(map(posixpath.dirname, names)),
                    }
                )

    def _read(self, file: InputFile) -> str:
        document = DocumentSource([file], self.options)
        document.file = file
        with document.explained(), document.opened() as stream:
            data = stream.read(MOST_ROW_CHARACTERS + 1)
            if len(data) > MOST_ROW_CHARACTERS:
                raise document.error(f"a document may have {MOST_ROW_CHARACTERS:,} bytes at most.")
            return data.decode(self.encoding_of(data), errors="replace")
