"""How good a clustering is: by its own geometry, and against known classes."""

from swarmcluster.clustering.metrics.agreement import BCubed, bcubed, f_measure

__all__ = ["BCubed", "bcubed", "f_measure"]
