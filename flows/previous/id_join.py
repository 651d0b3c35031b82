"""Join two runs by ID in bounded memory: shuffle both into buckets by hash, and join each."""

import math
from collections.abc import Iterator
from decimal import Decimal
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
import pandas
import pyarrow as pa
import pyarrow.compute as pc

from swarmcluster.clustering.core.descriptions import Cost
from swarmcluster.clustering.core.inputs import SET_ASIDE
from swarmcluster.clustering.core.passes import add
from swarmcluster.clustering.core.rows import Block, Rows
from swarmcluster.clustering.core.shuffle import Inbox, Outbox, deliver, discard_delivered, send
from swarmcluster.clustering.core.tasks import in_this_thread, run_tasks, task
from swarmcluster.clustering.core.workspace import Workspace
from swarmcluster.clustering.metrics.matching import count_pairs
from swarmcluster.storage.store.arrays import Array, StoredArray

IDS_A_TASK = 2**20
"""So many IDs of each run are sorted or joined by one task."""

_ID_BYTES = 200  # in both runs, while they are sorted and joined
_DISK_BYTES = 3 * 24 + 4  # its entries in both runs, one relayed or found, and its old cluster
_OLD, _NEW, _FOUND = "old ids", "new ids", "found ids"
_WHOLE_FLOAT = r"^-?(\d+\.0|\d(\.\d+)?e\+1[0-5])$"  # as pandas and Arrow write them
_HASH, _LABEL, _POSITION = range(3)  # the columns of an entry


class Joined(NamedTuple):
    """`count_pairs` for the rows whose ID both runs have, and how many only one of them has."""

    pairs: Any
    dropped: int
    added: int


def join_cost(n_rows: int) -> Cost:
    """Estimate the bytes for the join, if neither run has more rows than this."""
    return Cost(_ID_BYTES * min(n_rows, IDS_A_TASK), 0, _DISK_BYTES * n_rows)


def look_up_cost(n_new: int, n_old: int) -> Cost:
    """Estimate the bytes for a join that only `looks_up` the new rows."""
    cost = join_cost(n_new if n_new <= IDS_A_TASK else max(n_new, n_old))
    return cost._replace(driver=cost.task // 2)  # for one of the two runs


def hash_ids(block: Block) -> dict[str, Array]:
    """The `hashes` of a block's `ids`, with 0 for a row that has none."""
    ids = _as_digits(block.columns["ids"])
    hashes = pandas.util.hash_array(ids, categorize=False).view(np.int64)
    return {"hashes": np.where(ids == "", 0, hashes)}


def join_by_id(
    old: Rows,
    new: Rows,
    shape: tuple[int, int],
    old_labels: StoredArray,
    workspace: Workspace,
    *,
    looks_up: bool = False,
) -> Joined:
    """Join rows that have `ids` and `labels`, and write each new row's old label, or −2.

    IDs are compared by a 64-bit hash. One that the old run repeats stands for its first row there.
    A row without an ID is joined with none, and counts as added. Rows may have `hashes` in place
    of their `ids`.

    If it only `looks_up` the new rows, the old ones are read in this thread, since workers on
    other machines may not reach them. Few new rows then take only their own entries from those.
    """
    is_few = looks_up and len(new) <= IDS_A_TASK
    n_buckets = 1 if is_few else math.ceil(max(len(old), len(new)) / IDS_A_TASK)
    span = old_labels.chunk_rows * max(IDS_A_TASK // old_labels.chunk_rows, 1)
    n_spans = math.ceil(len(new) / span)
    new_ids = _send_ids(new, n_buckets, workspace, _NEW)
    wanted = pandas.Index(new_ids[0].read("entries")[:, _HASH]).unique() if is_few else None
    send_old = partial(_send_ids, old, n_buckets, workspace, _OLD, wanted)
    old_ids = in_this_thread(send_old) if looks_up else send_old()
    joins = [
        task(_join, old_ids[b], new_ids[b], b, shape, span, n_spans, workspace)
        for b in range(n_buckets)
    ]
    counts, sent = zip(*run_tasks("joining IDs", joins), strict=True)
    discard_delivered(old_ids, workspace)
    discard_delivered(new_ids, workspace)
    found = deliver("relaying IDs", sent, workspace, _FOUND)
    writes = [task(_write, found[i], i * span, span, old_labels) for i in range(n_spans)]
    run_tasks("writing previous clusters", writes)
    discard_delivered(found, workspace)
    joined: Joined = reduce(add, counts)
    return joined._replace(added=len(new) - int(joined.pairs.sum()))


def _send_ids(
    rows: Rows, n_buckets: int, workspace: Workspace, name: str, wanted: Any = None
) -> list[Inbox]:
    """Shuffle one run's hashed IDs, labels and positions into buckets; return their inboxes."""
    numbers, step = range(len(rows.sizes)), max(IDS_A_TASK // max(rows.sizes), 1)
    groups = [numbers[at : at + step] for at in numbers[::step]]
    sent = run_tasks("hashing IDs", rows.tasks(_hash, groups, n_buckets, workspace, name, wanted))
    return deliver("relaying IDs", sent, workspace, name)


def _hash(
    blocks: Iterator[Block], n_buckets: int, workspace: Workspace, name: str, wanted: Any
) -> Outbox:
    """Write some blocks' entries sorted by bucket; only of the hashes in any index `wanted`."""
    parts = []
    for block in blocks:
        hashes = (block.columns if "hashes" in block.columns else hash_ids(block))["hashes"]
        at = np.flatnonzero(hashes if wanted is None else wanted.get_indexer(hashes) >= 0)
        parts.append(np.column_stack([hashes[at], block.columns["labels"][at], block.start + at]))
    entries = np.concatenate(parts)
    if wanted is not None:  # one ID may fill the old run
        entries = entries[np.unique(entries[:, _HASH], return_index=True)[1]]
    buckets = entries[:, _HASH] % n_buckets
    return send({"entries": entries}, buckets, n_buckets, workspace, name, block.number)[0]


def _as_digits(ids: Array) -> Array:
    """IDs in which a whole number that was written as a float, such as 12.0, has plain digits."""
    text = pa.array(ids, pa.string())
    floats = np.flatnonzero(pc.match_substring_regex(text, _WHOLE_FLOAT))
    plain = ids.copy()
    plain[floats] = [f"{Decimal(one):f}".removesuffix(".0") for one in ids[floats]]
    return plain


def _join(
    old_ids: Inbox,
    new_ids: Inbox,
    bucket: int,
    shape: tuple[int, int],
    span: int,
    n_spans: int,
    workspace: Workspace,
) -> tuple[Joined, Outbox]:
    """Count one bucket, and send its old labels to the tasks that write spans of new rows."""
    old, new = old_ids.read("entries"), new_ids.read("entries")
    hashes, first = np.unique(old[:, _HASH], return_index=True)
    at = pandas.Index(hashes).get_indexer(new[:, _HASH])
    found, at = new[at >= 0], at[at >= 0]
    was = old[first[at], _LABEL]
    pairs = count_pairs(was, found[:, _LABEL], shape)
    joined = Joined(pairs, len(hashes) - len(np.unique(at)), len(new) - len(found))
    found[:, _LABEL] = was
    spans = found[:, _POSITION] // span
    return joined, send({"entries": found}, spans, n_spans, workspace, _FOUND, bucket)[0]


def _write(arrived: Inbox, start: int, span: int, target: StoredArray) -> None:
    """Write the old labels of one span of new rows, with −2 for an ID that was not found."""
    found = arrived.read("entries")
    labels = np.full(min(span, len(target) - start), SET_ASIDE)
    labels[found[:, _POSITION] - start] = found[:, _LABEL]
    target.write(start, labels)
