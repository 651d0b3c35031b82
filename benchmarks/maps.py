"""`layout` beside umap-learn, and what `--map` adds to a large run."""

import argparse
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.neighbors import NearestNeighbors

from benchmarks.common import (
    FASHION,
    Array,
    embeddings,
    fashion_mnist,
    many_groups,
    parser,
    print_table,
    race,
    real_set,
    write_rows,
)
from benchmarks.processes import MB
from benchmarks.scale import cluster
from swarmcluster import layout

CHECKED_ROWS = 3000
HELD_OUT = ("usps", "isolet", "googlenews", "sc_mouse_bladder", "flow_covid")


def nearest(x: Array, metric: str = "euclidean") -> Array:
    """The exact 15 nearest other rows of some rows."""
    some = np.random.default_rng(0).permutation(len(x))[:CHECKED_ROWS]
    return NearestNeighbors(n_neighbors=16, metric=metric).fit(x).kneighbors(x[some])[1][:, 1:]


def umap_learn(x: Array, metric: str) -> Array:
    """At its defaults, and without a seed, so that it uses all cores."""
    from umap import UMAP

    with warnings.catch_warnings(action="ignore"):
        return UMAP(metric=metric).fit_transform(x)


def peers(given: argparse.Namespace) -> None:
    """Seconds with the graph, and the share of true neighbours that are neighbours on the map."""
    sets = {
        "Fashion-MNIST": (fashion_mnist(FASHION), "euclidean"),
        "Embeddings": (embeddings(given.data)[0], "cosine"),
    }
    sets |= {name: real_set(given.data, name)[::2] for name in HELD_OUT}
    for tool in (layout, umap_learn):
        for x, metric in list(sets.values())[:2]:
            tool(x[:12_000], metric)
    lines = []
    for name, (x, metric) in sets.items():
        runners = {tool.__name__: partial(tool, x, metric) for tool in (layout, umap_learn)}
        repeats = max(given.repeats, 3 * (len(x) < 20_000))  # a first call may compile
        seconds, maps = zip(*race(runners, repeats).values(), strict=True)
        true = nearest(x, metric)[:, :, None]
        kept = [f"{(true == nearest(xy)[:, None]).any(axis=2).mean():.1%}" for xy in maps]
        rows = f"{name}, {len(x):,} × {x.shape[1]}"
        lines.append([rows, *seconds, seconds[1] / seconds[0], *kept])
    print_table(["Rows", "Ours, s", "umap-learn, s", "Lead", "Kept, ours", "Kept, theirs"], lines)


def added(given: argparse.Namespace) -> None:
    """The command on two workers of 1 GB, without and with `--map`."""
    lines = []
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder, "groups.npy")
        write_rows(data, given.rows, lambda n, seed: many_groups(n, 32, seed))
        for options in (["--method", "auto"], ["--method", "bee"], ["--method", "bee", "-k", "30"]):
            plain, mapped = (cluster(data, 2, *options, *more) for more in ([], ["--map"]))
            share = f"{mapped.seconds / plain.seconds - 1:.0%}"
            peaks = mapped.driver_peak / MB, mapped.worker_peak / MB
            lines.append([" ".join(options[1:]), plain.seconds, mapped.seconds, share, *peaks])
    print_table(["Method", "Seconds", "With --map", "Added", "Driver, MB", "Worker, MB"], lines)


def main() -> None:
    parts = {part.__name__: part for part in (peers, added)}
    arguments = parser(__doc__, data=True)
    arguments.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    arguments.add_argument("--rows", type=int, default=10_000_000)
    arguments.add_argument("--repeats", type=int, default=1)
    given = arguments.parse_args()
    for name in given.parts:
        parts[name](given)


if __name__ == "__main__":
    main()
