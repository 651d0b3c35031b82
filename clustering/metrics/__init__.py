"""How good a clustering is: by its own geometry, and against known classes."""

from swarmcluster.clustering.metrics.agreement import BCubed, bcubed, f_measure
from swarmcluster.clustering.metrics.evaluate import evaluate

__all__ = ["BCubed", "bcubed", "evaluate", "f_measure"]
