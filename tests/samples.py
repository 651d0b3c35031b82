"""Generated data and checks that many tests share."""

import itertools

import numpy as np
from sklearn.metrics import adjusted_rand_score

from swarmcluster.clustering.core.estimator import Clusterer
from swarmcluster.flows.methods import METHODS, estimator_class

WITH_LEVELS = [
    name for name in METHODS if estimator_class(name).level_parents is not Clusterer.level_parents
]


def blobs(n=1000, d=2, k=4, apart=12.0, seed=0):
    """float32 unit Gaussians on a grid with a spacing of `apart`, and their labels."""
    rng = np.random.default_rng(seed)
    side = int(np.ceil(np.sqrt(k)))
    grid = np.array([divmod(i, side) for i in range(k)], float)
    centres = grid @ np.linalg.qr(rng.normal(size=(d, 2)))[0].T
    labels = rng.permutation(np.arange(n) % k)
    return (apart * centres[labels] + rng.normal(size=(n, d))).astype(np.float32), labels


def same_partition(a, b):
    return adjusted_rand_score(a, b) == 1


def nested_blobs(n=1080, seed=0):
    """Three families of three clusters of two blobs, and each row's group at the three levels."""
    fine = np.arange(n) % 18
    truth = np.c_[fine // 6, fine // 2, fine]
    centres = np.c_[300 * np.eye(3)[fine // 6], 60 * np.eye(3)[fine // 2 % 3], 16 * (fine % 2)]
    return centres + np.random.default_rng(seed).normal(size=centres.shape), truth


def is_nested(*levels):
    """Whether each cluster of each labelling lies in one cluster of the labelling before it."""
    pairs = itertools.pairwise(levels)
    return all(
        len(set(zip(above, below, strict=True))) == len(set(below)) for above, below in pairs
    )
