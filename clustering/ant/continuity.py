"""Keep an earlier run's clusters where the rows still bear them out.

A valley that is barely deep enough comes and goes with a few rows, and takes a whole branch with
it. So a refit changes only what has changed: new groups, and clusters that have moved.
"""

import numpy as np
from scipy.sparse import csr_array

from swarmcluster.clustering.ant.cut import PROFILED, Cut, by_weight, nested
from swarmcluster.clustering.ant.graph.heights import height_profile
from swarmcluster.clustering.ant.graph.votes import majority_labels, majority_vote
from swarmcluster.clustering.ant.hierarchy import Hierarchy
from swarmcluster.clustering.core.rows import Readable, read
from swarmcluster.clustering.core.workspace import Piece, Workspace
from swarmcluster.clustering.kernels.jit import Array


def continued_cut(
    fresh: Cut,
    tree: Hierarchy,
    weights: Piece,
    blocks: list[tuple[Piece, Readable]],
    kept: Array,
    workspace: Workspace,
) -> Cut:
    """Change a `fresh` cut so that nodes stay in the earlier clusters that `kept` marks.

    `blocks` hold each row's node, and its earlier cluster or a negative number.
    """
    w = weights[:]
    kept = np.append(kept, [False, False])
    earlier = np.full(len(w), -1, np.int32)
    leads = np.zeros(len(w), np.int64)
    for nodes, labels in ((nodes[:], read(labels)) for nodes, labels in blocks):
        majority_vote(
            np.array(nodes, np.int32),
            np.where(kept[labels], labels, -1).astype(np.int32),
            earlier,
            leads,
        )
    del leads
    fresh_labels = fresh["labels"][:]
    labels = reconcile(earlier, fresh_labels, w)
    labels = by_weight(labels, w, int(labels.max()) + 1)[0]
    k = int(labels.max()) + 1
    shown = min(k, PROFILED)
    levels = fresh["levels"]
    assert levels is not None
    coarse = levels["coarse"][majority_labels(labels, fresh_labels, k)]
    shares = tree["level_shares"]
    return Cut(
        labels=workspace.write("ant.continued", 0, labels),
        n_clusters=k,
        levels=nested(coarse, labels, levels["fine"][:], w, workspace),
        profiled=np.arange(shown, dtype=np.int32),
        profile=height_profile(labels, shown, tree["node_levels"][:], len(shares), w),
        level_shares=shares,
    )


def reconcile(earlier: Array, fresh: Array, weights: Array) -> Array:
    """Label nodes by their `earlier` cluster, and free nodes (−1) by their `fresh` one.

    A fresh cluster that is mostly free nodes is new. In any other, the free nodes join the earlier
    cluster that it has most of. Free nodes that are noise in `fresh` stay noise.
    """
    first_new = int(earlier.max()) + 1
    inside = fresh >= 0
    shape = int(fresh.max()) + 1, first_new + 1
    shared = csr_array((weights[inside], (fresh[inside], earlier[inside] + 1)), shape)
    homes = first_new + np.arange(shape[0])
    if first_new:
        is_new = 2 * shared[:, [0]].sum(axis=1) > shared.sum(axis=1)
        homes = np.where(is_new, homes, np.ravel(shared[:, 1:].argmax(axis=1)))
    return np.where(earlier >= 0, earlier, np.append(homes, -1).astype(np.int32)[fresh])
