"""`AntClustering`: graph, pheromone, tree, cut."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np

from swarmcluster.clustering.ant import outputs, steps
from swarmcluster.clustering.ant.arcs import Arcs
from swarmcluster.clustering.ant.charts import cuts_chart, shaving_diagram
from swarmcluster.clustering.ant.continuity import continued_cut
from swarmcluster.clustering.ant.cost import fit_cost
from swarmcluster.clustering.ant.microclusters import (
    Microclusters,
    fit_microclusters,
    micro_count,
)
from swarmcluster.clustering.ant.node_graph import NodeGraph, arcs_of, of_distinct_rows, repair
from swarmcluster.clustering.ant.ranking import (
    best_cut,
    good_cuts,
    has_structure,
    strength_drops,
    with_isolated,
)
from swarmcluster.clustering.ant.steps import AntSettings, Cut, Nodes, RankedTree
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

_PAPER_ROWS = 20_000  # its 1,000 steps over n^1.5 arcs then take minutes
_PAPER_REFIT_ROWS = 1000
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
    tree_: RankedTree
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
        return _PAPER_REFIT_ROWS if self.variant == "paper" else np.inf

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
        k = self._k_for(self.n_nodes_)
        self.graph_ = checkpointed(
            workspace, "ant.graph", lambda: build_graph(index, k, workspace, self.seed_)
        )
        if self.variant == "flow":
            given = self._node_graph(), self._k_for, workspace, self.seed_
            graph = checkpointed(workspace, "ant.repaired", lambda: repair(*given))
            if graph["nodes"] is not None:
                self.repaired_ = graph

    def _fit(self, rows: Rows, workspace: Workspace) -> None:
        """Build the graph, grow the hierarchy on it, and cut that into clusters."""
        self.build_graph(rows, workspace)
        self._build_tree(workspace)
        if self._node_graph()["ambiguous"] and self._is_one_cluster(self.tree_, 1, self.n_nodes_):
            # The clumps form no groups, so they are the clusters themselves.
            self.repaired_ = None
            workspace = Prefixed(workspace, "unmerged")
            self._build_tree(workspace)
        self.notices_ += self._node_graph()["notices"]
        self._cut(workspace)

    def _build_tree(self, workspace: Workspace) -> None:
        """Lay pheromone on the graph and grow the hierarchy, setting `nodes_` and `tree_`."""
        graph = self._node_graph()
        self.n_nodes_ = sum(piece.shape[0] for piece in graph["points"])
        given = arcs_of(graph, workspace), graph["weights"], self._settings(), self.seed_
        self.nodes_ = _step("laying pheromone", "ant.nodes", steps.lay_pheromone, *given)
        self.tree_ = self._grow(self._tree_settings(), workspace)

    def _grow(self, settings: AntSettings, workspace: Workspace) -> RankedTree:
        """Grow a hierarchy with these settings in a task, or load it from its checkpoint."""
        graph = self._node_graph()
        given = arcs_of(graph, workspace), graph["points"], self.nodes_, settings, self.seed_
        return _step("growing the tree", settings.tree_name, steps.grow, *given)

    def _cut(self, workspace: Workspace) -> None:
        """Cut the hierarchy into an allowed number of clusters, and store the nodes' labels.

        If it has too few leaves for that, a finer one is grown.
        """
        tree = self.tree_
        settings = self._tree_settings()
        low, high = self._range()
        self._check_enough_nodes(low)
        fits = (
            low * (self.min_cluster_size or 0) <= self.n_nodes_ * self.nodes_["mean_weight"] * 1.001
        )
        while fits and len(tree["parents"]) < low and (finer := settings.finer()):
            tree = self._grow(finer, workspace)
            settings = finer
        if len(tree["parents"]) < low:
            raise DataError(
                f"{low} clusters were asked for, but the data has no more than "
                f"{len(tree['parents'])} of min_cluster_size={self.min_cluster_size}."
            )
        if tree is not self.tree_:
            self.notices_.append(
                f"The hierarchy has only {len(self.tree_['parents'])} leaves, so some of the "
                f"{low} clusters are parts of one leaf."
            )

        self.cuts_ = good_cuts(self.tree_["strengths"], self._best_k(self.tree_, 2, self.n_nodes_))
        kept = self._choose(tree, low, high)
        arcs = arcs_of(self._node_graph(), workspace)
        given = arcs, tree, self.nodes_["weights"], kept, self._settings().n_near, self.noise
        self.cut_ = _step("cutting", f"ant.cut{len(kept)}", steps.cut, *given)
        self.n_clusters_ = len(kept)

    def _best_k(self, tree: RankedTree, low: int, high: int) -> int | None:
        """The best number of clusters above 1 in a range, if the tree has one."""
        if "n_clusters" not in tree:
            return best_cut(tree, self._width(), low, high)
        if max(low, 2) <= tree["n_clusters"] <= high:
            return int(tree["n_clusters"])
        ks, drops = strength_drops(tree["strengths"], low, min(high, 2 * low + tree["n_clusters"]))
        return int(ks[drops.argmax()]) if len(ks) else None

    def _is_one_cluster(self, tree: RankedTree, low: int, high: int) -> bool:
        """Whether the best cut in a range is no stronger than those of data without clusters."""
        if "n_clusters" in tree:
            return bool(tree["n_clusters"] == 1)
        dimension = 1 if self._width() == 1 else max(self.nodes_["dimension"], 2)
        return not has_structure(tree, self._best_k(tree, low, high) or 1, self.n_nodes_, dimension)

    def _choose(self, tree: RankedTree, low: int, high: int) -> Array:
        """The numbers of the branches that become clusters, from `low` to `high` of them."""
        if self.variant == "paper":
            return np.arange(np.clip(len(tree["parents"]), low, high))
        k = self._best_k(tree, low, high) or 1
        if low == 1 and self._is_one_cluster(tree, low, high):
            k = 1
        if self.n_clusters is not None:
            if low < high and k > 1 and not low <= next(iter(self.cuts_), k) <= high:
                self.notices_.append(
                    f"The best k, {self.cuts_[0]}, lies beyond the end of the range. "
                    "Try a wider one."
                )
            return np.arange(k)
        kept = np.arange(k) if "n_clusters" in tree else with_isolated(tree, k)
        if len(kept) == 1:
            self.notices_.append(_ONE_CLUSTER)
        return kept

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
        nodes = self._of_fitted_rows(rows, self._values()._replace(labels=numbers), workspace, 1)
        blocks = list(zip(nodes["labels"], earlier, strict=True))
        given = self.cut_, self.tree_, self.nodes_["weights"], blocks, kept, workspace
        (cut,) = run_tasks("keeping the earlier clusters", [task(continued_cut, *given)])
        low, high = self._range()
        if low <= len(cut["branches"]) <= high:
            self.cut_ = cut
            self.n_clusters_ = len(cut["branches"])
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
            been removed, and stands `depth` above that; both are 0 in a tree that grew from the
            ants' flow. `strength` says how clearly it stands out. The root's parent is −1.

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
            "splits_at": 0.0 if "n_clusters" in tree else tree["level_shares"][tree["ends"]],
            "depth": 0.0 if "n_clusters" in tree else tree["depths"],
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
        if self.variant == "paper" and n_rows > _PAPER_ROWS:
            raise DataError(
                f"The paper's form takes at most {_PAPER_ROWS:,} rows, and there are {n_rows:,}. "
                "Use the default form, variant='flow'."
            )
        most = self._most_nodes(width)
        n = n_rows if n_rows <= most else micro_count(n_rows, most)
        return fit_cost(n_rows, n, width, self._settings(n, width))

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

    def _settings(self, n: int | None = None, width: int | None = None) -> AntSettings:
        """The graph's and tree's settings for n nodes of this width; by default, the fit's."""
        n = n or self.n_nodes_
        width = width or self._width()
        paper = self.variant == "paper"
        settings = (
            AntSettings.paper(n, self.alpha, self.beta) if paper else AntSettings.flow(n, width)
        )
        k = min(self.n_neighbors or settings.k, max(n - 1, 1))
        n_near = k if paper else min(settings.n_near, k)
        return settings._replace(k=k, n_near=n_near, min_cluster_size=self.min_cluster_size)

    def _width(self) -> int:
        """The number of columns of the graph's nodes."""
        return int(self.index_["points"][0].shape[1])

    def _k_for(self, n_nodes: int) -> int:
        """How many neighbours each node gets in a graph of this size."""
        return self._settings(n_nodes).k

    def _tree_settings(self) -> AntSettings:
        """The settings for the hierarchy: by flow in many dimensions, otherwise by shaving."""
        dimension = min(self.nodes_["outer_dimension"], self._width())
        if self.variant == "paper" or dimension < steps.FLOW_DIMENSION:
            return self._settings()
        return self._settings().for_flow_tree(self.micro_)

    def _node_graph(self) -> NodeGraph:
        """The graph that the ants walk: the repaired one, or else that of the distinct rows."""
        return self.repaired_ or of_distinct_rows(self.index_, self.graph_)

    def _values(self) -> outputs.NodeValues:
        """The nodes' labels, pheromone and levels, from which rows get their outputs."""
        levels = (self.tree_["node_levels"], self.tree_["level_shares"])
        nodes = self._node_graph()["nodes"]
        return outputs.NodeValues(self.cut_["labels"], self.nodes_["pheromone"], *levels, nodes)


def _step(label: str, name: str, step: Callable[..., T], arcs: Arcs, *given: Any) -> T:
    """Run `step(arcs, *given)` as a task, or load its result from the checkpoint `name`."""
    work = task(step, arcs, *given)
    return checkpointed(arcs.workspace, name, lambda: run_tasks(label, [work])[0])  # type: ignore[no-any-return]
