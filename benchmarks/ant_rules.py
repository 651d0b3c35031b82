"""What each rule of the ant method earns: the scores with that one rule switched off."""

import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from sklearn.metrics import adjusted_rand_score

from benchmarks.ant_cases import CASES
from benchmarks.common import DESIGN_SETS, HARD_SETS, Array, battery, parser, print_table, real_set
from swarmcluster import AntClustering
from swarmcluster.clustering.ant import estimator

# Each rule, by what it does: the name that holds it in `clustering.ant`, and a value that ends it.
RULES: dict[str, tuple[str, Any]] = {
    "Twice the arcs on small data": ("graph.arcs._SMALL_GRAPH", 0),
    "Loose clumps": ("graph.clumps._LOOSE", 10.0),
    "The tightest clumps are copies": ("graph.clumps._COPIES", np.inf),
    "Few clumps are clusters": ("graph.clumps._FEW_GROUPS", 0),
    "Remote clumps are clusters": ("graph.clumps.REMOTE", np.inf),
    "Remote copies keep their ants": ("community.walk.REMOTE", np.inf),
    "Layers": ("graph.layers._ON_THE_GRID", 2.0),
    "Layers with strays": ("graph.layers._ON_THE_GRID", 1.0),
    "Layers with rounding": ("graph.layers._ROUNDING", 1e-5),
    "Arcs across a gap are cut short": ("graph.pheromone._radii", lambda d: d.mean(axis=1)),
    "Ants take several steps": ("graph.pheromone._FLOW_STEPS", 1),
    "Long arcs get less pheromone": ("graph.pheromone._TYPICAL_LENGTH", 0.0),
    "Background pheromone": ("graph.pheromone._BACKGROUND", 1e-4),
    "A density tree in few dimensions": ("trees.COMMUNITY_DIMENSION", 0),
    "A community tree in many": ("trees.COMMUNITY_DIMENSION", np.inf),
    "Far arcs join late": ("density.tree._OFFSET", 0.0),
    "A branch has three nodes": ("density.tree._FEWEST_NODES", 1),
    "Depth counts more than size": ("density.ranking._DEPTH_POWER", 1.0),
    "Chance grows with the rows": ("density.ranking._CHANCE", 0.0),
    "Small branches against their own size": ("density.ranking._CHANCE_OF_A_BRANCH", np.inf),
    "Chance on few rows": ("density.ranking._LEAST_STRENGTH", 0.0),
    "Isolated branches": ("density.ranking._ISOLATED", 0.0),
    "Thin curves": ("density.ranking.EXACT_WIDTH", 0),
    "The cut that agrees most": ("density.ranking._COMPARED_CUTS", 1),
    "Weak branches are negligible": ("hierarchy._NEGLIGIBLE", 0.01),
    "Neighbours vote": ("density.labels.VOTERS", 1),
    "Flow on 20 arcs": ("community.tree._FLOW_ARCS", 30),
    "Lower resolution on large data": ("community.tree._FULL_RESOLUTION_NODES", np.inf),
    "Repeated runs": ("community.louvain._RUNS", 1),
    "Communities are joined": ("community.borders._JOIN", np.inf),
    "The pass": ("community.borders._pass", lambda *_: 1.0),
    "Giants are opened": ("community.giants._EXCESS", np.inf),
    "Even giants stay": ("community.giants._EXCESS", -np.inf),
    "Only giants are opened": ("community.giants._GIANT", 0.0),
    "Distinct leaves are clusters": ("community.branches._DISTINCT", 0.0),
    "Only clear splits are fine clusters": ("community.branches._CLEAR", np.inf),
}
_LOSS = 0.1  # of a case's ARI, to count as lost


def without(rule: str) -> AbstractContextManager[Any]:
    """A context in which fits in this process lack the rule."""
    name, value = RULES[rule]
    return patch(f"swarmcluster.clustering.ant.{name}", value)


def scores(x: Array, truth: Array, **options: Any) -> tuple[float, float, float]:
    """The ARI without k, with k, and at the best level. Negative labels are not scored."""
    known = truth >= 0

    def ari(labels: Array) -> float:
        return float(adjusted_rand_score(truth[known], labels[known]))

    model = AntClustering(**options).fit(x)
    k = min(len(np.unique(truth[known])), model.n_nodes_ // 2)  # for rules that merge groups
    given = AntClustering(k, **options).fit_predict(x)
    return ari(model.labels_), ari(given), max(map(ari, model.levels_.T))


def real_sets(data: Path) -> Iterator[tuple[Array, Array, str]]:
    """The design sets, and the hard ones up to 200,000 rows."""
    for name in (*DESIGN_SETS, *HARD_SETS):
        x, truth, metric = real_set(data, name)
        yield x[:200_000], truth[:200_000], metric


def remembered_graphs() -> AbstractContextManager[Any]:
    """A context in which the neighbour graph of the same rows is searched only once."""
    graphs: dict[Any, Any] = {}
    search = estimator.build_graph

    def build(index: Any, k: int, *more: Any) -> Any:
        key = k, index["points"][0][:8].tobytes()
        if key not in graphs:
            graphs[key] = search(index, k, *more)
        return graphs[key]

    return patch.object(estimator, "build_graph", build)


def main() -> None:
    arguments = parser(__doc__, data=True)
    arguments.add_argument("--rules", nargs="+", choices=RULES, default=list(RULES))
    given = arguments.parse_args()
    warnings.simplefilter("ignore")
    real = list(real_sets(given.data))
    shapes = [(x, truth - 1) for _, x, truth in battery(given.data)]
    cases = {name: make() for name, make in CASES.items()}
    rows, usual = [], None
    with remembered_graphs():
        for rule in (None, *given.rules):
            with without(rule) if rule else nullcontext():
                on_real = np.mean([scores(x, y, metric=metric) for x, y, metric in real], axis=0)
                on_shapes = np.mean([scores(*one)[:2] for one in shapes], axis=0)
                on_cases = np.array([scores(*case) for case in cases.values()])
            usual = on_cases if usual is None else usual
            lost = (usual - on_cases).max(axis=1) > _LOSS
            rows.append([rule or "None", *on_real, *on_shapes, int(lost.sum())])
    header = ["Rule off", "Real sets", "with k", "best level", "41 sets", "with k", "Cases lost"]
    print_table(header, rows)


if __name__ == "__main__":
    main()
