"""How a refit relates its clusters to those of the previous run."""
