"""Gather what tells a run's clusters apart: keywords, places or columns."""

import numpy as np

from swarmcluster.clustering.metrics.many_clusters import MANY_CLUSTERS, shown_clusters
from swarmcluster.flows.record.declared import Scores, Space, Topics
from swarmcluster.flows.results.column_stats import ColumnStats
from swarmcluster.flows.results.markers import MarkerScale


def cluster_keywords(topics: Topics | None) -> dict[int, list[str]]:
    """Each cluster's keywords, by its number; empty without text."""
    return {one["cluster"]: one["keywords"] for one in topics["topics"]} if topics else {}


class Traits:
    """What tells a run's clusters apart: keywords, places, and statistics of the columns.

    `clustered` has the statistics of the columns that were clustered, and `described` those of the
    others. Either may be None.
    """

    def __init__(
        self,
        scores: Scores,
        keywords: dict[int, list[str]],
        space: Space,
        scale: MarkerScale | None,
    ) -> None:
        """Build the column statistics from a run's scores, and pick the clusters to compare."""
        self.scores = scores
        self.space = space
        self.keywords = keywords  # by cluster number; empty without text
        weights = scores["sizes"] if scores["weights"] is None else scores["weights"]
        mass = np.asarray(weights, np.float64)
        self.on_globe = space["metric"] == "haversine"
        # Keywords say more than the members of an embedding, and longitudes have no plain mean.
        profiles = None if self.keywords or self.on_globe else scores["profiles"]
        # Comparing a cluster with others takes a millisecond, so of very many only some are.
        self.compared = np.flatnonzero(scores["sizes"])
        n_compared = len(mass)
        if len(mass) > MANY_CLUSTERS:
            self.compared = shown_clusters(scores["sizes"], scores["numbers"])
            n_compared = len(self.compared)
        described = scores["described"]
        self.clustered = (
            ColumnStats(profiles, mass, n_compared, scores["filled"], scale) if profiles else None
        )
        self.described = ColumnStats(described, mass, n_compared) if described else None
