"""A hierarchy whose clusters may share rows (after Jeon, Song and Kim)."""

from swarmcluster.clustering.overlap.estimator import OverlapClustering

__all__ = ["OverlapClustering"]
