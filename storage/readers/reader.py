"""What every format's reader is: one file, given as a stream of Arrow tables."""

import io
import re
import socket
import zipfile
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import IO, Any, ClassVar, Self, TypeVar

import chardet
import fsspec
import numpy as np
import pyarrow as pa

from swarmcluster.storage import files
from swarmcluster.storage.errors import InputError, StoreError
from swarmcluster.storage.options import InputOptions
from swarmcluster.storage.readers import urls
from swarmcluster.storage.readers.names import excluded_among
from swarmcluster.storage.readers.remote import open_remote
from swarmcluster.storage.readers.schema import FileSchema

T = TypeVar("T")

MOST_COLUMNS = 100_000  # whole transcriptomes have 60,000
MOST_ROW_CHARACTERS = 2**24
BATCH_BYTES = 2**23

# What Excel and Notepad save. A table has too few letters to tell all code pages apart: given the
# choice, chardet takes a Western file with a few "é" or "£" for Thai or Chinese.
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "cp1252", "cp949", "cp932", "gb18030")
# Prose has enough, and so has a table with a word in another alphabet.
_MORE_ENCODINGS = ("cp874", "koi8-r", *(f"cp125{last}" for last in "0134567"))
_OTHER_ALPHABET = re.compile(rb"[\x80-\xff]{4}")
_ENCODING_BYTES = 2**20

READERS: dict[str, type["Reader"]] = {}
"""By suffix. A reader enters itself when its class is defined."""


@dataclass(frozen=True)
class InputFile:
    """A file, a Zarr store or a collection of documents."""

    url: str
    name: str  # what messages and exports call it
    reader: type["Reader"]
    size: int
    stamp: str  # changes when the content does
    partition: dict[str, str | None] = field(default_factory=dict)  # from key=value folders


class Reader(ABC):
    """Values stay as the file has them: text is not yet turned into numbers."""

    format: ClassVar[str]  # its name in messages
    suffixes: ClassVar[tuple[str, ...]] = ()  # in lower case, the usual one first
    fixed_columns: ClassVar[bool] = True  # otherwise a column that a batch lacks is empty there
    numbers_are_text: ClassVar[bool] = False
    is_sequential: ClassVar[bool] = False  # whether it only ever reads on
    is_nested: ClassVar[bool] = False  # whether `outer.inner` is a part of a column `outer`
    is_documents: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        READERS.update(dict.fromkeys(vars(cls).get("suffixes", ()), cls))

    def __init__(self, file: InputFile, options: InputOptions) -> None:
        self.file, self.options = file, options
        self.rows: range | None = None  # if set, only these are read; it starts at a boundary
        self.notices: list[str] = []
        self.decimal: str | None = options.decimal  # the mark, where it is known
        self.usual_decimals = "."  # the marks that are taken as decimal when nothing says otherwise
        # These are known once the first batch has been read.
        self.index_columns: list[str] = []  # where pandas says that it saved a frame's index
        self.n_rows, self.exact = 0, True
        self.sparse_width: int | None = None
        self.held_bytes = 0  # beside its batches, if the format cannot be streamed
        self.excluded: dict[str, None] = {}  # the columns that `--exclude` has taken so far
        # So are these, in the formats that say what their columns are.
        self.id_column: str | None = None
        self.reasons: dict[str, str | None] = {}  # why a column is no feature; None if it is one
        self.categories: list[str] = []  # also if their values look like numbers
        self.unread: list[str] = []  # columns that it gives only if `--columns` names them
        self.steps: list[str] = []  # what was done to the values, for the summary
        self.cofactor: float | None = None  # of the arcsinh that suits a cytometer; 0 for none
        self.basis: str | None = None  # equal in files whose values can surely be compared

    @property
    def schema(self) -> FileSchema:
        """What the file says about its columns, once the first batch has been read."""
        return FileSchema(
            self.file.name,
            [*self.file.partition],
            self.fixed_columns,
            self.is_nested,
            self.is_documents,
            self.index_columns,
            self.sparse_width,
            self.id_column,
            self.reasons,
            self.categories,
            self.unread,
            self.steps,
            self.cofactor,
            self.basis,
        )

    @abstractmethod
    def _batches(self) -> Iterator[pa.Table]:
        """The rows in order, a few megabytes at a time."""

    def boundaries(self) -> list[int] | None:
        """The rows at which reading can start, and then their count, if that is quick to tell.

        A reader that gives them must read only its `rows`.
        """
        return None

    def uneven_bytes(self, features: frozenset[str]) -> int:
        """What the whole file's text and lists take, but for the columns of `features`.

        It may be less, as 0 is, if nothing more is known than what the first rows show.
        """
        return self.file.size if self.is_sequential else 0

    def anew(self, rows: range | None = None) -> Self:
        """A reader of the same file, or of some rows of it, that has not been opened."""
        reader = type(self)(self.file, self.options)
        reader.rows = rows
        return reader

    def batches(self) -> Generator[pa.Table, None, None]:
        """The rows in order, with the partition's keys as further columns. No batch is empty.

        Excluded columns end here, so nothing that is stored or shown can hold their values.
        """
        with self.explained():
            for batch in self._batches():
                self.check_width(batch.num_columns)
                for key, value in self.file.partition.items():
                    if key not in batch.column_names:
                        constant = pa.repeat(pa.scalar(value, pa.string()), len(batch))
                        batch = batch.append_column(key, constant)
                if len(kept := self.kept_of(batch.column_names)) < batch.num_columns:
                    # Copied, since Arrow gives each column of a CSV file room for whole lines.
                    batch = (
                        batch.select(kept).take(np.arange(len(batch))) if kept else batch.select([])
                    )
                if len(batch):
                    yield batch

    def kept_of(self, names: list[str]) -> list[int]:
        """The places of the columns that are not excluded."""
        taken = excluded_among(names, self.options.exclude, nested=self.is_nested)
        self.excluded |= dict.fromkeys(taken.values())
        return [place for place, name in enumerate(names) if name not in taken]

    def where(self, row: int) -> str:
        """The place of a row, counted from 0, in words for a message: "row 7"."""
        return f"row {row + 1:,}"

    def on_other_basis(self) -> None:
        """Warn, or refuse, since `basis` is not that of the first file or of the fitted run."""
        self.notice("its values may not be comparable with the others.")

    def error(self, message: str, place: str = "") -> InputError:
        """An error that starts with the file's name."""
        return InputError(f"{self.file.name}{place and ', '}{place}: {message}")

    def notice(self, message: str) -> None:
        """Tell the user something about this file, once."""
        if (text := f"{self.file.name}: {message}") not in self.notices:
            self.notices.append(text)

    def check_width(self, n_columns: int) -> None:
        """Refuse a table that is too wide to be read column by column."""
        if n_columns > MOST_COLUMNS:
            raise self.error(
                f"it has {n_columns:,} columns, and the limit is {MOST_COLUMNS:,}. "
                "Save wider data as .npy, Zarr or sparse .npz."
            )

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Put whatever a library raises on a bad file in the user's words."""
        try:
            yield
        except (InputError, StoreError, MemoryError):
            raise
        except UnicodeError as error:
            raise self.error(
                f"it is not all {getattr(error, 'encoding', 'readable')} text. Name its encoding "
                "with --encoding; Excel on Windows mostly writes cp1252."
            ) from error
        except Exception as error:  # each format and file system has exceptions of its own
            raise read_error(f"{self.file.name} cannot be read as {self.format}", error) from error

    @contextmanager
    def opened(self, *, read_ahead: bool = True) -> Iterator[IO[bytes]]:
        """The file's bytes, decompressed."""
        file, compression = self.file, urls.compression(self.file.url)
        seeks = not self.is_sequential or compression == "zip"
        with open_raw(file.url, file.size, read_ahead=read_ahead, seeks=seeks) as raw:
            self._raw = raw
            if compression == "zip":  # of which fsspec would take the first file, without a word
                yield _only_file(zipfile.ZipFile(raw))
            else:
                yield fsspec.compression.compr[compression](raw, mode="rb")

    @contextmanager
    def opened_as_text(self) -> Iterator[IO[str]]:
        """The file's text, with its line ends as they are."""
        encoding = self._encoding
        with self.opened() as stream:
            yield io.TextIOWrapper(stream, encoding, newline="")

    @cached_property
    def _encoding(self) -> str:
        with self.opened() as stream:
            encoding = self.encoding_of(stream.read(_ENCODING_BYTES))
        if not encoding.lower().startswith("utf") and not self.options.encoding:
            self.notice(f"read as {encoding} text. If letters look wrong, give --encoding.")
        return encoding

    def encoding_of(self, data: bytes, *, is_prose: bool = False) -> str:
        """The encoding that the user names, or else the one that chardet finds."""
        possible = _ENCODINGS + _MORE_ENCODINGS * bool(is_prose or _OTHER_ALPHABET.search(data))
        encoding = self.options.encoding or chardet.detect(
            data, max_bytes=_ENCODING_BYTES, include_encodings=possible, no_match_encoding="utf-8"
        ).get("encoding")
        # A file that starts as ASCII may have other letters further down.
        return "utf-8-sig" if encoding in (None, "ascii", "utf-8") else str(encoding)

    def estimate_rows(self, n_read: int, position: int) -> None:
        """Estimate `n_rows` from the rows read so far and their end in the file as stored."""
        share = min(position / max(self.file.size, 1), 1.0)
        self.n_rows, self.exact = round(n_read / share), False


def read_error(what: str, error: Exception) -> Exception:
    """`error` as an InputError, or as a StoreError, which is retried, if the fault may pass."""
    cause = str(getattr(error, "strerror", None) or error).strip().partition("\n")[0]
    return (StoreError if _is_network_error(error) else InputError)(f"{what}: {cause}")


def _is_network_error(error: BaseException | None) -> bool:
    """Clients wrap the socket's error in their own, so the causes are searched too."""
    return error is not None and (
        isinstance(error, ConnectionError | TimeoutError | socket.gaierror)
        or _is_busy(error)
        or _is_network_error(error.__cause__ or error.__context__)
    )


def _is_busy(error: Any) -> bool:
    """Whether a server answered "slow down" or "my fault", as botocore or another client has it."""
    reply = getattr(error, "response", None)
    metadata = reply.get("ResponseMetadata", {}) if isinstance(reply, dict) else {}
    own = (getattr(error, name, None) for name in ("status", "status_code", "code"))
    code = next((c for c in chain([metadata.get("HTTPStatusCode")], own) if isinstance(c, int)), 0)
    return code == 429 or 500 <= code < 600


def spread(items: Sequence[T], count: int) -> list[T]:
    """Up to `count` items at even steps, with the first and the last."""
    places = {(len(items) - 1) * i // (count - 1) for i in range(count if items else 0)}
    return [items[place] for place in sorted(places)]


def open_raw(
    url: str, size: int, *, read_ahead: bool = True, seeks: bool = True
) -> AbstractContextManager[IO[bytes]]:
    """A file's bytes as they are stored."""
    if files.is_local(url):
        return open(url, "rb")
    return open_remote(url, size, read_ahead=read_ahead, seeks=seeks)


def _only_file(archive: zipfile.ZipFile) -> IO[bytes]:
    held = [n for n in archive.namelist() if not n.endswith("/") and "__MACOSX" not in n]
    if len(held) != 1:
        raise ValueError(f"the archive holds {len(held)} files. Unpack it and name the folder.")
    return archive.open(held[0])
