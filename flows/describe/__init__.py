"""The stage that measures and describes the clusters."""
