"""The embedder's vector for each row. They lie with the table, which a recut or an edit copies."""

from swarmcluster.clustering.core.rows import Window
from swarmcluster.storage.store import arrays
from swarmcluster.storage.store.arrays import StoredArray
from swarmcluster.storage.table.stored import ROW, Table

_NAME = "vectors"
_CHUNK_ROWS = 512  # seconds of work: what a task does at a time, and what an interruption loses


def create_vectors(table: Table, width: int) -> StoredArray:
    """The array, with any chunks that an earlier attempt wrote. No chunk spans two blocks."""
    url, chunk_rows = f"{table.url}/{_NAME}", min(_CHUNK_ROWS, table.block_rows)
    return arrays.create_array(url, (table.n_rows, width), "float32", chunk_rows, [ROW, "vector"])


def open_vectors(table: Table) -> StoredArray:
    """float32 (rows, width). An empty document has zeros."""
    return arrays.open_array(f"{table.url}/{_NAME}")


def vector_blocks(table: Table) -> list[Window]:
    """The vectors of each of the table's blocks."""
    vectors = open_vectors(table)
    return [Window(vectors, at, at + n) for at, n in zip(table.starts, table.sizes, strict=True)]
