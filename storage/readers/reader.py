"""What every format's reader is: one file, given as a stream of Arrow tables."""

import io
import socket
import zipfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import IO, Any, ClassVar, Generic, NamedTuple, TypeVar

import fsspec
import numpy as np
import pyarrow as pa

from swarmcluster.storage import files
from swarmcluster.storage.errors import InputError, StoreError
from swarmcluster.storage.options import InputOptions
from swarmcluster.storage.readers import decoding, urls
from swarmcluster.storage.readers.exclusion import excluded_among
from swarmcluster.storage.readers.remote import open_remote
from swarmcluster.storage.readers.schema import FileSchema

T = TypeVar("T")
Schema = TypeVar("Schema", bound=FileSchema, covariant=True)
SomeSchema = TypeVar("SomeSchema", bound=FileSchema)

MOST_COLUMNS = 100_000  # whole transcriptomes have 60,000
MOST_ROW_CHARACTERS = 2**24
BATCH_BYTES = 2**23

Batches = Generator[pa.Table, None, None]

READERS: dict[str, type["AnyReader"]] = {}
"""By suffix. A reader enters itself when its class is defined."""


@dataclass(frozen=True)
class InputFile:
    """A file, a Zarr store or a collection of documents."""

    url: str
    name: str  # what messages and exports call it
    reader: type["AnyReader"]
    size: int
    stamp: str  # changes when the content does
    partition: dict[str, str | None] = field(default_factory=dict)  # from key=value folders
    version: int | None = None  # of the Delta table that it is read as a part of


@dataclass
class ReadLog:
    """What one pass over some files has met beside their rows, in order and without repeats."""

    notices: dict[str, None] = field(default_factory=dict)
    excluded: dict[str, None] = field(default_factory=dict)  # the columns that `--exclude` took

    def notice(self, file: InputFile, message: str) -> None:
        """Keep a message about a file for the user."""
        self.notices[f"{file.name}: {message}"] = None


class OpenText(NamedTuple):
    """A file that is open as text, and the stored bytes under it, which tell how far it is read."""

    text: IO[str]
    raw: IO[bytes]


class Reader(ABC, Generic[Schema]):
    """Reads one file of one format. A subclass gives `inspect` and `read`.

    Values stay as the file has them: text is not yet turned into numbers. Reading does not change
    a reader, so any number of passes and tasks can share one.
    """

    format: ClassVar[str]  # its name in messages
    suffixes: ClassVar[tuple[str, ...]] = ()  # in lower case, the usual one first
    numbers_are_text: ClassVar[bool] = False
    is_sequential: ClassVar[bool] = False  # whether it never seeks
    is_in_run: ClassVar[bool] = False  # whether it reads from the run, which all workers reach

    def __init_subclass__(cls) -> None:
        """Enter a format in `READERS` under each of its own suffixes."""
        super().__init_subclass__()
        READERS.update(dict.fromkeys(vars(cls).get("suffixes", ()), cls))

    def __init__(self, file: InputFile, options: InputOptions) -> None:
        """Make a reader without opening its file."""
        self.file = file
        self.options = options
        self.join: Callable[[InputFile, pa.Table], pa.Table] | None = None  # adds to each batch
        self._schema: Schema | None = None

    @abstractmethod
    def inspect(self) -> Schema:
        """Look at the file's header or first rows, and return what they say. Use `schema`."""

    @abstractmethod
    def read(self, rows: range | None, log: ReadLog) -> Batches:
        """Yield the rows in order, a few megabytes at a time. Use `batches`.

        `rows` is None for the whole file, and always so unless the format gives `boundaries`.
        """

    def boundaries(self) -> list[int] | None:
        """The rows at which reading can start, and then their count; None if only at the top."""
        return None

    def variable_length_bytes(self, features: frozenset[str]) -> int:
        """The bytes of the whole file's text and lists, but for the columns of `features`.

        It may be less, as 0 is, if nothing more is known than what the first rows show.
        """
        return self.file.size if self.is_sequential else 0

    def where(self, row: int) -> str:
        """The place of a row, counted from 0, in words for a message: "row 7"."""
        return f"row {row + 1:,}"

    def other_basis_notice(self, basis: str) -> str | None:
        """Any notice for a file that lacks the `basis` of the first file or the fitted run.

        Raises InputError if its values cannot be used at all then.
        """
        return "its values may not be comparable with the others."

    @property
    def schema(self) -> Schema:
        """What `inspect` finds. The file is inspected once, when this is first needed."""
        # Before Python 3.12, `cached_property` would let only one thread at a time inspect a file.
        if self._schema is None:
            with self.explained():
                self._schema = replace(self.inspect(), partition_keys=tuple(self.file.partition))
        return self._schema

    @property
    def is_inspected(self) -> bool:
        """Whether `schema` is known without opening the file."""
        return self._schema is not None

    def batches(self, rows: range | None = None, log: ReadLog | None = None) -> Batches:
        """Yield the rows in order, with the partition's keys as further columns. No batch is empty.

        Excluded columns end here, so nothing that is stored or shown can hold their values.
        """
        log = log or ReadLog()
        log.excluded |= dict.fromkeys(self.schema.excluded)
        for message in self.schema.notices:
            log.notice(self.file, message)
        with self.explained(), closing(self.read(rows, log)) as batches:
            for batch in batches:
                self.check_width(batch.num_columns)
                batch = self._without_excluded(self._with_partition_keys(batch), log)
                if len(batch):
                    yield batch if self.join is None else self.join(self.file, batch)

    def _with_partition_keys(self, batch: pa.Table) -> pa.Table:
        """A batch with a constant column for each key=value folder that it lacks."""
        for key, value in self.file.partition.items():
            if key not in batch.column_names:
                constant = pa.repeat(pa.scalar(value, pa.string()), len(batch))
                batch = batch.append_column(key, constant)
        return batch

    def _without_excluded(self, batch: pa.Table, log: ReadLog) -> pa.Table:
        """A batch without the columns that `--exclude` takes, whose names go into the log."""
        names = batch.column_names
        taken = excluded_among(names, self.options, nested=self.schema.is_nested)
        if not taken:
            return batch
        log.excluded |= dict.fromkeys(taken.values())
        kept = batch.select([place for place, name in enumerate(names) if name not in taken])
        # Copied, since Arrow gives each column of a CSV file room for whole lines.
        return kept.take(np.arange(len(batch))) if kept.num_columns else kept

    def error(self, message: str, place: str = "") -> InputError:
        """An error that starts with the file's name, and names its encoding if that is a guess."""
        start = f"{self.file.name}, {place}" if place else self.file.name
        error = InputError(f"{start}: {message}")
        return decoding.with_encoding_advice(error, self._schema) if self._schema else error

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
        except Exception as error:  # each format and file system has exceptions of its own
            raise read_error(f"{self.file.name} cannot be read as {self.format}", error) from error

    @contextmanager
    def opened(self, *, read_ahead: bool = True) -> Iterator[IO[bytes]]:
        """Open the file's bytes, decompressed."""
        with self._open_stored(read_ahead=read_ahead) as raw:
            yield self._decompressed(raw)

    @contextmanager
    def opened_as_text(self, encoding: str) -> Iterator[OpenText]:
        """Open the file's text, with its line ends as they are."""
        codec = decoding.codec_for(encoding)
        with self._open_stored(read_ahead=True) as raw, self.decoding_as(encoding):
            yield OpenText(io.TextIOWrapper(self._decompressed(raw), codec, newline=""), raw)

    @contextmanager
    def decoding_as(self, encoding: str) -> Iterator[None]:
        """Turn a failure to decode the file into an error that names the encoding."""
        try:
            yield
        except UnicodeError as error:
            raise self.error(
                f"it is not all {encoding} text. Name its encoding with --encoding; Excel on "
                "Windows mostly writes cp1252."
            ) from error

    def with_encoding(self, schema: SomeSchema) -> SomeSchema:
        """A schema with the encoding that the user names, or else the one that is detected."""
        with self.opened() as stream:
            start = stream.read(decoding.DETECTED_BYTES)
        candidates = (
            decoding.TEXT_TABLE_ENCODINGS if self.options.text else decoding.TABLE_ENCODINGS
        )
        encoding = decoding.encoding_of(start, self.options.encoding, candidates)
        if self.options.encoding or not decoding.is_code_page(encoding):
            return replace(schema, encoding=encoding)
        notices = [*schema.notices, decoding.encoding_advice(encoding)]
        return replace(schema, encoding=encoding, encoding_is_guess=True, notices=notices)

    def estimate_rows(self, n_read: int, position: int) -> int:
        """Estimate the file's rows from those read so far and their end in the file as stored."""
        share = min(position / max(self.file.size, 1), 1.0)
        return round(n_read / share)

    def _open_stored(self, *, read_ahead: bool) -> AbstractContextManager[IO[bytes]]:
        """Open the file's bytes as they are stored."""
        seeks = not self.is_sequential or urls.compression(self.file.url) == "zip"
        return open_raw(self.file.url, self.file.size, read_ahead=read_ahead, seeks=seeks)

    def _decompressed(self, raw: IO[bytes]) -> IO[bytes]:
        """The stored bytes, through the decompressor that the file's name calls for."""
        compression = urls.compression(self.file.url)
        if compression == "zip":  # of which fsspec would take the first file, without a word
            return _only_file(zipfile.ZipFile(raw))
        return fsspec.compression.compr[compression](raw, mode="rb")  # type: ignore[no-any-return]


AnyReader = Reader[FileSchema]


def read_error(what: str, error: Exception) -> Exception:
    """`error` as an InputError, or as a StoreError, which is retried, if the fault may pass."""
    cause = str(getattr(error, "strerror", None) or error).strip().partition("\n")[0]
    return (StoreError if _is_network_error(error) else InputError)(f"{what}: {cause}")


def _is_network_error(error: BaseException | None) -> bool:
    """Whether an error, or any that caused it, is a broken connection or a busy server."""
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


def evenly_spaced(items: Sequence[T], count: int) -> list[T]:
    """Up to `count` items at even steps, with the first and the last."""
    places = {(len(items) - 1) * i // (count - 1) for i in range(count if items else 0)}
    return [items[place] for place in sorted(places)]


def open_raw(
    url: str, size: int, *, read_ahead: bool = True, seeks: bool = True
) -> AbstractContextManager[IO[bytes]]:
    """Open a local or remote file's bytes as they are stored."""
    if files.is_local(url):
        return open(url, "rb")
    return open_remote(url, size, read_ahead=read_ahead, seeks=seeks)


def _only_file(archive: zipfile.ZipFile) -> IO[bytes]:
    """Open the one file of a zip archive. Raises ValueError if it has more or none."""
    held = [n for n in archive.namelist() if not n.endswith("/") and "__MACOSX" not in n]
    if len(held) != 1:
        raise ValueError(f"the archive holds {len(held)} files. Unpack it and name the folder.")
    return archive.open(held[0])
