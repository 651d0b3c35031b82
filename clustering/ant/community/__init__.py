"""The community tree, for many dimensions: ants seldom leave the group that they start in."""
