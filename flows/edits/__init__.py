"""How merges and splits change the clusters that a model gives."""
