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
from swarmcluster.clustering.overlap.memberships import Topics, assign
from swarmcluster.clustering.preprocessing.sparse import Reduction, reduce_rows


class Space(NamedTuple):
    """The coordinates of the means: the input's columns, or the components of wide sparse rows."""

    reduction: Reduction | None
    cosine: bool
    offset: Array  # already subtracted from dense rows, but not from sparse ones

    def place(self, x: Any) -> Array:
        """Prepared rows as dense ones in this space; zero if they have none of its columns."""
        if self.reduction is not None:
            return as_points(reduce_rows(scipy.sparse.csr_array(x), self.reduction), self.cosine)
        return as_centres(x.toarray() - self.offset if scipy.sparse.issparse(x) else x)

    def view(self, block: Block) -> Block:
        """The block with its rows in this space."""
        return block._replace(x=self.place(block.x))


def distances_in_space(block: Block, space: Space, points: Array) -> dict[str, Array]:
    """Each row's distance to every point."""
    return distances_to(space.view(block), points)


def label_by_means(
    block: Block, space: Space, topics: Topics, least_share: float, most: int
) -> dict[str, Array]:
    """Soft assignment. A row that the reduction leaves without a direction is noise."""
    x = space.place(block.x)
    outputs = assign(x, topics, least_share, most)
    if space.cosine and space.reduction is not None:
        unknown = ~x.any(axis=1)
        outputs["labels"][unknown] = outputs["member_of"][unknown] = NOISE
        outputs["membership"][unknown] = 0
    return outputs


def label_by_leaves(
    block: Block, space: Space, means: Array, leaves: Any, cover: Array
) -> dict[str, Array]:
    """Each row takes its nearest leaf's clusters, in equal parts."""
    x = space.place(block.x)
    member_of = cover[nearest_leaf(block.x if scipy.sparse.issparse(leaves) else x, leaves)]
    labels = member_of[:, 0].copy()
    joined = member_of >= 0
    return {
        "labels": labels,
        "distance": np.linalg.norm(x - as_points(means, space.cosine)[labels], axis=1),
        "member_of": member_of,
        "membership": (joined / joined.sum(axis=1, keepdims=True)).astype(np.float32),
    }
