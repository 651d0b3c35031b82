"""The embed stage: run the encoder on each document that has no vector yet."""

import hashlib
from functools import partial
from typing import NamedTuple

import numpy as np

from swarmcluster.clustering.core.descriptions import Cost
from swarmcluster.clustering.core.passes import reduce_blocks
from swarmcluster.clustering.core.rows import Block, Rows
from swarmcluster.clustering.core.tasks import map_items
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.flows.embedder.declared import Embedder, is_same
from swarmcluster.flows.embedder.encode import batch_bytes, encode
from swarmcluster.flows.embedder.vectors import create_vectors, open_vectors
from swarmcluster.flows.plan import Plan
from swarmcluster.flows.record.parts import Parts
from swarmcluster.flows.runtime.workload import Workload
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


def run(plan: Plan, parts: Parts) -> None:
    """Write the table's vectors. A chunk is there wholly or not at all, so a rerun skips it."""
    table, encoder = parts.table, plan.encoder
    assert encoder is not None
    assert table.texts is not None
    known = same = None
    if plan.previous is not None:
        before = Parts(plan.previous)
        if is_same(before.transform["encoder"], encoder):
            known, same = open_vectors(before.table), _same_texts(table, before.table)
        elif before.transform["encoder"] and (before.table.ids is None or table.ids is None):
            raise InputError(  # now, rather than after all the work
                f"The previous run has another model, {before.transform['encoder']['name']}, and "
                "shares no IDs with this one, so its clusters cannot be matched."
            )
    vectors, chunks = create_vectors(table, encoder["width"]), []
    written, step = set(files.names(vectors.url)), vectors.chunk_rows
    for start, url in zip(range(0, table.n_rows, step), vectors.chunk_urls(), strict=True):
        if url.rpartition("/")[2] not in written:
            block, first = divmod(start, table.block_rows)
            earlier = None if same is None else same[start : start + step]
            chunks.append(_Chunk(start, table.texts[block], slice(first, first + step), earlier))
    if chunks:
        map_items(
            "embedding documents", partial(_embed, encoder, vectors, known), chunks, _MOST_TASKS
        )


def cost(work: Workload) -> Cost:
    """The vectors are kept as float32. The model itself counts in every stage."""
    encoder, previous = work.plan.encoder, work.plan.previous
    assert encoder is not None
    n_matched = work.n_rows + Parts(previous).table.n_rows if previous else 0
    return Cost(
        task=work.block_bytes + batch_bytes(encoder),
        driver=_MATCHING_BYTES * n_matched,
        disk=4 * work.n_rows * encoder["width"],
    )


def _embed(
    encoder: Embedder, vectors: StoredArray, known: StoredArray | None, chunk: _Chunk
) -> None:
    texts = chunk.texts()[chunk.within]
    x, is_new = np.empty((len(texts), encoder["width"]), np.float32), np.ones(len(texts), bool)
    if known is not None and chunk.earlier is not None:
        is_new = chunk.earlier < 0
        x[~is_new] = known.take(chunk.earlier[~is_new])
    if is_new.any():
        x[is_new] = encode(texts[is_new], encoder)
    vectors.write(chunk.start, x)


def _same_texts(table: Table, before: Table) -> Array:
    """For each row, the first row of the earlier table that has the same text, or −1."""
    hashes, firsts = np.unique(_hashes(before), return_index=True)
    wanted = _hashes(table)
    places = np.searchsorted(hashes, wanted).clip(max=len(hashes) - 1)
    return np.where(hashes[places] == wanted, firsts[places], -1)


def _hashes(table: Table) -> Array:
    texts = Rows.without_features(table.sizes, text=table.texts or [])
    return np.concatenate(reduce_blocks("finding known documents", texts, _hash))


def _hash(block: Block) -> list[Array]:
    digests = (
        hashlib.blake2b(one.encode(), digest_size=8).digest() for one in block.columns["text"]
    )
    return [np.frombuffer(b"".join(digests), np.uint64)]
