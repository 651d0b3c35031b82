"""A block's outputs, from the clusters' means or from the rows that were agglomerated."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from swarmcluster.clustering.centres.estimator import distances_to
from swarmcluster.clustering.centres.kmeans import as_centres
from swarmcluster.clustering.core.inputs import NOISE
from swarmcluster.clustering.core.rows import Block
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.overlap.centres import as_points
from swarmcluster.clustering.overlap.leaves import nearest_leaf
from swarmcluster.clustering.overlap.levels import OtherCuts, level_outputs
from swarmcluster.clustering.overlap.memberships import Topics, assign
from swarmcluster.clustering.preprocessing.sparse import Reduction, reduce_rows


class Space(NamedTuple):
    """The coordinates of the means: the input's columns, or the components of wide sparse rows."""

    reduction: Reduction | None
    cosine: bool
    offset: Array  # already subtracted from dense rows, but not from sparse ones

    def place(self, x: Any) -> Array:
        """Convert prepared rows to dense ones in the means' coordinates.

        A sparse row with none of the reduction's columns becomes zero.
        """
        if self.reduction is not None:
            return as_points(reduce_rows(scipy.sparse.csr_array(x), self.reduction), self.cosine)
        return as_centres(x.toarray() - self.offset if scipy.sparse.issparse(x) else x)

    def view(self, block: Block) -> Block:
        """The block with its rows converted to the means' coordinates."""
        return block._replace(x=self.place(block.x))


def distances_in_space(block: Block, space: Space, points: Array) -> dict[str, Array]:
    """The distance from each of a block's rows to every point, in the means' coordinates."""
    return distances_to(space.view(block), points)


def label_by_means(
    block: Block,
    space: Space,
    topics: Topics,
    least_share: float,
    most: int,
    cuts: OtherCuts | None,
) -> dict[str, Array]:
    """Assign a block's rows to their nearest mean, and to further clusters that they mix in.

    A row that the reduction leaves without a direction is noise.
    """
    x = space.place(block.x)
    outputs = assign(x, topics, least_share, most)
    if space.cosine and space.reduction is not None:
        unknown = ~x.any(axis=1)
        outputs["labels"][unknown] = outputs["member_of"][unknown] = NOISE
        outputs["membership"][unknown] = 0
    return outputs | level_outputs(x, outputs["labels"], cuts)


def label_by_leaves(
    block: Block, space: Space, means: Array, leaves: Any, cover: Array, cuts: OtherCuts | None
) -> dict[str, Array]:
    """Give each of a block's rows the clusters of its nearest leaf, with equal memberships."""
    x = space.place(block.x)
    member_of = cover[nearest_leaf(block.x if scipy.sparse.issparse(leaves) else x, leaves)]
    labels = member_of[:, 0].copy()
    joined = member_of >= 0
    return {
        "labels": labels,
        "distance": np.linalg.norm(x - as_points(means, space.cosine)[labels], axis=1),
        "member_of": member_of,
        "membership": (joined / joined.sum(axis=1, keepdims=True)).astype(np.float32),
    } | level_outputs(x, labels, cuts)
