"""What the score stage finds out about the clusters beside their metrics."""
