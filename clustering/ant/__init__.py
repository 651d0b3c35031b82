"""The ant colony density hierarchy (Kang and Choi, 2014)."""

from swarmcluster.clustering.ant.estimator import AntClustering

__all__ = ["AntClustering"]
