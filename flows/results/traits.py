"""What there is to tell a run's clusters apart by: keywords, places or columns."""

import numpy as np

from swarmcluster.clustering.metrics.many_clusters import MANY_CLUSTERS, shown_clusters
from swarmcluster.flows.record.declared import Scores, Space, Topics
from swarmcluster.flows.results.measures import Measures


class Traits:
    """A run's clusters in the columns that they were made from, and in those that describe them."""

    def __init__(self, scores: Scores, topics: Topics | None, space: Space) -> None:
        self.scores, self.space = scores, space
        self.topics = {one["cluster"]: one for one in topics["topics"]} if topics else {}
        weights = scores["sizes"] if scores["weights"] is None else scores["weights"]
        mass = np.asarray(weights, np.float64)
        self.on_globe = space["metric"] == "haversine"
        # Keywords say more than the members of an embedding, and longitudes have no plain mean.
        profiles = None if self.topics or self.on_globe else scores["profiles"]
        # Comparing a cluster with others takes a millisecond, so of very many only some are.
        self.compared = np.flatnonzero(scores["sizes"])
        n_compared = len(mass)
        if len(mass) > MANY_CLUSTERS:
            self.compared = shown_clusters(scores["sizes"], scores["numbers"])
            n_compared = len(self.compared)
        described = scores["described"]
        self.clustered = Measures(profiles, mass, n_compared) if profiles else None
        self.described = Measures(described, mass, n_compared) if described else None
