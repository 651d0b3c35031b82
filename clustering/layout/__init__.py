"""A map of the rows: two coordinates for each, such that neighbours stay neighbours."""

from swarmcluster.clustering.layout.arrays import layout

__all__ = ["layout"]
