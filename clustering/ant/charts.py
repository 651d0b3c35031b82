"""The hierarchy's pictures."""

import numpy as np

from swarmcluster.clustering.ant.cut import Cut
from swarmcluster.clustering.ant.hierarchy import Hierarchy
from swarmcluster.clustering.core.descriptions import Chart

_FEWEST_BARS = 20
_MOST_BARS = 200


def shaving_diagram(cut: Cut) -> Chart:
    """Chart how much of each cluster is left as the rows with least pheromone are removed."""
    shares = cut["level_shares"][::-1]
    profile = cut["profile"][:, ::-1]
    percent = 100 * profile / profile.sum(axis=0).max()
    shown = len(cut["profiled"])
    return Chart(
        kind="stack",
        title="Shaving diagram",
        caption=(
            "From left to right, the rows with least pheromone are removed. A colour starts "
            "where its group stands apart. A band that starts early and stays thick is a clear, "
            "dense cluster."
        )
        + (f" The {shown} strongest are shown." if shown < cut["n_clusters"] else ""),
        x_label="rows shaved off (%)",
        y_label="rows left (%)",
        x=(100 * shares).tolist(),
        series={str(n): band.tolist() for n, band in zip(cut["profiled"], percent, strict=True)},
    )


def cuts_chart(tree: Hierarchy, n_clusters: int, cuts: list[int]) -> Chart:
    """Chart the strength of the weakest cluster for each k, with the good `cuts` marked."""
    last = min(max(2 * n_clusters, _FEWEST_BARS), _MOST_BARS, len(tree["strengths"]))
    return Chart(
        kind="bars",
        title="Other good cuts",
        caption=(
            "Each bar shows how clearly the weakest cluster stands out when there are that many. "
            "A good number of clusters comes just before a drop. The best are marked: "
            f"{', '.join(map(str, cuts))}."
        ),
        x_label="number of clusters",
        y_label="log₁₀(1 + strength)",
        x=[float(k) for k in range(2, last + 1)],
        series={"strength": np.log10(1 + tree["strengths"][1:last]).tolist()},
        marks=[float(k) for k in cuts if k <= last],
    )
