"""The five papers' experiments, rerun with the paper forms."""
