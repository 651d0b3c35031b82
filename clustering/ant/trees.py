"""The table of the kinds of tree, and the task that grows one."""

from collections.abc import Iterator
from typing import cast

from swarmcluster.clustering.ant import paper
from swarmcluster.clustering.ant.community import tree as community
from swarmcluster.clustering.ant.density import tree as density
from swarmcluster.clustering.ant.hierarchy import Ground, Hierarchy

TREES = {"density": density.TREE, "community": community.TREE, "paper": paper.TREE}

# In up to three dimensions, neighbour distances vary enough for the pheromone to show every valley.
# In four or more they hardly vary, and only the flow does. Dimensions are estimates.
COMMUNITY_DIMENSION = 3.5
_PIECES = ("node_branches", "node_joined", "node_levels", "links")


def kind_for(ground: Ground, variant: str) -> str:
    """The kind of tree that suits the variant, and the number of dimensions that the data fills."""
    if variant == "paper":
        return "paper"
    dimension = min(ground.nodes["outer_dimension"], ground.points[0].shape[1])
    return "density" if dimension < COMMUNITY_DIMENSION else "community"


def attempts(ground: Ground, kind: str) -> Iterator[tuple[str, int]]:
    """Yield kinds and grains that give ever more branches, starting with this kind's usual one.

    Density trees come last, since the finest of them has a branch for every node.
    """
    for name in dict.fromkeys([kind, "density"]):
        for grain in TREES[name].grains(ground):
            yield name, grain


def grow(ground: Ground, kind: str, grain: int) -> Hierarchy:
    """Grow a hierarchy, and move its arrays with a value for each node to the workspace."""
    tree = dict(TREES[kind].grow(ground, grain))
    for key in tree.keys() & _PIECES:
        tree[key] = ground.arcs.workspace.write(f"ant.{kind}{grain}.{key}", 0, tree[key])  # type: ignore[arg-type]
    return cast(Hierarchy, tree)


def loaded(tree: Hierarchy) -> Hierarchy:
    """A copy of the tree with all its arrays in memory."""
    pieces = {key: value[:] for key, value in tree.items() if key in _PIECES}  # type: ignore[index]
    return cast(Hierarchy, dict(tree) | pieces)
