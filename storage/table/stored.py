"""The input as it is kept with a run: read by block, or by position, and exact.

    features, weight, id    Zarr arrays with one chunk a block; sparse/<block> if features are CSR
    described               likewise, the numbers that are only profiled
    levels/<n>              the classes of the truth and of each categorical column
    text/, classes/, other/ for each block, an Arrow IPC stream of the remaining columns, as bytes

Each of the last three holds a *family* of columns, which are stored and read together. A column
that the arrays hold exactly is not stored a second time.
"""

import base64
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NotRequired, TypedDict, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from swarmcluster.storage import temporary
from swarmcluster.storage.readers import values
from swarmcluster.storage.store import arrays
from swarmcluster.storage.store.arrays import Array, StoredArray
from swarmcluster.storage.table.layout import EXCLUDED, Layout

FEATURES = "features"
SPARSE = "sparse"
WEIGHT = "weight"
ID = "id"
LEVELS = "levels"
DESCRIBED = "described"
TEXT = "text"
CLASSES = "classes"
OTHER = "other"
FAMILIES = (TEXT, CLASSES, OTHER)
ROW = "row"
_NEXT_COLUMN = "\n\v"  # the vertical tab lets the search for footers tell the columns apart


BlockReader = Callable[[], Any]
"""Reads one block of a column. It is small, so it can be sent to a task."""


class TableRecord(TypedDict):
    """The attributes of a table's group."""

    layout: dict[str, Any]  # a `Layout` as JSON
    n_rows: int
    block_rows: int
    dtype: str  # of the features
    stamp: NotRequired[int]  # of its arrays, for the cache
    sources: list[str]  # the input files' names
    source_rows: list[int]  # how many rows each gave
    versions: NotRequired[dict[str, int]]  # of the sources that are Delta tables
    also_read: NotRequired[list[str]]  # the names of a log's files, and of those that were joined
    notices: list[str]
    schema: str  # of the input, as Arrow serialises it, in base64
    parsed: list[str]  # the features that were text in their file
    packs: dict[str, list[int]]  # the bytes of each family in each block; 0 if it is not written
    levelled: list[str]  # the columns that have levels, in the order of levels/<n>
    truth_is_list: bool  # whether any row has several classes


def family_of(name: str, layout: Layout) -> str:
    """The family that holds a column. Passes read text and classes; only exports read the rest."""
    if name in layout.texts:
        return TEXT
    return CLASSES if name in layout.levelled else OTHER


class Table:
    """A table that `ingest` has stored. A column comes as a reader for each block."""

    def __init__(self, url: str) -> None:
        """Open the table at `url`, reading only its record."""
        self.url = url
        temporary.keep_for(self, url)
        self._record = record = cast(TableRecord, arrays.read_attributes(url))
        self.layout = Layout.from_json(record["layout"])
        self.n_rows = record["n_rows"]
        self.block_rows = record["block_rows"]
        self.sources = _told_apart(record["sources"])
        self.versions = record.get("versions", {})
        self.files_read = [*self.sources, *record.get("also_read", [])]
        self.notices = record["notices"]
        self.dtype = record["dtype"]
        self.truth_is_list = record["truth_is_list"]
        self.width = self.layout.width
        self.sparse = self.layout.sparse
        self.id_name = self.layout.id or ROW
        self.starts = range(0, self.n_rows, self.block_rows)
        self.sizes = [min(self.block_rows, self.n_rows - start) for start in self.starts]
        self._family_bytes = record["packs"]
        self._stamp = record.get("stamp", 0)
        self._blocks = range(len(self.sizes))

    def with_more(
        self, notices: list[str], also_read: list[str], versions: dict[str, int]
    ) -> "Table":
        """Store more notices, and the names and versions of what was read beside the sources."""
        if not (notices or also_read):
            return self
        more = {"notices": [*self.notices, *notices], "also_read": also_read}
        record = {**self._record, **more, "versions": self.versions | versions}
        arrays.create_group(self.url, record)
        return Table(self.url)

    @property
    def non_feature_bytes(self) -> int:
        """The bytes of the columns that are not stored as numbers."""
        return sum(map(sum, self._family_bytes.values()))

    @cached_property
    def schema(self) -> pa.Schema:
        """The input's columns and their types."""
        return pa.ipc.read_schema(pa.py_buffer(base64.b64decode(self._record["schema"])))

    @property
    def excluded(self) -> list[str]:
        """The columns that `--exclude` kept out. A run of version 1 holds them all the same."""
        reasons = self.layout.left_out
        return [n for n, why in reasons.items() if why == EXCLUDED and n not in self.schema.names]

    @cached_property
    def ids(self) -> StoredArray | None:
        """The IDs as text; "" where one is missing."""
        return arrays.open_array(f"{self.url}/{ID}") if self.layout.id else None

    @cached_property
    def features(self) -> list[BlockReader] | None:
        """The numbers and vectors side by side, dense or CSR, with NaN where one is missing."""
        if self.sparse:
            return [partial(_sparse, f"{self.url}/{SPARSE}/{block}") for block in self._blocks]
        return self._chunks(FEATURES) if self.width else None

    @cached_property
    def described(self) -> list[BlockReader] | None:
        """The layout's `described_numbers` side by side, with NaN for what is no number."""
        return self._chunks(DESCRIBED) if self.layout.described_numbers else None

    @cached_property
    def weights(self) -> list[BlockReader] | None:
        """The rows' weights; None if there is no weight column."""
        return self._chunks(WEIGHT) if self.layout.weight else None

    @cached_property
    def texts(self) -> list[BlockReader] | None:
        """The documents, as arrays of strings with "" for a missing one."""
        if not (names := self.layout.texts):
            return None
        return [partial(_strings, self._family_array(TEXT, block), names) for block in self._blocks]

    @cached_property
    def truth(self) -> list[BlockReader] | None:
        """The true classes, as int32 (n, m) indices into `classes`, padded with −1."""
        name = self.layout.truth
        return self._coded(name, self.layout.truth_separator) if name else None

    @property
    def classes(self) -> list[str]:
        """The distinct true classes, in order."""
        return self.levels(self.layout.truth) if self.layout.truth else []

    def levels(self, name: str) -> list[str]:
        """The distinct values of the truth or a category, in order; none if too many."""
        return list(self._levels(name)[:])

    def codes(self, name: str) -> list[BlockReader]:
        """A categorical column as int32 (n, 1) indices into its `levels`; −1 if missing."""
        return self._coded(name, None)

    def raw(self, name: str) -> list[BlockReader]:
        """A column of the form "raw", as Arrow arrays of the values that were read."""
        return [
            partial(_arrow_column, self._family_array(OTHER, block), name) for block in self._blocks
        ]

    def source_of(self, positions: Any) -> Array:
        """For each row position, the index of its file in `sources`."""
        return np.asarray(np.searchsorted(self._source_bounds[1:], positions, side="right"))

    def within_source(self, positions: Any) -> Array:
        """For each row position, its position within its file."""
        return np.asarray(positions - self._source_bounds[self.source_of(positions)])

    def sources_between(self, start: int, stop: int) -> tuple[Array, Array]:
        """The files that a range of rows comes from, and how many of the rows each gave."""
        first, last = self.source_of([start, stop - 1])
        bounds = self._source_bounds[first : last + 2].clip(start, stop)
        return np.arange(first, last + 1), np.diff(bounds)

    @cached_property
    def _source_bounds(self) -> Array:
        """The row at which each file starts, and then the number of rows."""
        return np.cumsum([0, *self._record["source_rows"]])

    def ids_at(self, positions: Any) -> list[str]:
        """The IDs of some rows as text, or their numbers if there is no ID column."""
        return [str(one) for one in (positions if self.ids is None else self.ids.take(positions))]

    def read(self, block: int, names: Sequence[str]) -> pa.Table:
        """Input columns for one block, as they were read."""
        families = {family_of(name, self.layout) for name in names}
        held = {
            name: column
            for family in families
            if self._family_bytes[family][block]
            for name, column in _columns_in(self._family_array(family, block)).items()
        }
        wanted = [name for name in names if name not in held]
        held |= self._from_arrays(block, set(wanted))
        absent = pa.nulls(self.sizes[block])
        columns = [values.as_type(held.get(n, absent), self.schema.field(n).type) for n in names]
        return pa.table(columns, list(names))

    def take(self, positions: Any, names: Sequence[str]) -> pa.Table:
        """Input columns for some rows, in the order given."""
        blocks, within = np.divmod(np.asarray(positions, np.int64), self.block_rows)
        if not len(blocks):
            return self.read(0, names)[:0]
        parts = [self.read(b, names).take(within[blocks == b]) for b in np.unique(blocks).tolist()]
        return pa.concat_tables(parts).take(np.argsort(np.argsort(blocks, kind="stable")))

    def check_whole(self) -> None:
        """Raise DamageError if one of its arrays is missing altogether."""
        for name in ("schema", "ids", "features", "described", "weights"):
            getattr(self, name)
        for name in self._record["levelled"]:
            self._levels(name)
        for block in self._blocks:
            if self.sparse:
                arrays.open_sparse(f"{self.url}/{SPARSE}/{block}")
            for family, sizes in self._family_bytes.items():
                if sizes[block]:
                    arrays.open_array(self._family_array(family, block).url)

    def _from_arrays(self, block: int, names: set[str]) -> dict[str, pa.Array]:
        """Those of some input columns that one block's IDs and features hold exactly."""
        made = {}
        start = self.starts[block]
        if self.ids is not None and self.id_name in names:
            made[self.id_name] = pa.array(self.ids[start : start + self.block_rows], pa.string())
        if self.features and not self.sparse and names & {f.name for f in self.layout.features}:
            x = self.features[block]()
            at = 0
            for name, form, width in self.layout.features:
                if name in names and width:
                    as_nan = name not in self._record["parsed"]
                    field = self.schema.field(name)
                    made[name] = _column(x[:, at : at + width], form, field, as_nan)
                at += width
        return made

    def _chunks(self, name: str) -> list[BlockReader]:
        """A reader for each block of one of the table's arrays."""
        array = arrays.open_array(f"{self.url}/{name}")
        step = self.block_rows
        array = replace(array, stamp=self._stamp)
        return [partial(array.__getitem__, slice(start, start + step)) for start in self.starts]

    def _coded(self, name: str, separator: str | None) -> list[BlockReader]:
        """A reader for each block of a column, as indices into its levels."""
        family = family_of(name, self.layout)
        levels = self._levels(name)
        return [
            partial(_codes, self._family_array(family, b), name, separator, levels)
            for b in self._blocks
        ]

    def _levels(self, name: str) -> StoredArray:
        """The stored array of a column's distinct values."""
        url = f"{self.url}/{LEVELS}/{self._record['levelled'].index(name)}"
        return replace(arrays.open_array(url), stamp=self._stamp)

    def _family_array(self, family: str, block: int) -> StoredArray:
        """The stored bytes of one family of columns in one block."""
        size = self._family_bytes[family][block]
        return StoredArray(f"{self.url}/{family}/{block}", (size,), "uint8", size, self._stamp)


def _told_apart(sources: list[str]) -> list[str]:
    """The files' names. If hiding excluded keys has made some alike, they are numbered."""
    if len(set(sources)) == len(sources):
        return sources
    return [name.replace("=*/", f"=*{place}/", 1) for place, name in enumerate(sources, 1)]


def _sparse(url: str) -> Any:
    """Read a whole CSR block."""
    return arrays.open_sparse(url)[:]


def _columns_in(family: StoredArray) -> dict[str, pa.Array]:
    """Read the columns of one family in one block."""
    batch = pa.ipc.open_stream(pa.py_buffer(family[:])).read_next_batch()
    return dict(zip(batch.schema.names, batch.columns, strict=True))


def _arrow_column(family: StoredArray, name: str) -> pa.Array:
    """Read one column of a family."""
    return _columns_in(family)[name]


def _strings(family: StoredArray, names: list[str]) -> Array:
    """Read columns of a family as one NumPy string a row, with "" if all are missing."""
    held = _columns_in(family)
    text, *others = (values.as_text(held[name]).fill_null("") for name in names)
    if others:
        text = pc.utf8_trim(pc.binary_join_element_wise(text, *others, _NEXT_COLUMN), _NEXT_COLUMN)
    return text.to_numpy(zero_copy_only=False)  # type: ignore[no-any-return]


def _codes(family: StoredArray, name: str, separator: str | None, levels: StoredArray) -> Array:
    """Read one column of a family as int32 (n, m) indices into `levels`, padded with −1."""
    column = _columns_in(family)[name]
    rows, classes = values.to_classes(column, separator)
    found = _places_in(levels, classes)
    rows = rows[found >= 0]
    found = found[found >= 0]  # the others are words for a gap
    places = np.arange(len(rows)) - np.searchsorted(rows, rows)
    codes = np.full((len(column), places.max(initial=0) + 1), -1, np.int32)
    codes[rows, places] = found
    return codes


def _places_in(levels: StoredArray, classes: pa.Array) -> Array:
    """Each class's place, or −1. There may be a million levels, so they are read by chunk."""
    places = np.full(len(classes), -1, np.int32)
    for start in range(0, len(levels), levels.chunk_rows):
        chunk = pa.array(levels[start : start + levels.chunk_rows], pa.string())
        within = pc.index_in(classes, chunk).fill_null(-1).to_numpy()
        places[within >= 0] = start + within[within >= 0]
    return places


def _column(x: Array, form: str, field: pa.Field, as_nan: bool) -> pa.Array:
    """Columns of the features as the input had them: NaN is null, unless the input held floats."""
    members = field.type.value_type if values.is_list(field.type) else field.type
    flat = pa.array(x.ravel(), from_pandas=not (as_nan and pa.types.is_floating(members)))
    return flat if form == "number" else pa.FixedSizeListArray.from_arrays(flat, x.shape[1])
