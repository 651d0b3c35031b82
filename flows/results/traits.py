"""What there is to tell a run's clusters apart by: keywords, places or columns."""

import numpy as np

from swarmcluster.flows.declared import Scores, Space, Topics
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
        self.clustered = Measures(profiles, mass) if profiles else None
        self.described = Measures(scores["described"], mass) if scores["described"] else None
