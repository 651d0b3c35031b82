"""`Run.duplicates` against exact search, SemHash and SemDeDup's recipe, and on planted copies.

Recall is the share that a method drops of the rows that an exact search drops, if rows are taken in
their order.
"""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import swarmcluster
from benchmarks.common import Array, blobs, embeddings, parser, print_table, race, write_rows
from benchmarks.processes import MB, command
from swarmcluster.flows.run import Run

DISTANCES = (0.02, 0.1)
# SemDeDup's numbers of clusters, the quickest first. They are tried until one reaches the recall.
CLUSTERS = (128, 64, 32, 256, 16, 512, 8, 1024, 4, 2, 1)
RECALL = 0.99
WIDTH, NOISE, WITHIN = 64, 0.03, 0.6  # two copies lie 0.34 apart, and unrelated rows 7 or more
TILE = 2048


def earlier_pairs(x: Array, within: float) -> tuple[Array, Array]:
    """All pairs of unit rows within a cosine distance, the later row first, and their distances."""
    pairs, distances = [], []
    for start in range(0, len(x), TILE):
        for first in range(0, start + 1, TILE):
            cosines = x[start : start + TILE] @ x[first : first + TILE].T
            i, j = np.divmod(np.flatnonzero(cosines >= 1 - within), cosines.shape[1])
            is_earlier = first + j < start + i
            pairs.append(np.column_stack([start + i, first + j])[is_earlier])
            distances.append(1 - cosines[i, j][is_earlier])
    return np.concatenate(pairs), np.concatenate(distances)


def dropped_by(pairs: Array, n: int) -> Array:
    """A mask of the rows that have an earlier kept row among these pairs."""
    dropped = np.zeros(n, bool)
    for later, earlier in pairs[np.argsort(pairs[:, 0], kind="stable")].tolist():
        dropped[later] |= not dropped[earlier]
    return dropped


def semdedup(x: Array, within: float, k: int) -> Array:
    """The rows with a near earlier one in their cluster, after faiss's spherical k-means."""
    import faiss

    kmeans = faiss.Kmeans(x.shape[1], k, niter=20, spherical=True, seed=0)
    kmeans.train(x)
    labels = kmeans.index.search(x, 1)[1][:, 0]
    members = (np.flatnonzero(labels == c) for c in range(k))
    pairs = [at[earlier_pairs(x[at], within)[0]] for at in members if len(at)]
    return np.concatenate(pairs)[:, 0]


def semhash(x: Array, within: float) -> Array:
    """The rows that SemHash filters, with its default index."""
    from semhash import SemHash

    fitted = SemHash.from_embeddings(x, [str(i) for i in range(len(x))], model=None)
    return np.array([int(one.record) for one in fitted.self_deduplicate(1 - within).filtered])


def ours(run: Run, within: float) -> Array:
    """The rows that `duplicates` drops."""
    return run.duplicates(within).query("not keep")["row"].to_numpy()


def on_embeddings(data: Path, folder: Path) -> None:
    x = embeddings(data)[0]
    run = swarmcluster.cluster(x, output=folder / "e.zarr", method="bee", k=20, metric="cosine")
    pairs, distances = earlier_pairs(x, max(DISTANCES))
    lines = []
    for within in DISTANCES:
        exact = np.flatnonzero(dropped_by(pairs[distances <= within], len(x)))
        found = run.duplicates(within)
        keepers = found[found["keep"]].set_index("group")["row"][found["group"]]
        cosines = np.einsum("ij,ij->i", x[found["row"]], x[keepers], dtype=float)
        n_false = int((1 - cosines > within + 1e-6).sum())
        timed = race({"duplicates": partial(ours, run, within)})
        for k in CLUSTERS:
            name = f"SemDeDup, {k} clusters"
            timed |= race({name: partial(semdedup, x, within, k)}, repeats=1)
            if np.isin(exact, timed[name][1]).mean() >= RECALL:
                break
        timed |= race({"SemHash": partial(semhash, x, within)}, repeats=1)
        for name, (seconds, rows) in timed.items():
            false = n_false if name == "duplicates" else ""
            ratio = seconds / timed["duplicates"][0]
            share = f"{np.isin(exact, rows).mean():.4f}"
            lines.append([within, len(exact), name, share, false, seconds, ratio])
    print_table(["Within", "Exact", "Method", "Recall", "False", "Seconds", "× ours"], lines)


def planted(n: int, seed: int) -> tuple[Array, Array]:
    """Blobs, and marks: 1 for a tenth that nearly copy other rows, 2 for a tenth that copy one."""
    x, rng = blobs(n, WIDTH, seed)[0], np.random.default_rng(seed)
    order, tenth = rng.permutation(n), n // 10
    x[order[:tenth]] = x[order[-tenth:]]
    x[order[tenth : 2 * tenth]] = blobs(1, WIDTH)[0]
    x[order[: 2 * tenth]] += NOISE * rng.standard_normal((2 * tenth, WIDTH), np.float32)
    kinds = np.zeros(n, np.int16)
    kinds[order[:tenth]], kinds[order[tenth : 2 * tenth]] = 1, 2
    return x, kinds


def at_scale(n_rows: int, folder: Path) -> None:
    lines = []
    for n in (n_rows // 10, n_rows):
        kinds = write_rows(rows := folder / f"{n}.npy", n, planted)
        run, result = folder / f"{n}.zarr", folder / f"{n}.parquet"
        command("run", rows, "-o", run, "--method", "bee", "-k", 20)
        workers = "--scheduler", "processes", "--workers", 2, "--memory-limit", "1GB"
        done = command("duplicates", run, "--within", WITHIN, "-o", result, *workers)
        found = pd.read_parquet(result)
        of_kind = kinds[found["row"]]
        recall = f"{(of_kind == 1).sum() / (kinds == 1).sum():.4f}"
        n_kept = (kinds == 2).sum() - (~found["keep"][of_kind == 2]).sum()
        peaks = done.driver_peak / MB, done.worker_peak / MB
        lines.append([f"{n:,}", done.seconds, recall, n_kept, *peaks])
    heading = ["Rows", "Seconds", "Recall", "Kept of the crowd", "Driver MB", "Worker MB"]
    print_table(heading, lines)


if __name__ == "__main__":
    options = parser(__doc__, data=True)
    options.add_argument("--parts", nargs="+", default=["embeddings", "scale"])
    options.add_argument("--rows", type=int, default=10_000_000)
    given = options.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if "embeddings" in given.parts:
            on_embeddings(given.data, Path(scratch))
        if "scale" in given.parts:
            at_scale(given.rows, Path(scratch))
