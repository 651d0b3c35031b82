"""Choose the rows that an explorer shows."""

import numpy as np

from swarmcluster.clustering.core.rows import block_rng
from swarmcluster.clustering.core.streams import Stream
from swarmcluster.flows.results.stored_run import StoredRun
from swarmcluster.storage.store.arrays import Array

_FOR_SMALL_CLUSTERS = 0.2  # at most so much is added to a uniform sample, so that shares stay true


def draw_rows(run: StoredRun, n_rows: int, typical: list[list[int]]) -> tuple[Array, Array]:
    """Draw up to `n_rows` rows that were not set aside: their rising positions, and their ranks.

    The rows of the lowest ranks are a sample too. Each cluster's `typical` positions rank first.
    The others are drawn uniformly, but for a higher chance in small clusters. Noise is a cluster.
    """
    sizes = np.append(run.scores["sizes"], run.metrics["noise"])
    numbers = np.append(run.scores["numbers"], -1)
    floor = _FOR_SMALL_CLUSTERS * sizes.sum() / np.count_nonzero(sizes)
    odds = np.ones(numbers.max() + 2)  # by number, with noise last
    odds[numbers] = np.maximum(floor / sizes.clip(1), 1)
    firsts = np.array([at for its in typical for at in its], np.int64)
    first_keys = np.array([-1 / place for its in typical for place in range(1, len(its) + 1)])

    positions = np.empty(0, np.int64)
    keys = np.empty(0)
    highest = np.inf
    stored = run.outputs["labels"]
    for chunk, start in enumerate(range(0, len(stored), stored.chunk_rows)):
        labels = stored[start : start + stored.chunk_rows]
        drawn = block_rng(run.job.seed, Stream.EXPLORER_SAMPLE, chunk).random(len(labels))
        drawn /= odds[labels.clip(-1)]
        here = (firsts >= start) & (firsts < start + len(labels))
        drawn[firsts[here] - start] = first_keys[here]
        taken = np.flatnonzero((labels >= -1) & (drawn < highest))
        positions = np.append(positions, start + taken)
        keys = np.append(keys, drawn[taken])
        if len(keys) > n_rows:
            lowest = np.sort(np.argpartition(keys, n_rows)[:n_rows])
            positions = positions[lowest]
            keys = keys[lowest]
            highest = keys.max()
    return positions, np.argsort(np.argsort(keys, kind="stable"))
