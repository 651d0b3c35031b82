"""Generated data and checks that many tests share."""

import itertools

import numpy as np
import pandas as pd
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


def purchases(n=90, seed=0):
    """A shuffled log of two lines an order in 2025, and its customers with their three kinds."""
    rng = np.random.default_rng(seed)
    kind = np.arange(n) % 3
    people = pd.DataFrame({"customer_id": [f"{i:06}" for i in range(n)]})
    people["kind"] = np.array(["regular", "new", "lapsed"])[kind]
    people["age"] = 30 + 10 * kind + rng.integers(5, size=n)
    buyer = np.repeat(np.arange(n), np.array([24, 6, 5])[kind] + rng.integers(2, size=n))
    first, last = np.array([[10, 364], [335, 364], [10, 40]])[kind[buyer]].T
    seconds = rng.integers(first * 86_400, last * 86_400).astype("m8[s]")
    order = rng.permutation(np.arange(len(buyer)).repeat(2))
    log = {
        "customer_id": people["customer_id"].to_numpy()[buyer[order]],
        "order_id": 1000 + order,
        "time": np.datetime64("2025-01-01", "us") + seconds[order],
        "amount": rng.uniform(5, 15, len(order)).round(2),
        "aisle": rng.choice(["Bakery", "Dairy", "Produce"], len(order)),
    }
    return pd.DataFrame(log), people
