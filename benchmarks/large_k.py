"""Bee at a large k on wide rows, beside SuperKMeans and faiss. Every side assigns all rows."""

from functools import partial
from pathlib import Path

import faiss
import numpy as np
from superkmeans import SuperKMeans

from benchmarks.common import (
    FASHION,
    Array,
    embeddings,
    fashion_mnist,
    parser,
    print_table,
    race,
    real_set,
)
from swarmcluster import BeeKMeans


def bee(x: Array, k: int) -> Array:
    return BeeKMeans(k).fit(x).cluster_centers_  # type: ignore[no-any-return]


def superkmeans(x: Array, k: int, *, hierarchical: bool) -> Array:
    """On all rows: by default it would sample them."""
    model = SuperKMeans(
        k, x.shape[1], hierarchical, sampling_fraction=1.0, max_points_per_cluster=len(x)
    )
    centres = model.train(x)
    model.assign_training_points(x, centres)
    return centres  # type: ignore[no-any-return]


def with_faiss(x: Array, k: int) -> Array:
    model = faiss.Kmeans(x.shape[1], k, niter=10)
    model.train(x)
    model.index.search(x, 1)
    return model.centroids  # type: ignore[no-any-return]


def error(x: Array, centres: Array) -> float:
    """The mean squared distance to the nearest centre, recomputed the same way for all."""
    middle = x.mean(axis=0)
    squared = faiss.knn(x - middle, (centres - middle).astype(np.float32), 1)[0]
    return float(squared.mean(dtype=np.float64))


def main() -> None:
    arguments = parser(__doc__, data=True)
    arguments.add_argument("--fashion", type=Path, default=FASHION, help="folder of Fashion-MNIST")
    given = arguments.parse_args()
    texts, pixels = embeddings(given.data)[0], fashion_mnist(given.fashion)
    cases = [("Embeddings", texts, k) for k in (100, 500, 2000)] + [("Fashion-MNIST", pixels, 1000)]
    # These had no part in the design.
    for name, k in (("mnist10k", 200), ("cytof_pbmc", 1500), ("flow_covid", 8000)):
        cases.append((name, real_set(given.data, name)[0], k))
    bee(texts[:20_000], 5000), bee(texts[:20_000], 100)  # compiles
    lines = []
    for name, x, k in cases:
        runners = {
            "Bee": partial(bee, x, k),
            "SuperKMeans, flat": partial(superkmeans, x, k, hierarchical=False),
            "Hierarchical": partial(superkmeans, x, k, hierarchical=True),
        }
        results = race(runners, 5) | race({"faiss": partial(with_faiss, x, k)}, 1)
        ours, flat = results["Bee"][0], results["SuperKMeans, flat"][0]
        errors = [error(x, centres) for _, centres in results.values()]
        pairs = zip(results.values(), errors, strict=True)
        cells = [f"{seconds:.2f} s / {own / errors[0]:.3f}" for (seconds, _), own in pairs]
        shape = f"{name}, {len(x):,} × {x.shape[1]}"
        lines.append([shape, f"{k:,}", *cells, f"{flat / ours:.1f}×", f"{errors[0]:.4g}"])
    print_table(["Time / error over bee's", "k", *results, "Lead over flat", "Bee's error"], lines)


if __name__ == "__main__":
    main()
