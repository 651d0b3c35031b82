"""k-means whose centres are placed by an artificial bee colony."""

from swarmcluster.clustering.bee.estimator import BeeKMeans

__all__ = ["BeeKMeans"]
