"""Inputs, timing and tables for all benchmarks."""

import argparse
import gzip
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
LARGE_SETS = ("birch1", "birch2", "worms_2")
# The 29 real sets: those that the ant method's defaults were designed on, and those held out.
DESIGN_SETS = (
    "banking77", "bbc", "biomedical", "clinc150", "news20", "searchsnippets", "stackoverflow",
    "tweet", "coil20", "fashion_mnist", "mnist10k", "letter", "pendigits", "shuttle", "cytof_pbmc",
    "flow_flowsom", "flow_gvhd", "mibi_risom", "sc_mixology5", "sc_pbmc68k", "sc_worm_neuron",
)  # fmt: skip
HELD_OUT_SETS = (
    "agnews", "googlenews", "isolet", "usps", "satimage", "cytof_multicenter", "flow_hipc",
    "sc_mouse_bladder",
)  # fmt: skip
# Six more that were used in the design: three hard ones, then three of 100,000 rows or more.
HARD_SETS = ("airline", "sc_starmap", "sports_windows", "flow_covid", "emg_myo", "sports_imu")
EMBEDDING_SETS = (
    "banking77", "stackoverflow", "tweet", "searchsnippets", "news20", "bbc", "agnews", "clinc150",
    "googlenews", "biomedical",
)  # fmt: skip
_BATCH = 500_000
FASHION = Path("/usr/share/datasets/fashion-mnist")  # where Debian's dataset-fashion-mnist puts it


def parser(description: str | None, *, data: bool = False) -> argparse.ArgumentParser:
    """A benchmark's command line, with `--data` if it reads the public sets."""
    made = argparse.ArgumentParser(description=description)
    if data:
        made.add_argument("--data", type=Path, required=True, help="folder of the public sets")
    return made


def blob_centres(d: int) -> Array:
    """20 centres: a 5 × 4 grid, 6 apart, in 2-D; otherwise drawn from N(0, 54/d · I)."""
    if d == 2:
        return 6.0 * np.array([(i, j) for i in range(5) for j in range(4)])
    return np.random.default_rng(d).normal(scale=np.sqrt(54 / d), size=(20, d))


def blobs(n: int, d: int, seed: int = 0) -> tuple[Array, Array]:
    """float32 rows from 20 unit Gaussians, and which one each came from."""
    rng = np.random.default_rng([seed, n, d])
    labels = rng.integers(20, size=n)
    return rng.standard_normal((n, d), np.float32) + blob_centres(d).astype("f4")[labels], labels


def real_set(data: Path, name: str) -> tuple[Array, Array, str]:
    """float32 rows, their labels with −1 for none, and the metric."""
    with np.load(data / "real" / f"{name}.npz") as stored:
        return stored["X"].astype(np.float32), stored["y"].astype(np.int64), str(stored["metric"])


def embeddings(data: Path) -> tuple[Array, Array]:
    """The distinct rows of ten sets of embeddings, shuffled: float32 unit rows, and labels.

    Classes are numbered through all sets. −1 marks an unlabelled row.
    """
    rows, labels, classes = [], [], 0
    for name in EMBEDDING_SETS:
        x, y, _ = real_set(data, name)
        rows.append(x)
        labels.append(np.where(y < 0, -1, y + classes))
        classes += int(y.max()) + 1
    x = np.concatenate(rows)
    order = np.random.default_rng(0).permutation(np.unique(x, axis=0, return_index=True)[1])
    return (x / np.linalg.norm(x, axis=1, keepdims=True))[order], np.concatenate(labels)[order]


def fashion_mnist(folder: Path) -> Array:
    """All 70,000 images as rows of 784 pixels."""
    files = [folder / f"{part}-images-idx3-ubyte.gz" for part in ("train", "t10k")]
    parts = [np.frombuffer(gzip.decompress(f.read_bytes()), np.uint8, offset=16) for f in files]
    return np.concatenate(parts).reshape(-1, 784).astype(np.float32)


def many_groups(n: int, width: int, seed: int = 0) -> tuple[Array, Array]:
    """float32 rows from 3,000 unit Gaussians in 30 families, and which one each came from.

    Groups of one family lie 2√width apart. The share of group i falls as 1 / (i + 10).
    """
    layout = np.random.default_rng(width)
    families = layout.normal(scale=3, size=(30, width))
    middles = layout.normal(layout.choice(families, 3000), 1.4).astype(np.float32)
    odds = 1 / np.arange(10, 3010)
    rng = np.random.default_rng([seed, n])
    groups = rng.choice(3000, n, p=odds / odds.sum())
    return rng.standard_normal((n, width), np.float32) + middles[groups], groups


def write_rows(path: Path, n_rows: int, make: Callable[[int, int], tuple[Array, Array]]) -> Array:
    """Save `make(rows, seed)` batch by batch as one .npy file. Returns the rows' groups."""
    truth = np.empty(n_rows, np.int16)
    with path.open("wb") as file:
        for start in range(0, n_rows, _BATCH):
            x, truth[start : start + _BATCH] = make(min(_BATCH, n_rows - start), start)
            if not start:
                header = {"descr": "<f4", "fortran_order": False, "shape": (n_rows, x.shape[1])}
                np.lib.format.write_array_header_1_0(file, header)
            x.tofile(file)
    return truth


def patches() -> Array:
    """The distinct 4 × 4 RGB patches among 300,000 from scikit-learn's two photographs."""
    from sklearn.datasets import load_sample_images
    from sklearn.feature_extraction.image import extract_patches_2d

    drawn = [
        extract_patches_2d(image, (4, 4), max_patches=150_000, random_state=0).reshape(-1, 48)
        for image in load_sample_images().images
    ]
    distinct = np.unique(np.concatenate(drawn), axis=0)
    return np.random.default_rng(0).permutation(distinct).astype(np.float32)


def battery_set(data: Path, name: str) -> tuple[Array, Array]:
    """One labelled set, as `group/name` or `name`. Label 0 marks noise."""
    path = next(data.glob(f"battery/**/{name}.data.gz"))
    labels = path.with_name(path.name.replace(".data.", ".labels0."))
    return np.loadtxt(path), np.loadtxt(labels, dtype=int)


def battery(data: Path) -> Iterator[tuple[str, Array, Array]]:
    """The 41 labelled sets of under 100,000 rows, as `group/name`, rows and labels."""
    for path in sorted(data.glob("battery/*/*.data.gz")):
        name = path.name.removesuffix(".data.gz")
        if name not in LARGE_SETS:
            yield f"{path.parent.name}/{name}", *battery_set(data, f"{path.parent.name}/{name}")


def ari(truth: Array, labels: Array) -> float:
    """The adjusted Rand index on a labelled set, leaving out the rows that it marks as noise."""
    from sklearn.metrics import adjusted_rand_score

    return float(adjusted_rand_score(truth[truth > 0], labels[truth > 0]))


def race(runners: dict[str, Callable[[], Any]], repeats: int = 3) -> dict[str, tuple[float, Any]]:
    """Each runner's median seconds over alternating runs, and its last result.

    Compile first, by calling each on a small input.
    """
    times: dict[str, list[float]] = {name: [] for name in runners}
    results = {}
    for _ in range(repeats):
        for name, runner in runners.items():
            start = time.perf_counter()
            results[name] = runner()
            times[name].append(time.perf_counter() - start)
    return {name: (statistics.median(times[name]), results[name]) for name in runners}


def print_table(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    """Print Markdown, with floats to three or more significant digits."""

    def cell(value: Any) -> str:
        if not isinstance(value, float | np.floating):
            return str(value)
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:#.3g}".rstrip(".")

    for line in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(map(cell, line)) + " |", flush=True)
    print()
