"""A small weighted sample that stands for all rows, rare regions included."""

from functools import partial
from typing import NamedTuple

import numpy as np

from swarmcluster.clustering.centres.kmeans import Ranked, highest, kmeans
from swarmcluster.clustering.core.passes import reduce_blocks, sample_rows, take_rows
from swarmcluster.clustering.core.rows import Block, Rows, block_rng
from swarmcluster.clustering.core.streams import Stream
from swarmcluster.clustering.kernels.distances import nearest
from swarmcluster.clustering.kernels.jit import Array

_ROUGH_ROWS = 20  # rows a centre in the uniform sample for a first, rough k-means
# The k of the rough k-means: enough that far groups stand out. More barely change the draw.
_FEWEST_ROUGH = 8
_MOST_ROUGH = 256

SLACK = 2
"""A coreset holds at most this many times the rows asked for."""


class Coreset(NamedTuple):
    """Rows with positive weights. Any weighted sum over them estimates that over all rows."""

    x: Array
    w: Array


def coreset(rows: Rows, k: int, size: int, seed: int) -> Coreset:
    """Draw a weighted sample of about `size` rows on which k centres can be fitted.

    It is all rows if there are at most `SLACK` times that many.

    Half of the draw follows the squared distance to rough centres, which finds rare far groups,
    and half is shared equally among the rough clusters. It takes a uniform sample and one pass.
    """
    if len(rows) <= SLACK * size:
        x, w = take_rows(rows, np.arange(len(rows)))
        return Coreset(x[w > 0], w[w > 0])
    k = min(max(k, _FEWEST_ROUGH), _MOST_ROUGH)
    x, w = sample_rows(rows, max(_ROUGH_ROWS * k, size // 4), seed)
    scale = len(rows) / len(w)
    if not w.any():  # nearly all weights are zero; a low guess at them only widens the draw
        w = np.full(len(w), np.finfo(np.float32).tiny, np.float64)
    centres, mass, curve = kmeans(x, w, k, block_rng(seed, Stream.ROUGH_CENTRES), max_iter=3)
    by_cluster = size / (2 * len(centres) * mass * scale)
    # If the sample has no spread, any row that differs from it is worth keeping.
    by_distance = size / (2 * scale * max(curve[-1], 1e-60 * w.sum()))
    most = SLACK * size + 1
    arguments = (centres, by_cluster, by_distance, most, seed)
    drawn = reduce_blocks(
        "drawing a coreset", rows, _draw, *arguments, combine=partial(highest, most)
    )
    # Priority sampling: if too many rows were drawn, the lowest priority becomes the threshold.
    threshold = drawn.key.min() if len(drawn.key) == most else 1.0
    x = drawn.x[drawn.key > threshold]
    w = drawn.w[drawn.key > threshold]
    chance = _chance(x, w, centres, by_cluster, by_distance)
    return Coreset(x, w / np.minimum(1, chance / threshold))


def uniform_coreset(rows: Rows, size: int, seed: int) -> Coreset:
    """Draw up to `size` rows uniformly, with weights scaled up to stand for all rows."""
    x, w = sample_rows(rows, size, seed)
    return Coreset(x[w > 0], w[w > 0] * (len(rows) / len(w)))


def _chance(x: Array, w: Array, centres: Array, by_cluster: Array, by_distance: float) -> Array:
    """Each row's chance of entering the coreset, before it is capped at 1.

    It is w · (by_cluster[nearest centre] + by_distance · squared distance to that centre).
    """
    labels, squared = nearest(x, centres)
    return np.asarray(w * (by_cluster[labels] + np.float64(by_distance) * squared))


def _draw(
    block: Block, centres: Array, by_cluster: Array, by_distance: float, most: int, seed: int
) -> Ranked:
    """Draw a block's rows for the coreset, keeping the `most` with the highest priority."""
    uniform = 1 - block_rng(seed, Stream.CORESET_DRAW, block.number).random(len(block.w))
    priority = _chance(block.x, block.w, centres, by_cluster, by_distance) / uniform
    kept = np.flatnonzero(priority > 1)
    return Ranked(priority[kept], block.x[kept], block.w[kept]).top(most)
