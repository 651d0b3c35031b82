"""The embed stage: run the embedder on each document that has no vector yet."""

import hashlib
from functools import partial
from typing import NamedTuple

import numpy as np

from swarmcluster.clustering.core.descriptions import Cost
from swarmcluster.clustering.core.passes import reduce_blocks
from swarmcluster.clustering.core.rows import Block, Rows
from swarmcluster.clustering.core.tasks import map_items
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.text.footers import find_passages, without_passages
from swarmcluster.flows.embedder.encode import batch_bytes, encode
from swarmcluster.flows.embedder.model import Embedder, is_same
from swarmcluster.flows.embedder.vectors import create_vectors, open_vectors
from swarmcluster.flows.plan import Plan
from swarmcluster.flows.record.parts import Parts
from swarmcluster.flows.runtime.workload import Workload
from swarmcluster.flows.stages.stage import Stage
from swarmcluster.storage import files
from swarmcluster.storage.errors import InputError
from swarmcluster.storage.store.arrays import StoredArray
from swarmcluster.storage.table.stored import BlockReader, Table

_MOST_TASKS = 4096  # progress is counted in tasks, and a chunk takes far longer than scheduling it
_MATCHING_BYTES = 40  # for a row of either run: its hash, and its place in their order


class _Chunk(NamedTuple):
    """The rows of one chunk of vectors."""

    start: int
    texts: BlockReader
    within: slice  # of that block
    earlier: Array | None  # for each, a row of the previous run with the same text, or −1


def _embed_all(plan: Plan, parts: Parts) -> None:
    """Write a vector for each of the table's documents."""
    assert plan.embedder is not None
    embedder = _fitted(plan.embedder, parts.table) if plan.fits else plan.embedder
    parts.used_embedder = embedder
    _write_vectors(parts.table, embedder)


def _embed_new(plan: Plan, parts: Parts) -> None:
    """Write each document's vector, copying the previous run's where text and model are equal."""
    assert plan.embedder is not None
    table, before = parts.table, plan.before
    if before.embedder and is_same(before.embedder, plan.embedder):
        embedder = plan.embedder | {"shared_passages": before.embedder["shared_passages"]}
        parts.used_embedder = embedder
        known = open_vectors(before.table)
        _write_vectors(table, embedder, known, _same_texts(table, before.table))
        return
    if before.embedder and (before.table.ids is None or table.ids is None):
        raise InputError(  # now, rather than after all the work
            f"The previous run has another model, {before.embedder['name']}, and "
            "shares no IDs with this one, so its clusters cannot be matched."
        )
    _embed_all(plan, parts)


def _fitted(embedder: Embedder, table: Table) -> Embedder:
    """The embedder with the passages to skip in this table's documents, judged by a sample."""
    texts = Rows.without_features(table.sizes, text=table.texts or [])
    return embedder | {"shared_passages": find_passages(texts)}


def _cost(work: Workload) -> Cost:
    """Estimate the bytes for a batch in each task, the hashes of two runs, and the vectors."""
    plan = work.plan
    assert plan.embedder is not None
    n_matched = work.n_rows + plan.before.table.n_rows if plan.previous else 0
    return Cost(
        task=batch_bytes(plan.embedder),
        driver=_MATCHING_BYTES * n_matched,
        disk=4 * work.n_rows * plan.embedder["width"],
    )


def _write_vectors(
    table: Table, embedder: Embedder, known: StoredArray | None = None, same: Array | None = None
) -> None:
    """Write the chunks of vectors that no earlier attempt has written.

    `same` gives, for each row, its place in the `known` vectors, or −1.
    """
    assert table.texts is not None
    vectors, chunks = create_vectors(table, embedder["width"]), []
    written, step = set(files.names(vectors.url)), vectors.chunk_rows
    for start, url in zip(range(0, table.n_rows, step), vectors.chunk_urls(), strict=True):
        if url.rpartition("/")[2] not in written:
            block, first = divmod(start, table.block_rows)
            earlier = None if same is None else same[start : start + step]
            chunks.append(_Chunk(start, table.texts[block], slice(first, first + step), earlier))
    if chunks:
        write = partial(_write_chunk, embedder, vectors, known)
        map_items("embedding documents", write, chunks, _MOST_TASKS)


def _write_chunk(
    embedder: Embedder, vectors: StoredArray, known: StoredArray | None, chunk: _Chunk
) -> None:
    """Write one chunk of vectors, running the embedder on the texts that are not known."""
    texts = chunk.texts()[chunk.within]
    x = np.empty((len(texts), embedder["width"]), np.float32)
    is_new = np.ones(len(texts), bool)
    if known is not None and chunk.earlier is not None:
        is_new = chunk.earlier < 0
        x[~is_new] = known.take(chunk.earlier[~is_new])
    if is_new.any():
        x[is_new] = encode(without_passages(texts[is_new], embedder["shared_passages"]), embedder)
    vectors.write(chunk.start, x)


def _same_texts(table: Table, before: Table) -> Array:
    """For each row, the first row of the earlier table that has the same text, or −1."""
    hashes, firsts = np.unique(_hashes(before), return_index=True)
    wanted = _hashes(table)
    places = np.searchsorted(hashes, wanted).clip(max=len(hashes) - 1)
    return np.where(hashes[places] == wanted, firsts[places], -1)


def _hashes(table: Table) -> Array:
    """A 64-bit hash of each of a table's texts."""
    texts = Rows.without_features(table.sizes, text=table.texts or [])
    return np.concatenate(reduce_blocks("finding known documents", texts, _hash))


def _hash(block: Block) -> list[Array]:
    """Hash the texts of one block."""
    digests = (
        hashlib.blake2b(one.encode(), digest_size=8).digest() for one in block.columns["text"]
    )
    return [np.frombuffer(b"".join(digests), np.uint64)]


ALL = Stage("embed", _embed_all, _cost)
ONLY_NEW = Stage("embed", _embed_new, _cost)
