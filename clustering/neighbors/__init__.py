"""Nearest neighbours of rows that need not fit in memory."""

from swarmcluster.clustering.neighbors.graph import knn_graph

__all__ = ["knn_graph"]
