"""The bytes that a Parquet file's rows take in memory, which can be far more than it says.

A dictionary holds a repeated value once, and nothing tells where in a row group the long rows lie.
"""

from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from swarmcluster.storage.readers.reader import MOST_ROW_CHARACTERS

# A row group whose text and lists take more is read a few rows at a time, as they may lie together.
_MOST_VARIABLE_BYTES = 2**26
_FEW_ROWS = 256
_MOST_COUNTED_BYTES = 2**23
_PEEKED_BYTES = 2**16
_SHORT_BYTES = 256
_BYTES = {"BOOLEAN": 1, "INT32": 4, "FLOAT": 4}  # the others take 8, or have a length
_OFFSET_BYTES = 4
_MOST_FRAMING = 2  # a page may hold a value again in its statistics
_TEXT = "BYTE_ARRAY"


class Sizes(NamedTuple):
    """The size of a row of some columns in one row group, and how many may be read at once."""

    row_bytes: int  # no batch takes much more for each of its rows, if it has up to
    most_rows: int  # so many


class SizeEstimator:
    """Estimates what some leaf columns of an open file take in memory."""

    def __init__(self, stream: Any, metadata: Any, columns: list[int]) -> None:
        """Sort the leaf `columns` into those of fixed and of variable length."""
        self._metadata = metadata
        self._fixed_bytes = 0
        self._leaves = {}
        for place in columns:
            leaf = metadata.schema.column(place)
            if leaf.physical_type == _TEXT or leaf.max_repetition_level:
                self._leaves[place] = leaf
            else:
                self._fixed_bytes += _value_bytes(leaf)
        self._coded = pyarrow.parquet.ParquetFile(
            stream,
            metadata=metadata,
            read_dictionary=[p for p, leaf in self._leaves.items() if leaf.physical_type == _TEXT],
            pre_buffer=False,
            buffer_size=_PEEKED_BYTES,
        )

    def sizes(self, number: int) -> Sizes:
        """What a batch of one row group can take."""
        group = self._metadata.row_group(number)
        row_bytes = self._fixed_bytes
        variable = 0
        most_rows = 2**62
        for place, leaf in self._leaves.items():
            chunk = group.column(place)
            if leaf.physical_type == _TEXT:
                variable += (size := chunk.total_uncompressed_size)
                if size > _MOST_FRAMING * MOST_ROW_CHARACTERS * group.num_rows:
                    raise ValueError(f"a row has over {MOST_ROW_CHARACTERS:,} bytes, the limit.")
                longest = size
                if size > _SHORT_BYTES:
                    longest = pc.max(self._dictionary_lengths(number, place)).as_py() or 0
                size += chunk.num_values * (_OFFSET_BYTES + longest)
                if "DELTA_BYTE_ARRAY" in chunk.encodings:  # a value may repeat the one before it
                    most_rows = _FEW_ROWS
            else:
                size = chunk.num_values * _value_bytes(leaf)
                if chunk.num_values % group.num_rows:  # so its lists differ in length
                    variable += size
            row_bytes += size // group.num_rows
        return Sizes(row_bytes, _FEW_ROWS if variable > _MOST_VARIABLE_BYTES else most_rows)

    def variable_length_bytes(self, number: int, skipped: frozenset[str]) -> int:
        """What the text and lists of a row group take, but for some top-level columns."""
        group = self._metadata.row_group(number)
        total = 0
        for place, leaf in self._leaves.items():
            chunk = group.column(place)
            if leaf.path in skipped or leaf.path.partition(".")[0] in skipped:
                continue
            if leaf.physical_type == _TEXT:
                total += self._text_bytes(number, place) + _OFFSET_BYTES * chunk.num_values
            else:
                total += _value_bytes(leaf) * chunk.num_values
        return total

    def _text_bytes(self, number: int, place: int) -> int:
        """The bytes of one leaf's text in a row group, counting each repeat of a value."""
        chunk = self._metadata.row_group(number).column(place)
        stored = int(chunk.total_uncompressed_size)
        if stored > _MOST_COUNTED_BYTES:  # the values hardly repeat, or the rows are very many
            mean = pc.mean(self._dictionary_lengths(number, place)).as_py() or 0
            return max(stored, round(mean * chunk.num_values))
        batches = self._coded_values(number, place, 2**20)
        counted = (pc.sum(_lengths(one).take(one.indices)).as_py() or 0 for one in batches)
        return max(stored, sum(counted))

    def _dictionary_lengths(self, number: int, place: int) -> Any:
        """The length of each value in a leaf's dictionary, which reading one row brings along."""
        firsts = map(_lengths, self._coded_values(number, place, 1))
        return next(firsts, pa.array([0]))

    def _coded_values(self, number: int, place: int, size: int) -> Any:
        """A leaf as batches of dictionary arrays, if it has a dictionary."""
        encodings = self._metadata.row_group(number).column(place).encodings
        if not any("DICTIONARY" in one for one in encodings) or "DELTA" in " ".join(encodings):
            return
        for batch in self._coded.reader.iter_batches(size, [number], [place], use_threads=False):
            values = batch.column(0)
            while pa.types.is_nested(values.type) and not pa.types.is_map(values.type):
                values = values.field(0) if pa.types.is_struct(values.type) else values.values
            if pa.types.is_dictionary(values.type):
                yield values


def _value_bytes(leaf: Any) -> int:
    """The bytes of one value of a leaf of fixed length."""
    return int(max(leaf.length, _BYTES.get(leaf.physical_type, 8)))


def _lengths(coded: Any) -> Any:
    """The length of each value in a dictionary array's dictionary."""
    return pc.binary_length(coded.dictionary)
