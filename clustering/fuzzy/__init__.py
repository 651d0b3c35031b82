"""Fuzzy c-means, with a second look at ambiguous rows."""

from swarmcluster.clustering.fuzzy.estimator import FuzzyCMeans

__all__ = ["FuzzyCMeans"]
