"""Generated data and checks that many tests share."""

import numpy as np
from sklearn.metrics import adjusted_rand_score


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
