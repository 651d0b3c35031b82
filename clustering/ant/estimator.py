"""`AntClustering`: graph, pheromone, tree, cut."""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import partial
from itertools import islice
from typing import Any, TypeVar

import numpy as np

from swarmcluster.clustering.ant import outputs, paper, trees
from swarmcluster.clustering.ant.charts import cuts_chart, shaving_diagram
from swarmcluster.clustering.ant.continuity import continued_cut
from swarmcluster.clustering.ant.cost import fit_cost
from swarmcluster.clustering.ant.cut import Cut, cut_tree
from swarmcluster.clustering.ant.density.tree import DensityTree
from swarmcluster.clustering.ant.graph.arcs import arc_count
from swarmcluster.clustering.ant.graph.microclusters import (
    Microclusters,
    fit_microclusters,
    micro_count,
)
from swarmcluster.clustering.ant.graph.pheromone import Nodes, expected_flow, lay_pheromone
from swarmcluster.clustering.ant.graph.repair import NodeGraph, arcs_of, of_distinct_rows, repair
from swarmcluster.clustering.ant.hierarchy import Ground, Hierarchy, best_count, good_cuts
from swarmcluster.clustering.centres.k_range import check_cluster_count
from swarmcluster.clustering.centres.lookup import lookup_bytes
from swarmcluster.clustering.core.descriptions import Chart, Cost
from swarmcluster.clustering.core.errors import DataError
from swarmcluster.clustering.core.estimator import (
    Clusterer,
    Model,
    check_choice,
    check_enough_rows,
    check_number,
)
from swarmcluster.clustering.core.rows import Columns, Readable, Rows
from swarmcluster.clustering.core.tasks import run_tasks, task
from swarmcluster.clustering.core.workspace import Prefixed, Workspace, checkpointed
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.neighbors.cost import query_bytes
from swarmcluster.clustering.neighbors.index import Index, IndexView, build_index
from swarmcluster.clustering.neighbors.search import EXACT_WIDTH, Graph, build_graph

T = TypeVar("T")

_MOST_CLUSTERS = 1_000_000
# A graph of a few columns is exact and takes linear time, so only memory bounds it.
_MOST_NARROW_NODES = 12_000_000
_MOST_WIDE_NODES = 2_000_000

_ONE_CLUSTER = (
    "No split of the data is beyond chance, so there is one cluster. "
    "Give a number of clusters to divide it anyway."
)


class AntModel(Model):
    """What a run stores of an `AntClustering`."""

    micro_: Microclusters | None  # these replace the rows if there are more than `max_nodes`
    index_: Index  # of the distinct rows
    graph_: Graph
    repaired_: NodeGraph | None  # the graph without near-duplicates and layers, if there were any
    n_nodes_: int
    nodes_: Nodes
    tree_: DensityTree | Hierarchy
    cut_: Cut
    cuts_: list[int]


@dataclass(eq=False, repr=False)
class AntClustering(AntModel, Clusterer):
    """Find clusters of any shape, and their number, by ants that walk the neighbour graph.

    The pheromone that the ants lay, and where they go, give a hierarchy that can be cut at any k.

    Parameters
    ----------
    n_clusters : int, (int, int) or None, default=None
        The number of clusters, or a range to find it in. None finds it, and it may be 1.
    metric : {"euclidean", "cosine", "haversine"}, default="euclidean"
        How rows are compared. Under "haversine" a row is a latitude and a longitude.
    variant : {"flow", "paper"}, default="flow"
        "flow" follows the ants' expected flow. "paper" walks them at random, on up to 20,000 rows.
    noise : bool, default=False
        Whether rows in the sparse fringes of the clusters get −1, not their neighbours' vote.
    min_cluster_size : float or None, default=None
        No cluster has fewer rows, or less weight, than this.
    n_neighbors : int or None, default=None
        The neighbours of each row in the graph. None is √rows, up to 30, and 15 on large data.
    max_nodes : int or None, default=None
        With more rows than this, weighted micro-clusters take their place in the graph. None is
        12 million for up to three columns, and 2 million for more.
    alpha : float, default=1.0
        In the paper's variant, how strongly ants follow density.
    beta : float, default=1.0
        In the paper's variant, how strongly ants follow pheromone.
    random_state : int, RandomState or None, default=0
        The seed. The same seed gives the same labels with any number of workers.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        Each row's cluster; −1 for noise, and −2 for a zero row under cosine.
    levels_ : ndarray of shape (n_samples, 1 to 3)
        Each row's cluster at nested levels, from coarse to fine. One column is `labels_`.
    pheromone_ : ndarray of shape (n_samples,)
        The pheromone that the ants left at each row.
    strength_ : ndarray of shape (n_samples,)
        For each row, the share of all rows that lie in sparser places.
    distance_ : ndarray of shape (n_samples,)
        Each row's distance to the nearest row that differs from it, or to its micro-cluster.
    n_clusters_ : int
        The number of clusters.
    cuts_ : list of int
        Good numbers of clusters: the best, then others that range from coarse to fine.
    notices_ : list of str
        What to know about this fit.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from sklearn.metrics import adjusted_rand_score
    >>> from swarmcluster import AntClustering
    >>> X, moon = make_moons(500, noise=0.05, random_state=0)
    >>> model = AntClustering().fit(X)
    >>> model.n_clusters_
    2
    >>> adjusted_rand_score(moon, model.labels_)
    1.0
    """

    n_clusters: int | tuple[int, int] | None = None
    _: KW_ONLY
    metric: str = "euclidean"
    variant: str = "flow"
    noise: bool = False
    min_cluster_size: float | None = None
    n_neighbors: int | None = None
    max_nodes: int | None = None
    alpha: float = 1.0
    beta: float = 1.0
    random_state: Any = 0

    model_type = AntModel
    has_graph = True
    can_recut = True
    keeps_clusters = True

    @property
    def most_refit_rows(self) -> float:
        """The most rows to refit when stability is measured: few in the slow paper variant."""
        return paper.REFIT_ROWS if self.variant == "paper" else np.inf

    def build_graph(self, rows: Rows, workspace: Workspace) -> None:
        """Build the neighbour graph of the distinct rows, or of micro-clusters if too many.

        The default variant builds it again if near-duplicates or discrete columns break it up.
        """
        self.micro_ = self.repaired_ = None
        if len(rows) > (most := self._most_nodes(rows.width)):
            fit = partial(
                fit_microclusters, rows, micro_count(len(rows), most), workspace, self.seed_
            )
            self.micro_ = checkpointed(workspace, "ant.micro", fit)
            rows = Rows.of(self.micro_["lookup"]["parts"], self.micro_["weights"])
            self.notices_.append(
                f"There are more than max_nodes={most:,} rows, so the graph is built on "
                f"{len(rows):,} weighted micro-clusters."
            )
        self.index_ = index = checkpointed(
            workspace, "ant.index", lambda: build_index(rows, workspace, self.seed_, distinct=True)
        )
        self.n_nodes_ = int(IndexView.of(index).node_starts[-1])
        self._check_enough_nodes(self._range()[0])
        k_for = partial(self._k_for, width=rows.width)
        k = k_for(self.n_nodes_)
        self.graph_ = checkpointed(
            workspace, "ant.graph", lambda: build_graph(index, k, workspace, self.seed_)
        )
        if self.variant == "flow":
            given = self._node_graph(), k_for, workspace, self.seed_
            graph = checkpointed(workspace, "ant.repaired", lambda: repair(*given))
            if graph["nodes"] is not None:
                self.repaired_ = graph

    def _fit(self, rows: Rows, workspace: Workspace) -> None:
        """Build the graph, lay pheromone on it, grow the hierarchy, and cut that into clusters."""
        self.build_graph(rows, workspace)
        self._lay_pheromone(workspace)
        self._grow_tree(workspace)
        if self._node_graph()["ambiguous"] and self.tree_["n_clusters"] == 1:
            # The clumps form no groups, so they are the clusters themselves.
            self.repaired_ = None
            workspace = Prefixed(workspace, "unmerged")
            self._lay_pheromone(workspace)
            self._grow_tree(workspace)
        self.notices_ += self._node_graph()["notices"]
        self._cut(workspace)

    def _lay_pheromone(self, workspace: Workspace) -> None:
        """Let the ants run on the graph, and set `nodes_`."""
        graph = self._node_graph()
        self.n_nodes_ = sum(piece.shape[0] for piece in graph["points"])
        walks = partial(paper.random_walks, self.alpha, self.beta, self.seed_)
        ants = walks if self.variant == "paper" else expected_flow
        given = arcs_of(graph, workspace), graph["weights"], ants
        self.nodes_ = _step("laying pheromone", workspace, "ant.nodes", lay_pheromone, *given)

    def _grow_tree(self, workspace: Workspace) -> None:
        """Grow the kind of hierarchy that suits the data, and set `tree_`."""
        ground = self._ground(workspace)
        kind = trees.kind_for(ground, self.variant)
        self.tree_ = _grown(ground, *next(trees.attempts(ground, kind)))

    def _cut(self, workspace: Workspace) -> None:
        """Cut the hierarchy into an allowed number of clusters, and store the nodes' labels."""
        low, high = self._range()
        ground = self._ground(workspace)
        tree = self._tree_with(low, ground)
        self.cuts_ = good_cuts(self.tree_)
        self.n_clusters_ = k = best_count(tree, low, high)
        if self.n_clusters is None and k == 1:
            self.notices_.append(_ONE_CLUSTER)
        if low < high and k > 1 and not low <= next(iter(self.cuts_), k) <= high:
            self.notices_.append(
                f"The best k, {self.cuts_[0]}, lies beyond the end of the range. Try a wider one."
            )
        given = ground.arcs, tree, self.nodes_["weights"], k, self.noise
        self.cut_ = _step("cutting", workspace, f"ant.cut{k}", cut_tree, *given)

    def _tree_with(self, k: int, ground: Ground) -> Hierarchy:
        """The stored hierarchy if it has k branches; otherwise a finer one, with a notice."""
        self._check_enough_nodes(k)
        tree = self.tree_
        if len(tree["parents"]) >= k:
            return tree
        if k * (self.min_cluster_size or 0) <= self.n_nodes_ * self.nodes_["mean_weight"] * 1.001:
            for attempt in islice(trees.attempts(ground, tree["kind"]), 1, None):
                if len((tree := _grown(ground, *attempt))["parents"]) >= k:
                    self.notices_.append(
                        f"The hierarchy has only {len(self.tree_['parents'])} leaves, so some of "
                        f"the {k} clusters are parts of one leaf."
                    )
                    return tree
        raise DataError(
            f"{k} clusters were asked for, but the data has no more than "
            f"{len(tree['parents'])} of min_cluster_size={self.min_cluster_size}."
        )

    def level_parents(self) -> tuple[Array, Array] | None:
        """The coarse label of each label, and the label of each fine label."""
        levels = self.cut_["levels"]
        return None if levels is None else (levels["coarse"], levels["parents"])

    def recut(self, n_clusters: int, workspace: Workspace) -> None:
        """Cut the stored hierarchy again, into `n_clusters` clusters."""
        self.set_params(n_clusters=n_clusters).check_params()
        self.notices_ = []
        self._cut(workspace)

    def keep_clusters(
        self, rows: Rows, earlier: list[Readable], kept: Array, workspace: Workspace
    ) -> None:
        """Relabel the nodes so that the `earlier` clusters that `kept` marks stay.

        Nothing changes if that would give a number of clusters that is not allowed.
        """
        workspace = Prefixed(workspace, "continuing")
        numbers = workspace.write("numbers", 0, np.arange(self.n_nodes_, dtype=np.int32))
        values = self._values()._replace(labels=numbers, levels=None)
        nodes = self._of_fitted_rows(rows, values, workspace, 1)
        blocks = list(zip(nodes["labels"], earlier, strict=True))
        given = self.cut_, self.tree_, self.nodes_["weights"], blocks, kept, workspace
        (cut,) = run_tasks("keeping the earlier clusters", [task(continued_cut, *given)])
        low, high = self._range()
        if low <= cut["n_clusters"] <= high:
            self.cut_ = cut
            self.n_clusters_ = cut["n_clusters"]
            self.notices_ = [
                one for one in self.notices_ if one != _ONE_CLUSTER or self.n_clusters_ == 1
            ]

    def label_fitted_rows(self, rows: Rows, workspace: Workspace) -> Columns:
        """Give each row of the fit the outputs of its node, without a new neighbour search."""
        return self._of_fitted_rows(rows, self._values(), workspace)

    def _of_fitted_rows(
        self, rows: Rows, values: outputs.NodeValues, workspace: Workspace, voters: int = 0
    ) -> Columns:
        """Look up the nodes' `values` for the rows, through their micro-clusters if any.

        `voters`, unless it is 0, overrides how many micro-clusters vote on a row's label.
        """
        of_nodes = outputs.of_nodes(self.index_, self.graph_, values, workspace)
        if self.micro_ is None:
            return of_nodes
        micro = self.micro_ | {"voters": voters or self.micro_["voters"]}
        return outputs.through_microclusters(micro, of_nodes, rows, workspace)

    def label_rows(self, rows: Rows, workspace: Workspace) -> Columns:
        """Give any rows their outputs from their nearest nodes or micro-clusters."""
        if self.micro_ is not None:
            return self.label_fitted_rows(rows, workspace)
        return outputs.of_new_rows(self.index_, self.graph_, self._values(), rows, workspace)

    def hierarchy(self) -> Any:
        """The fitted hierarchy as a table with a row for each leaf, strongest first.

        The first k rows are the clusters of a cut at k.

        Returns
        -------
        tree : pandas.DataFrame
            A leaf splits off from its `parent` when the sparsest share `splits_at` of all rows has
            been removed, and stands `depth` above that; both are 0 in a community
            tree. `strength` says how clearly it stands out. The root's parent is −1.

        Examples
        --------
        >>> from sklearn.datasets import make_blobs
        >>> from swarmcluster import AntClustering
        >>> X, _ = make_blobs(300, centers=[[9, 0], [0, 9], [-9, -9]], random_state=0)
        >>> tree = AntClustering().fit(X).hierarchy()
        >>> list(tree.columns)
        ['parent', 'splits_at', 'depth', 'strength']
        >>> tree["parent"].head(2).tolist()
        [-1, 0]
        """
        import pandas

        tree = self.tree_
        columns = {
            "parent": tree["parents"],
            "splits_at": tree["splits_at"],
            "depth": tree["depths"],
            "strength": tree["strengths"],
        }
        return pandas.DataFrame(columns).rename_axis("leaf")

    def scores(self) -> dict[str, Any]:
        """Figures that describe the fitted graph and hierarchy.

        Returns
        -------
        figures : dict
            `good_cuts` (as in `cuts_`), the number of the graph's `nodes` and of the hierarchy's
            `leaves`, and `graph_recall`: the share of true nearest neighbours that the graph has.

        Examples
        --------
        >>> from sklearn.datasets import make_blobs
        >>> from swarmcluster import AntClustering
        >>> X, _ = make_blobs(300, centers=[[9, 0], [0, 9], [-9, -9]], random_state=0)
        >>> figures = AntClustering().fit(X).scores()
        >>> figures["good_cuts"][0], figures["nodes"], figures["graph_recall"]
        (3, 300, 1.0)
        """
        return {
            "good_cuts": self.cuts_,
            "nodes": self.n_nodes_,
            "leaves": len(self.tree_["parents"]),
            "graph_recall": self.graph_["recall"],
        }

    def warning_notices(self) -> list[str]:
        """The notices, but for the routine ones about micro-clusters and graph repairs."""
        routine = list(self._node_graph()["notices"])
        if self.micro_ is not None:
            routine += self.notices_[:1]
        return [notice for notice in self.notices_ if notice not in routine]

    def summary_lines(self) -> dict[str, str]:
        """A line for the run's summary that lists the other good numbers of clusters."""
        return {"Other good k": ", ".join(str(k) for k in self.cuts_ if k != self.n_clusters_)}

    def charts(self) -> list[Chart]:
        """The shaving diagram, and a chart of the good numbers of clusters if there are any."""
        diagram = shaving_diagram(self.cut_)
        if not self.cuts_:
            return [diagram]
        return [diagram, cuts_chart(self.tree_, self.n_clusters_, self.cuts_)]

    def cost(self, n_rows: int, width: int) -> Cost:
        """Estimate the memory and disk of a fit; DataError if the rows are too few or many."""
        check_enough_rows(self._range()[0], n_rows)
        if self.variant == "paper" and n_rows > paper.MOST_ROWS:
            raise DataError(
                f"The paper's form takes at most {paper.MOST_ROWS:,} rows, and there are "
                f"{n_rows:,}. Use the default form, variant='flow'."
            )
        most = self._most_nodes(width)
        n = n_rows if n_rows <= most else micro_count(n_rows, most)
        return fit_cost(n_rows, n, width, self._k_for(n, width), self.variant == "paper")

    @staticmethod
    def labelling_bytes(n_rows: int, width: int) -> int:
        """The memory that a task needs to find the nearest nodes of so many new rows."""
        return max(query_bytes(n_rows, width), lookup_bytes(n_rows, width))

    def _check_params(self) -> None:
        """Raise DataError if one of this method's parameters is invalid."""
        check_cluster_count(self.n_clusters, _MOST_CLUSTERS)
        check_choice("variant", self.variant, ("flow", "paper"))
        check_choice("noise", self.noise, (False, True))
        if self.max_nodes is not None:
            check_number("max_nodes", self.max_nodes, 1000, 2**31 - 1, whole=True)
        check_number("alpha", self.alpha, 0, 100)
        check_number("beta", self.beta, 0, 100)
        if self.min_cluster_size is not None:
            check_number("min_cluster_size", self.min_cluster_size, 0)
        if self.n_neighbors is not None:
            check_number("n_neighbors", self.n_neighbors, 2, 500, whole=True)

    def _check_enough_nodes(self, k: int) -> None:
        """Raise DataError if the graph has fewer nodes than k clusters need."""
        kind = "rows that are not near-duplicates" if self.repaired_ else "distinct rows"
        check_enough_rows(k, self.n_nodes_, "micro-clusters" if self.micro_ else kind)

    def _most_nodes(self, width: int) -> int:
        """The most rows that go into the graph as they are: `max_nodes`, or its default."""
        return self.max_nodes or (_MOST_NARROW_NODES if width <= EXACT_WIDTH else _MOST_WIDE_NODES)

    def _range(self) -> tuple[int, int]:
        """The fewest and the most clusters that are allowed."""
        if self.n_clusters is None:
            return 1, _MOST_CLUSTERS
        low, high = np.broadcast_to(self.n_clusters, 2)
        return int(low), int(high)

    def _k_for(self, n_nodes: int, width: int) -> int:
        """How many neighbours each node gets in a graph of this size."""
        usual = math.isqrt(n_nodes) if self.variant == "paper" else arc_count(n_nodes, width)
        return min(self.n_neighbors or usual, max(n_nodes - 1, 1))

    def _ground(self, workspace: Workspace) -> Ground:
        """What this fit's trees grow from."""
        graph = self._node_graph()
        given = self.micro_ is not None, self.min_cluster_size, self.seed_
        return Ground(arcs_of(graph, workspace), graph["points"], self.nodes_, *given)

    def _node_graph(self) -> NodeGraph:
        """The graph that the ants walk: the repaired one, or else that of the distinct rows."""
        return self.repaired_ or of_distinct_rows(self.index_, self.graph_)

    def _values(self) -> outputs.NodeValues:
        """The nodes' clusters, pheromone and heights, from which rows get their outputs."""
        return outputs.NodeValues(
            labels=self.cut_["labels"],
            levels=self.cut_["levels"],
            pheromone=self.nodes_["pheromone"],
            height_levels=self.tree_["node_levels"],
            level_shares=self.tree_["level_shares"],
            nodes=self._node_graph()["nodes"],
        )


def _grown(ground: Ground, kind: str, grain: int) -> Hierarchy:
    """Grow a hierarchy in a task, or load it from its checkpoint."""
    given = trees.grow, ground, kind, grain
    return _step("growing the tree", ground.arcs.workspace, f"ant.tree-{kind}{grain}", *given)


def _step(label: str, workspace: Workspace, name: str, step: Callable[..., T], *given: Any) -> T:
    """Run `step(*given)` as a task, or load its result from the checkpoint `name`.

    A step streams the graph, and stores what it finds for each node in the workspace, so that the
    submitting process holds none of it.
    """
    return checkpointed(workspace, name, lambda: run_tasks(label, [task(step, *given)])[0])  # type: ignore[no-any-return]
