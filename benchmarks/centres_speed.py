"""Speed of Lloyd's iteration and of the bee, fuzzy and SOM methods, beside their peers."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import pairwise_distances_argmin_min
from threadpoolctl import threadpool_info, threadpool_limits

from benchmarks.centres_quality import centroid_index, class_means
from benchmarks.common import Array, battery_set, blobs, parser, print_table, race
from swarmcluster import BeeKMeans, ChainSOM, FuzzyCMeans
from swarmcluster.clustering.centres.kmeans import as_centres, totals_over_rows
from swarmcluster.clustering.core.inputs import as_rows
from swarmcluster.clustering.fuzzy.cmeans import sums_over_rows
from swarmcluster.clustering.kernels.screening import find_nearest
from swarmcluster.clustering.som.batch import smooth

STEPS = 20


def compare(
    title: str,
    runners: dict[str, Callable[[], Any]],
    quality: str,
    judge: Callable[[Any], object],
    steps: int = 1,
) -> None:
    """Race the runners, ours first, after a run of each that compiles it."""
    race(runners, repeats=1)
    results = race(runners)
    ours = next(iter(results.values()))[0]
    print(title, end="\n\n")
    rows = [[name, 1e3 * t / steps, t / ours, judge(out)] for name, (t, out) in results.items()]
    print_table(["", "Milliseconds", "Times ours", quality], rows)


def distances(x: Array, centres: Array) -> Array:
    """To the nearest centre, recomputed the same way for all."""
    return pairwise_distances_argmin_min(x.astype(float), np.asarray(centres, float))[1]


def lloyd(n: int) -> None:
    import dask.array
    import dask_ml.cluster
    import faiss

    x = blobs(n, 32)[0]
    start, lazy = x[:100].copy(), dask.array.from_array(x, chunks=(n // 8, -1)).persist()
    same = {"n_clusters": 100, "init": start, "max_iter": STEPS, "tol": 0}

    def with_faiss() -> Array:
        model = faiss.Kmeans(32, 100, niter=STEPS, max_points_per_centroid=n)
        model.train(x, init_centroids=start)
        return model.centroids

    runners = {
        "swarmcluster": lambda: BeeKMeans(variant="lloyd", **same).fit(x).cluster_centers_,
        "scikit-learn": lambda: KMeans(n_init=1, **same).fit(x).cluster_centers_,
        "faiss": with_faiss,
        "dask-ml": lambda: dask_ml.cluster.KMeans(**same).fit(lazy).cluster_centers_,
    }
    title = f"{STEPS} Lloyd iterations, {n:,} × 32, k = 100, from one start (the whole fit)"
    compare(title, runners, "Squared error", lambda found: np.sum(distances(x, found) ** 2))


def bee(data: Path) -> None:
    from bkmeans import BKMeans

    x, truth = battery_set(data, "birch1")
    means = class_means(x, truth)
    runners = {
        "swarmcluster": lambda: BeeKMeans(100).fit(x),
        "scikit-learn, 10 starts": lambda: KMeans(100, n_init=10, random_state=0).fit(x),
        "bkmeans": lambda: BKMeans(n_clusters=100, random_state=0).fit(x),
    }

    def judge(fit: Any) -> str:
        error = np.sum(distances(x, fit.cluster_centers_) ** 2)
        return f"{centroid_index(means, fit.cluster_centers_)}; {error:.5g}"

    compare("Bee on birch1, k = 100", runners, "Missed clusters; squared error", judge)


def fuzzy(n: int, m: float) -> None:
    from scipy.spatial.distance import cdist
    from skfuzzy import cmeans

    x = blobs(n, 16)[0]
    start = x[:16] + np.float32(0.1)

    def shares(centres: Array) -> tuple[Array, Array]:
        squared = cdist(centres, x, "sqeuclidean")
        closeness = squared ** (-1 / (m - 1))
        return closeness / closeness.sum(axis=0), squared

    def objective(centres: Array) -> float:
        u, squared = shares(centres)
        return float(np.sum(u**m * squared))

    first, wide = shares(start)[0], x.astype(float)
    rows = as_rows(x)

    def with_ours() -> Array:
        centres = start
        for _ in range(STEPS):
            sums, mass, *_ = sums_over_rows(rows, centres, m)
            centres = as_centres(sums / mass[:, None])
        return centres

    runners = {
        "swarmcluster": with_ours,
        "scikit-fuzzy": lambda: cmeans(wide.T, 16, m, 0, STEPS, init=first)[0],
    }
    title = f"A fuzzy iteration, {n:,} × 16, 16 clusters, m = {m} (the mean of {STEPS})"
    compare(title, runners, "Objective", objective, STEPS)


def som(n: int) -> None:
    from minisom import MiniSom

    x = blobs(n, 16)[0]
    rows, start = as_rows(x), x[:256].copy()

    def our_epoch() -> Array:
        return smooth(start, totals_over_rows("epoch", rows, start), 0.5)

    def their_epoch() -> Array:
        model = MiniSom(1, 256, 16, sigma=0.5, random_seed=0)
        model.get_weights()[0] = start
        model.train(x, 1, use_epochs=True)
        return model.get_weights()[0]

    def error(nodes: Array) -> float:
        return float(distances(x, nodes).mean())

    title = f"A SOM epoch over all rows, {n:,} × 16, 256 nodes, σ = 0.5, from one start"
    compare(title, {"swarmcluster": our_epoch, "MiniSom": their_epoch}, "Quantisation error", error)


def whole_fits(n: int) -> None:
    x = blobs(n, 16)[0]
    rows = []
    for method in (BeeKMeans, FuzzyCMeans, ChainSOM):
        runners = {str(k): lambda k=k, method=method: method(k).fit(x) for k in (20, None)}
        rows.append([method.__name__, *(seconds for seconds, _ in race(runners).values())])
    print(f"Whole fits, {n:,} × 16, in seconds\n")
    print_table(["", "k = 20", "k from 1 to 30"], rows)


def kernel_share() -> None:
    """A term is one feature of one pair. Many wide centres are screened, exactly, by int16."""

    def rate(terms: int, work: Callable[[], Any]) -> float:
        seconds = []
        for _ in range(7):
            start = time.perf_counter()
            work()
            seconds.append(time.perf_counter() - start)
        return terms / min(seconds) / 1e9

    rng = np.random.default_rng(0)
    square = rng.standard_normal((2048, 2048), np.float32)
    with threadpool_limits(1):
        peak = rate(2048**3, lambda: square @ square)
    # A BLAS that does not know the CPU falls back on narrower vectors, so say which it uses.
    kernels = {pool.get("architecture") or "" for pool in threadpool_info()} - {""}
    rows: list[list[Any]] = [[f"sgemm, 2048³ ({', '.join(sorted(kernels))} kernels)", peak, "100%"]]
    for d, k in ((2, 100), (16, 16), (16, 256), (32, 100), (384, 40), (384, 1000)):
        x = rng.standard_normal((2**21 // max(d, 64), d), np.float32)
        ours = rate(x.size * k, lambda x=x, k=k: find_nearest(x, x[:k]))
        rows.append([f"nearest centre, {d} columns, k = {k}", ours, f"{ours / peak:.0%}"])
    print("The distance kernel on one core\n")
    print_table(["", "G terms a second", "Share of the matrix-multiply peak"], rows)


def main() -> None:
    options = parser(__doc__, data=True)
    options.add_argument("--scale", type=float, default=1.0, help="of the generated inputs' rows")
    given = options.parse_args()
    lloyd(int(1_000_000 * given.scale))
    bee(given.data)
    for m in (2.0, 1.3):
        fuzzy(int(200_000 * given.scale), m)
    som(int(100_000 * given.scale))
    whole_fits(int(1_000_000 * given.scale))
    kernel_share()


if __name__ == "__main__":
    main()
