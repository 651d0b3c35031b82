"""The stages that relate a run to the one before it."""
