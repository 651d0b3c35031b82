"""The usual recipes for clustering without k, at their defaults."""

import random
from typing import Any

import igraph
import numpy as np
from evoc import EVoC
from pynndescent import NNDescent
from scipy.sparse import triu
from sklearn.cluster import HDBSCAN
from sklearn.neighbors import KNeighborsClassifier
from umap import UMAP
from umap.umap_ import fuzzy_simplicial_set

from benchmarks.common import Array


def without_noise(x: Array, labels: Array) -> Array:
    """Noise joins the cluster of its nearest labelled row, which is what the ARI rewards."""
    noise = labels < 0
    if noise.any() and not noise.all():
        labels[noise] = KNeighborsClassifier(1).fit(x[~noise], labels[~noise]).predict(x[noise])
    return labels


def hdbscan(x: Array, **options: Any) -> Array:
    return without_noise(x, HDBSCAN(copy=True, **options).fit_predict(x))


def leiden(x: Array) -> Array:
    """Scanpy's recipe in its fast form: 15 neighbours, UMAP's weights, igraph at resolution 1."""
    indices, distances = NNDescent(x, n_neighbors=15, n_jobs=-1, random_state=0).neighbor_graph
    weights = fuzzy_simplicial_set(x, 15, None, None, knn_indices=indices, knn_dists=distances)[0]
    edges = triu(weights, format="coo")
    graph = igraph.Graph(len(x), np.column_stack([edges.row, edges.col]))
    random.seed(0)  # igraph draws from it
    return np.array(graph.community_leiden("modularity", edges.data, n_iterations=2).membership)


def umap_hdbscan(x: Array) -> Array:
    """BERTopic's recipe: 5 dimensions, and clusters of at least 10 rows."""
    return hdbscan(UMAP(15, 5, min_dist=0).fit_transform(x), min_cluster_size=10)


def evoc(x: Array) -> Array:
    return EVoC(random_state=0).fit_predict(x)  # type: ignore[no-any-return]
