"""The estimator: train a chain, count the rows at each node, drop the empty nodes, and cut."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np

from swarmcluster.clustering.centres.coreset import Coreset
from swarmcluster.clustering.centres.estimator import (
    CentreClusterer,
    CentreModel,
    convergence_chart,
)
from swarmcluster.clustering.centres.k_range import ClusterCount, check_cluster_count
from swarmcluster.clustering.centres.kmeans import as_centres
from swarmcluster.clustering.centres.means import means_by_label
from swarmcluster.clustering.core.descriptions import Chart, Cost
from swarmcluster.clustering.core.errors import DataError
from swarmcluster.clustering.core.estimator import check_choice, check_enough_rows, check_number
from swarmcluster.clustering.core.levels import COARSE, FINE
from swarmcluster.clustering.core.passes import map_blocks, reduce_blocks
from swarmcluster.clustering.core.rows import Block, Columns, Rows, block_rng
from swarmcluster.clustering.core.workspace import Workspace, checkpointed
from swarmcluster.clustering.kernels.distances import nearest, two_nearest
from swarmcluster.clustering.kernels.grouping import sums_by_label
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.som import batch, levels, paper
from swarmcluster.clustering.som.cuts import CUTS, gaps

_NODES = 256
_NODES_A_CLUSTER = 8
# The cuts take memory as nodes² and time as k·nodes².
MOST_CLUSTERS = 256
MOST_NODES = 2048
_MOST_NODES_WITHOUT_K = 1280  # lower without k, since every such fit reserves memory for it


class SomModel(CentreModel):
    """What a run stores of a `ChainSOM`. Arrays run along the chain's occupied nodes."""

    nodes_: Array  # in the coordinates of prepared rows
    node_weights_: Array  # the same in the caller's coordinates
    node_means_: Array  # of the rows that are nearest to each
    node_hits_: Array  # the weight of those rows
    node_gaps_: Array
    node_labels_: Array
    node_levels_: dict[str, Array]  # labels by the level's output; empty before format version 3
    n_iter_: int
    curve_: list[float]  # the error after each epoch
    quantisation_error_: float
    topographic_error_: float


@dataclass(eq=False, repr=False)
class ChainSOM(SomModel, CentreClusterer):
    """A one-dimensional self-organizing map with many more nodes than clusters, cut into k.

    Parameters
    ----------
    n_clusters : int, (int, int) or None, default=None
        The number of clusters k, at most 256, or a range to choose it from. None finds it.
    variant : {"batch", "paper"}, default="batch"
        The scalable form, or the paper's online form for up to 1,000 rows.
    cut : {"optimal", "genie", "gap"} or None, default=None
        How the chain is divided: into the segments of least squared error, by Genie clustering of
        its nodes, or at its longest links. None is "optimal", or "gap" in the paper's form.
    n_nodes : int or None, default=None
        The chain's length. None is 256 or 8 a cluster, but at most two a row; in the paper's
        form, two a row.
    max_iter : int, default=30
        The epochs of the batch form, all of which are run.
    metric : {"euclidean", "cosine", "haversine"}, default="euclidean"
        How rows are compared. Under "haversine" a row is a latitude and a longitude.
    random_state : int, RandomState or None, default=0
        The seed. The same seed gives the same labels with any number of workers.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        Each row's cluster; −2 for a zero row under cosine.
    levels_ : ndarray of shape (n_samples, 1 to 3)
        Each row's cluster at nested levels, from coarse to fine. One column is `labels_`.
    node_ : ndarray of shape (n_samples,)
        Each row's nearest node, among the occupied ones: those that are nearest to some row.
    distance_ : ndarray of shape (n_samples,)
        Each row's distance to that node.
    node_weights_ : ndarray of shape (n_occupied, n_features)
        The positions of the occupied nodes, in chain order.
    node_hits_ : ndarray of shape (n_occupied,)
        The weight of each node's rows.
    node_labels_ : ndarray of shape (n_occupied,)
        Each node's cluster.
    node_gaps_ : ndarray of shape (n_occupied - 1,)
        The distance from each node to the next.
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        The clusters' centres.
    n_clusters_ : int
        The number of clusters.
    n_iter_ : int
        The number of epochs.
    quantisation_error_ : float
        The rows' mean distance to their nearest node.
    topographic_error_ : float
        The share of rows whose two nearest nodes are not neighbours in the chain.
    curve_ : list of float
        The squared error by epoch.
    k_scores_ : dict or None
        If k was chosen, lists of each `k` tried, its `inertia`, `silhouette` and `baseline`.
    notices_ : list of str
        What to know about this fit.

    Examples
    --------
    >>> from swarmcluster import ChainSOM
    >>> model = ChainSOM(n_clusters=2).fit([[0], [2], [10], [12]])
    >>> sorted(model.cluster_centers_.tolist())
    [[1.0], [11.0]]
    >>> model.node_labels_.tolist()
    [0, 0, 1, 1]
    """

    n_clusters: ClusterCount = None
    _: KW_ONLY
    variant: str = "batch"
    cut: str | None = None
    n_nodes: int | None = None
    max_iter: int = 30
    metric: str = "euclidean"
    random_state: Any = 0

    model_type = SomModel
    can_recut = True
    output_fills: ClassVar[dict[str, int]] = CentreClusterer.output_fills | {"node": -1}

    _sample_rows = 2**15

    def _fit(self, rows: Rows, workspace: Workspace) -> None:
        """Train the chain, drop its empty nodes, choose k, and cut it into clusters."""
        k_search = self._plan_k_search(rows, workspace)
        sample = k_search.sample
        k = k_search.ks[0]
        n_nodes = self._chain_length(len(rows), k_search.ks[-1])

        def train() -> tuple[Array, list[float]]:
            """Train the chain by the chosen variant; return its nodes and error by epoch."""
            if self.variant == "paper":
                return paper.train(sample, n_nodes, block_rng(self.seed_))
            return batch.train(rows, sample, n_nodes, self.max_iter, self.seed_, workspace)

        nodes, self.curve_ = checkpointed(workspace, "chain", train)
        self.n_iter_ = len(self.curve_)
        self._keep_occupied(rows, sample, as_centres(nodes))
        if len(k_search.ks) > 1:
            k = len(self._choose(rows, k_search, self._centres_of_cuts, workspace))
        self._keep_cut(k, least=k_search.ks[0])

    def _allowed_ks(self, n_rows: int) -> range:
        """The values of k to choose from; if none was given, at most one for each node."""
        counts = super()._allowed_ks(n_rows)
        most = min(self.n_nodes or MOST_CLUSTERS, MOST_CLUSTERS)
        return counts[:most] if self.n_clusters is None else counts

    def _keep_occupied(self, rows: Rows, sample: Coreset, nodes: Array) -> None:
        """Count the rows at each node, and store the nodes that have any and the map's errors."""
        sums, hits, distance = reduce_blocks("counting hits", rows, _count_hits, nodes)
        occupied = hits > 0
        self.nodes_ = nodes[occupied]
        self.node_hits_ = hits[occupied]
        self.node_means_ = sums[occupied] / hits[occupied, None]
        self.node_weights_ = self._in_callers_terms(self.nodes_)
        self.node_gaps_ = gaps(self.nodes_)
        self.quantisation_error_ = float(distance / hits.sum())
        self.topographic_error_ = _topographic_error(sample, nodes)

    @property
    def _cut_name(self) -> str:
        """The chosen way of cutting, as a key of `CUTS`."""
        return self.cut or ("gap" if self.variant == "paper" else "optimal")

    def _cut(self, ks: Sequence[int]) -> list[Array]:
        """The occupied nodes' cluster labels for each k, by the chosen way of cutting."""
        name = self._cut_name
        # The optimal cut minimises the rows' error, so it takes their means; the others take nodes.
        points = self.node_means_ if name == "optimal" else self.nodes_
        ks = [min(k, len(points)) for k in ks]
        return [labels.astype(np.int32) for labels in CUTS[name](points, self.node_hits_, ks)]

    def _keep_cut(self, k: int, least: int) -> None:
        """Cut the chain into k clusters and the levels around them, with a notice under `least`."""
        (self.node_labels_,) = self._cut([k])
        self._keep_centres(self._centres(self.node_labels_), least, "distinct rows or nodes")
        chain = CUTS[self._cut_name], self.node_means_, self.node_hits_, self.node_labels_
        self.node_levels_ = {
            COARSE: levels.coarse_labels(*chain).astype(np.int32),
            FINE: levels.fine_labels(*chain),
        }

    def level_parents(self) -> tuple[Array, Array] | None:
        """The coarse label of each label, and the label of each fine label."""
        if not self.node_levels_:
            return None
        in_clusters = np.unique(self.node_labels_, return_index=True)[1]
        in_fine = np.unique(self.node_levels_[FINE], return_index=True)[1]
        return self.node_levels_[COARSE][in_clusters], self.node_labels_[in_fine]

    def _centres_of_cuts(self, ks: list[int]) -> list[Array]:
        """The clusters' centres in the cut of the chain at each k."""
        return [self._centres(cut) for cut in self._cut(ks)]

    def _centres(self, node_labels: Array) -> Array:
        """Each cluster's mean of rows, given the clusters of the occupied nodes."""
        k = int(node_labels.max()) + 1
        return as_centres(means_by_label(self.node_means_, self.node_hits_, node_labels, k)[0])

    def recut(self, n_clusters: int, workspace: Workspace) -> None:
        """Cut the trained chain again, into `n_clusters` clusters."""
        check_number("n_clusters", n_clusters, 1, MOST_CLUSTERS, whole=True)
        check_enough_rows(n_clusters, len(self.nodes_), "occupied nodes")
        self.n_clusters = n_clusters
        self.notices_ = []
        self._keep_cut(n_clusters, least=n_clusters)

    def label_rows(self, rows: Rows, workspace: Workspace) -> Columns:
        """Give each row its nearest node, that node's clusters and the distance to the node."""
        model = (as_centres(self.nodes_), {"labels": self.node_labels_} | self.node_levels_)
        return map_blocks("labelling rows", rows, workspace, "outputs", _label, *model)

    def _chain_length(self, n_rows: int, k: int) -> int:
        """The number of nodes to train: `n_nodes`, or its default for these rows and k."""
        if self.n_nodes is not None:
            return int(self.n_nodes)
        if self.variant == "paper":
            return 2 * n_rows
        most = _MOST_NODES_WITHOUT_K if self.n_clusters is None else MOST_NODES
        return min(2 * n_rows, max(_NODES, _NODES_A_CLUSTER * k), most)

    def _sample_size(self, k: int, width: int) -> int:
        """The size of the coreset, which is at least all the rows that the paper's form takes."""
        return max(super()._sample_size(k, width), paper.MOST_ROWS)

    def _check_params(self) -> None:
        """Raise DataError if one of this method's parameters is invalid."""
        check_cluster_count(self.n_clusters, MOST_CLUSTERS)
        check_choice("variant", self.variant, ("batch", "paper"))
        check_choice("cut", self.cut, (*CUTS, None))
        if self.n_nodes is not None:
            fewest = np.ravel(self.n_clusters or 1)[0]
            check_number("n_nodes", self.n_nodes, fewest, MOST_NODES, whole=True)
        check_number("max_iter", self.max_iter, 1, whole=True)

    def cost(self, n_rows: int, width: int) -> Cost:
        """Estimate the memory and disk of a fit; DataError if too large for the paper's form."""
        most = min(paper.MOST_ROWS, int((paper.MOST_WORK / (4 * width)) ** (1 / 3)))
        if self.variant == "paper" and n_rows > most:
            raise DataError(
                f"variant='paper' takes at most {most:,} rows of this width, not {n_rows:,}: its "
                "time grows with their cube. Use the default, variant='batch'."
            )
        nodes = self._chain_length(n_rows, self._allowed_ks(n_rows)[-1])
        cost = self._coreset_cost(n_rows, width, vectors=nodes, row_bytes=20)
        return cost._replace(driver=cost.driver + 48 * nodes**2)  # the cut's tables

    def scores(self) -> dict[str, Any]:
        """Figures that describe the trained chain.

        Returns
        -------
        figures : dict
            `quantisation_error` and `topographic_error`, as in the attributes of those names, and
            the number of `occupied_nodes`. `by_k` is `k_scores_`, if k was chosen.

        Examples
        --------
        >>> from swarmcluster import ChainSOM
        >>> model = ChainSOM(n_clusters=2).fit([[0], [2], [10], [12]])
        >>> model.scores()["occupied_nodes"]
        4
        """
        return {
            "quantisation_error": self.quantisation_error_,
            "topographic_error": self.topographic_error_,
            "occupied_nodes": len(self.nodes_),
        } | super().scores()

    def charts(self) -> list[Chart]:
        """Plots of the gaps and rows along the chain, the error by epoch, and the scores by k."""
        places = np.arange(len(self.nodes_), dtype=float)
        cuts = (np.flatnonzero(np.diff(self.node_labels_)) + 0.5).tolist()
        chain = [
            Chart(
                "bars",
                "Gaps along the chain",
                "Each bar is the distance from a node to the next; marks part the clusters. A "
                "mark on a tall bar is a natural border, one among low bars divides a continuum.",
                "node",
                "gap",
                (places[:-1] + 0.5).tolist(),
                {"gap": np.asarray(self.node_gaps_).tolist()},
                cuts,
            ),
            Chart(
                "bars",
                "Rows along the chain",
                "The rows nearest to each node. Low bars lie between clusters.",
                "node",
                "rows",
                places.tolist(),
                {"rows": np.asarray(self.node_hits_).tolist()},
                cuts,
            ),
        ]
        caption = "The rows' squared distance to their nodes falls as the neighbourhood narrows."
        training = convergence_chart(caption, "squared error", self.curve_)
        return [*(chart for chart in chain if chart.x), training, *super().charts()]


def _count_hits(block: Block, nodes: Array) -> tuple[Array, Array, float]:
    """Sum a block's rows and weights by nearest node, and total the distances to those nodes."""
    node, squared = nearest(block.x, nodes)
    return *sums_by_label(block.x, block.w, node, len(nodes)), float(block.w @ np.sqrt(squared))


def _topographic_error(sample: Coreset, nodes: Array) -> float:
    """The share of rows whose second nearest node is not next to their nearest in the chain."""
    node, _, second = two_nearest(sample.x, nodes)
    beside = np.full(len(node), np.inf, np.float32)
    for neighbour in (node - 1, node + 1):
        there = (neighbour >= 0) & (neighbour < len(nodes))
        gap = sample.x - nodes[neighbour % len(nodes)]
        beside = np.where(there, np.minimum(beside, np.einsum("ij,ij->i", gap, gap)), beside)
    rounding = 1 + 1e-5  # the two sums of squares are taken in different orders
    return float(np.average(beside > second * rounding, weights=sample.w))


def _label(block: Block, nodes: Array, of_nodes: dict[str, Array]) -> dict[str, Array]:
    """For each of a block's rows, its nearest node, that node's clusters and the distance."""
    node, squared = nearest(block.x, nodes)
    clusters = {name: labels[node] for name, labels in of_nodes.items()}
    return clusters | {"distance": np.sqrt(squared), "node": node}
