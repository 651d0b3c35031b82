"""Find the columns whose values are no longer like those of an earlier run."""
