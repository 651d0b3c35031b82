"""What the methods with centres share: k-means, the coreset, the colony and the choice of k."""
