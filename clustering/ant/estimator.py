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
    """A hierarchy from ants on the neighbour graph: the pheromone they lay, and where they go.

    Parameters
    ----------
    n_clusters : int, (low, high) or None
        None finds the number, which may be 1. A pair finds it within that range.
    metric : "euclidean", "cosine" or "haversine"
    variant : "flow" or "paper"
        The default follows the ants' expected flow. The paper's variant walks them at random.
    noise : bool
        Label the rows that are shaved before their cluster splits off −1, instead of by vote.
    min_cluster_size : float or None
        No cluster has fewer rows, or less weight, than this.
    n_neighbors : int or None
        Arcs a node. None is √rows, up to 30, and 15 on large data.
    max_nodes : int or None
        With more rows than this, weighted micro-clusters take their place in the graph. None is
        12 million for up to three columns, and 2 million for more.
    alpha, beta : float
        In the paper's variant, how strongly ants follow density and pheromone.
    random_state : int, RandomState or None

    Attributes
    ----------
    labels_, pheromone_, strength_, distance_
        For each row: its cluster; its pheromone; the share of rows that are shaved before it; and
        the distance to the nearest row that differs from it.
    n_clusters_ : int
    cuts_ : list of int
        Good numbers of clusters: the best, then others that range from coarse to fine.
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
        return _PAPER_REFIT_ROWS if self.variant == "paper" else np.inf

    def build_graph(self, rows: Rows, workspace: Workspace) -> None:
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
        graph = self._node_graph()
        self.n_nodes_ = sum(piece.shape[0] for piece in graph["points"])
        given = arcs_of(graph, workspace), graph["weights"], self._settings(), self.seed_
        self.nodes_ = _step("laying pheromone", "ant.nodes", steps.lay_pheromone, *given)
        self.tree_ = self._grow(self._tree_settings(), workspace)

    def _grow(self, settings: AntSettings, workspace: Workspace) -> RankedTree:
        graph = self._node_graph()
        given = arcs_of(graph, workspace), graph["points"], self.nodes_, settings, self.seed_
        return _step("growing the tree", settings.tree_name, steps.grow, *given)

    def _cut(self, workspace: Workspace) -> None:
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
        """The branches that become clusters."""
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
        self.set_params(n_clusters=n_clusters).check_params()
        self.notices_ = []
        self._cut(workspace)

    def keep_clusters(
        self, rows: Rows, earlier: list[Readable], kept: Array, workspace: Workspace
    ) -> None:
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
        return self._of_fitted_rows(rows, self._values(), workspace)

    def _of_fitted_rows(
        self, rows: Rows, values: outputs.NodeValues, workspace: Workspace, voters: int = 0
    ) -> Columns:
        of_nodes = outputs.of_nodes(self.index_, self.graph_, values, workspace)
        if self.micro_ is None:
            return of_nodes
        micro = self.micro_ | {"voters": voters or self.micro_["voters"]}
        return outputs.through_microclusters(micro, of_nodes, rows, workspace)

    def label_rows(self, rows: Rows, workspace: Workspace) -> Columns:
        if self.micro_ is not None:
            return self.label_fitted_rows(rows, workspace)
        return outputs.of_new_rows(self.index_, self.graph_, self._values(), rows, workspace)

    def hierarchy(self) -> Any:
        """The whole tree as a pandas DataFrame with a row for each leaf, strongest first.

        The first k rows are the clusters of a cut at k. A leaf splits off from its `parent` when
        the share `splits_at` of all rows has been shaved, and stands `depth` above that. In a tree
        that grew from the flow no shaving is needed, and both are 0.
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
        return {
            "good_cuts": self.cuts_,
            "nodes": self.n_nodes_,
            "leaves": len(self.tree_["parents"]),
            "graph_recall": self.graph_["recall"],
        }

    def warning_notices(self) -> list[str]:
        """Micro-clusters and the repairs of the graph are the method at work."""
        routine = list(self._node_graph()["notices"])
        if self.micro_ is not None:
            routine += self.notices_[:1]
        return [notice for notice in self.notices_ if notice not in routine]

    def summary_lines(self) -> dict[str, str]:
        return {"Other good k": ", ".join(str(k) for k in self.cuts_ if k != self.n_clusters_)}

    def charts(self) -> list[Chart]:
        diagram = shaving_diagram(self.cut_)
        if not self.cuts_:
            return [diagram]
        return [diagram, cuts_chart(self.tree_, self.n_clusters_, self.cuts_)]

    def cost(self, n_rows: int, width: int) -> Cost:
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
        return max(query_bytes(n_rows, width), lookup_bytes(n_rows, width))

    def _check_params(self) -> None:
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
        kind = "rows that are not near-duplicates" if self.repaired_ else "distinct rows"
        check_enough_rows(k, self.n_nodes_, "micro-clusters" if self.micro_ else kind)

    def _most_nodes(self, width: int) -> int:
        return self.max_nodes or (_MOST_NARROW_NODES if width <= EXACT_WIDTH else _MOST_WIDE_NODES)

    def _range(self) -> tuple[int, int]:
        """The fewest and the most clusters that are allowed."""
        if self.n_clusters is None:
            return 1, _MOST_CLUSTERS
        low, high = np.broadcast_to(self.n_clusters, 2)
        return int(low), int(high)

    def _settings(self, n: int | None = None, width: int | None = None) -> AntSettings:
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
        return int(self.index_["points"][0].shape[1])

    def _k_for(self, n_nodes: int) -> int:
        return self._settings(n_nodes).k

    def _tree_settings(self) -> AntSettings:
        dimension = min(self.nodes_["outer_dimension"], self._width())
        if self.variant == "paper" or dimension < steps.FLOW_DIMENSION:
            return self._settings()
        return self._settings().for_flow_tree(self.micro_)

    def _node_graph(self) -> NodeGraph:
        return self.repaired_ or of_distinct_rows(self.index_, self.graph_)

    def _values(self) -> outputs.NodeValues:
        levels = (self.tree_["node_levels"], self.tree_["level_shares"])
        nodes = self._node_graph()["nodes"]
        return outputs.NodeValues(self.cut_["labels"], self.nodes_["pheromone"], *levels, nodes)


def _step(label: str, name: str, step: Callable[..., T], arcs: Arcs, *given: Any) -> T:
    """Run one step as a task, unless an earlier attempt finished it."""
    work = task(step, arcs, *given)
    return checkpointed(arcs.workspace, name, lambda: run_tasks(label, [work])[0])  # type: ignore[no-any-return]
