"""A self-organizing map in the shape of a chain, cut into clusters."""

from swarmcluster.clustering.som.estimator import ChainSOM

__all__ = ["ChainSOM"]
