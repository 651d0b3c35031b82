"""The table of outputs: the values that a run stores for each row.

The write stage, edits, exports and `Run.outputs` all follow it.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple, TypeVar

T = TypeVar("T")

# The levels above and below the clusters. The run's `Levels` turn a model's into stable numbers.
COARSE = "cluster_coarse"
FINE = "cluster_fine"
LEVELS = (COARSE, FINE)
COORDINATES = "map_x", "map_y"
OUTLIER_SCORE = "outlier_score"


class Output(NamedTuple):
    """One value for each row, or one for each of the clusters that a row belongs to."""

    dtype: str | None  # None leaves it as it comes
    # What a row that was set aside has. None if the output has values of its own for those rows.
    fill: float | None = 0
    holds_clusters: bool = False  # it is made as labels, and stored as the run's cluster numbers
    # "module:function" for `function(plan, parts)`. That returns the output's blocks, or None if
    # the run lacks it. Without a function, the output is one that an estimator may give.
    made_by: str | None = None
    heading: str | None = None  # in exports, if it is not the output's name
    notice: str = ""  # shown if any row has a true value: {n} of {n_rows} have


OUTPUTS = {
    "labels": Output("int32", fill=-2, holds_clusters=True, heading="cluster"),
    COARSE: Output("int32", fill=-2),
    FINE: Output("int32", fill=-2),
    "distance": Output("float32"),
    "member_of": Output("int32", fill=-1, holds_clusters=True, heading="cluster"),
    "membership": Output("float32", heading="weight"),
    "pheromone": Output("float32"),
    "strength": Output("float32"),
    "moved": Output("bool"),
    "node": Output("int32", fill=-1),
    "map_x": Output("float32", math.nan, made_by="swarmcluster.flows.outputs.coordinates:across"),
    "map_y": Output("float32", math.nan, made_by="swarmcluster.flows.outputs.coordinates:upward"),
    "far": Output(
        "bool",
        fill=None,
        made_by="swarmcluster.flows.outputs.far:blocks",
        notice="{n:,} of {n_rows:,} rows lie far from those seen in training, and are marked in "
        "the column `far`. Up to about 1% of ordinary rows are.",
    ),
    "filled": Output("bool", made_by="swarmcluster.flows.outputs.filled:blocks"),
    "previous_cluster": Output(
        "int32", fill=None, made_by="swarmcluster.flows.outputs.previous_cluster:blocks"
    ),
    OUTLIER_SCORE: Output(
        "float32", fill=None, made_by="swarmcluster.flows.outputs.outlier_score:blocks"
    ),
}


def declaration_of(name: str) -> Output:
    """Look an output up. One that a method gives without declaring it is stored as it comes."""
    return OUTPUTS.get(name, Output(None))


def cluster_outputs(outputs: Mapping[str, T]) -> dict[str, T]:
    """Those of some outputs that hold clusters."""
    return {name: one for name, one in outputs.items() if declaration_of(name).holds_clusters}
