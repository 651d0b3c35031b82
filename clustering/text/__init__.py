"""Documents as rows, and clusters of them as keywords."""

from swarmcluster.clustering.text.embedding import Embedding, embed, fit_embedding

__all__ = ["Embedding", "embed", "fit_embedding"]
