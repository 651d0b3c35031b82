"""The density tree, for few dimensions: the graph falls apart at valleys in the pheromone."""
