"""The neighbour graph that the ants walk, and what both kinds of tree read from it."""
