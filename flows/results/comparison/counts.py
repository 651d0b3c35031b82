"""Count a run's rows by cluster and by some keys, block by block."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import pandas as pd

from swarmcluster.clustering.core.passes import reduce_blocks
from swarmcluster.clustering.core.rows import Block, Rows, Window
from swarmcluster.flows.columns.category import level_key
from swarmcluster.flows.record.outputs import declaration_of
from swarmcluster.flows.record.parts import Parts
from swarmcluster.flows.results.comparison.keys import GAP, Key
from swarmcluster.storage.errors import InputError
from swarmcluster.storage.table.stored import Table

MOST_COUNTS = 2**21
"""So many combinations of a cluster, a group and a unit are held in memory."""
SUMS = ["rows", "weight", "squares"]
"""What is summed over the rows of a combination. The last is of the squared weights."""


def keyed_rows(run: Parts, keys: Mapping[str, Key]) -> Rows:
    """A run's rows with their weights, and the frame `keys`: each row's cluster and keys."""
    table, labels = run.table, run.outputs["labels"]
    spans = zip(table.starts, table.sizes, strict=True)
    clusters = [Window(labels, start, start + size) for start, size in spans]
    frames = [partial(_keys, table, block, keys, its) for block, its in enumerate(clusters)]
    rows = Rows.without_features(table.sizes, keys=frames)
    return rows.attach(w=table.weights) if table.weights else rows


def _keys(table: Table, block: int, keys: Mapping[str, Key], labels: Window) -> pd.DataFrame:
    """Read one block's clusters and keys."""
    held = table.read(block, list({key.name for key in keys.values() if not key.is_file}))
    read = {role: key.read(table, block, held) for role, key in keys.items()}
    return pd.DataFrame({"cluster": labels[:], **read})


def count_rows(run: Parts, keys: Mapping[str, Key]) -> pd.DataFrame:
    """A line for each combination of `cluster` and the keys, by their roles, with its `SUMS`.

    Rows that were set aside, or weigh nothing, are left out.
    """
    merge = partial(_merged, [key.name for key in keys.values()])
    counts = reduce_blocks("counting rows", keyed_rows(run, keys), _counted, combine=merge)
    return counts.sort_values(["cluster", *keys], ignore_index=True)


def _counted(block: Block) -> pd.DataFrame:
    """Count one block's rows."""
    keys = block.columns["keys"]
    is_kept = (keys["cluster"] != declaration_of("labels").fill) & (block.w > 0)
    counts = _summed(keys.assign(rows=1, weight=block.w, squares=block.w**2)[is_kept])
    return counts.astype({role: str for role in keys if role != "cluster"})


def _merged(names: Sequence[str], a: pd.DataFrame, b: pd.DataFrame) -> pd.DataFrame:
    """Add two tables of counts. Raises InputError if they outgrow the memory."""
    if len(both := _summed(pd.concat([a, b]))) > MOST_COUNTS:
        raise InputError(
            f"There are over {MOST_COUNTS:,} combinations of a cluster with "
            f"{' and '.join(map(repr, names))}. Take columns with fewer values."
        )
    return both


def _summed(lines: pd.DataFrame) -> pd.DataFrame:
    """Add up the lines that have the same cluster and keys."""
    by = [name for name in lines if name not in SUMS]
    return lines.groupby(by, observed=True, sort=False, as_index=False).sum()


def as_groups(table: Table, key: Key, counts: pd.DataFrame) -> pd.Categorical:
    """The counts' groups in their natural order, with NaN for a gap.

    The spellings of one value, such as "Ref" and "ref", are one group under the commonest.
    """
    sizes = counts.groupby("group")["rows"].sum().drop(GAP, errors="ignore")
    spellings = list(sizes.index[np.argsort(sizes.to_numpy(), kind="stable")])
    same = str if key.is_file else level_key
    commonest = {same(one): one for one in spellings}
    named = counts["group"].map({one: commonest[same(one)] for one in spellings})
    return pd.Categorical(named, key.in_order(table, sorted(commonest.values())))
