"""Small generated inputs that the ant method should get right, by name: rows and their groups."""

from collections.abc import Callable
from functools import partial

import numpy as np
from sklearn.datasets import load_digits, load_iris, make_moons

from benchmarks.common import Array

Case = tuple[Array, Array]


def stacked(*parts: Array) -> Case:
    return np.concatenate(parts), np.repeat(np.arange(len(parts)), [len(part) for part in parts])


def normal(*shape: int, seed: int = 0) -> Array:
    return np.random.default_rng([seed, *shape]).normal(size=shape)


def in_a_row(sizes: tuple[int, ...], width: int, apart: float, seed: int = 0) -> Case:
    """Unit Gaussians of these sizes along the first column."""
    x, truth = stacked(*(normal(n, width, seed=seed + 100 * i) for i, n in enumerate(sizes)))
    x[:, 0] += apart * truth
    return x, truth


def scattered(count: int, rows: int, width: int, spread: float) -> Case:
    """Unit Gaussians whose centres are drawn with this standard deviation."""
    truth = np.arange(count * rows) % count
    return spread * normal(count, width, seed=1)[truth] + normal(len(truth), width), truth


def uniform(rows: int, *sides: float, seed: int = 0) -> Case:
    return stacked(np.random.default_rng(seed).random((rows, len(sides))) * sides)


def spirals(seed: int) -> Case:
    turn = np.sqrt(np.random.default_rng(seed).uniform(0.05, 1, 1000)) * 3 * np.pi
    arm = turn[:, None] * np.column_stack([np.cos(turn), np.sin(turn)])
    return stacked(*(side * arm + 0.15 * normal(1000, 2, seed=side + 1) for side in (1, -1)))


def rings(seed: int) -> Case:
    turn = np.random.default_rng(seed).random((3, 400)) * 2 * np.pi
    circles = np.stack([np.cos(turn), np.sin(turn)], axis=2)
    return stacked(*(circles[i] * (i + 1) + 0.04 * normal(400, 2, seed=i) for i in range(3)))


def copied(case: Case, times: int, noise: float, rows: int | None = None) -> Case:
    """A case with near-copies of its first `rows`, or of all."""
    x, truth = case
    copies = np.tile(x[:rows], (times, 1))
    copies += noise * normal(*copies.shape)
    return np.r_[x, copies], np.r_[truth, np.tile(truth[:rows], times)]


def with_a_count(case: Case, stray: float = 0, decimals: int = 9) -> Case:
    """A case with a column of four evenly spaced values, of which a share is `stray`."""
    x, truth = case
    rng = np.random.default_rng(0)
    counts = rng.integers(4, size=len(x)) + (rng.random(len(x)) < stray) * rng.random(len(x))
    return np.c_[x, np.round(counts * 5 / 3, decimals)], truth


def topics(count: int, apart: float, rows: int = 4000, width: int = 96) -> Case:
    """Like embeddings on one subject: unit vectors of topics that all fade into a common core."""
    rng = np.random.default_rng(0)
    truth = np.arange(rows) % count
    own = np.einsum("nij,ni->nj", normal(count, 4, width)[truth], np.abs(normal(rows, 4)))
    x = apart * rng.random((rows, 1)) * own + normal(rows, width) + 2 * normal(1, width)
    return x / np.linalg.norm(x, axis=1, keepdims=True), truth


def subjects() -> Case:
    """Eight separate groups, each with faint topics."""
    truth = np.arange(4000) // 500
    return topics(8, 1.2)[0] + 20 * normal(8, 96)[truth], truth


def far_copies(width: int, noise: float) -> Case:
    return stacked(normal(4000, width), noise * normal(40, width) + 16 * np.eye(width)[0])


def uneven(count: int, width: int, seed: int) -> Case:
    """Gaussians of unequal sizes and spreads."""
    rng = np.random.default_rng(seed)
    truth = np.repeat(np.arange(count), rng.integers(30, 200, count))
    centres = rng.uniform(0, 9 * count ** (1 / width), (count, width))
    spreads = rng.uniform(0.4, 1.3, (count, 1))
    return centres[truth] + spreads[truth] * normal(len(truth), width, seed=seed), truth


CASES: dict[str, Callable[[], Case]] = {
    **{
        f"noise, {n} × {d}, draw {seed}": partial(in_a_row, (n,), d, 0, seed)
        for n, d in ((60, 2), (100, 5), (2000, 1), (2000, 2), (3000, 6), (2000, 64))
        for seed in range(3)
    },
    "a square": partial(uniform, 5000, 1, 1),
    "a cube": partial(uniform, 20_000, 1, 1, 1, 1, 1),
    "a bar": partial(uniform, 6000, 12, 1, 1, 1, 1),
    "a skewed cloud": lambda: stacked(np.exp(normal(4000, 8))),
    **{f"spirals, draw {seed}": partial(spirals, seed) for seed in range(3)},
    **{f"rings, draw {seed}": partial(rings, seed) for seed in range(3)},
    "moons": partial(make_moons, 600, noise=0.09, random_state=0),
    "noisy moons": partial(make_moons, 3000, noise=0.13, random_state=0),
    **{
        f"{sizes} in {d} columns, {apart}σ apart": partial(in_a_row, sizes, d, apart)
        for sizes, d, apart in (
            ((5, 5, 5), 2, 20),
            ((12, 12, 12), 2, 12),
            ((500, 500, 500), 1, 7),
            ((300, 300), 2, 4.5),
            ((2000, 200, 2000), 2, 5),
            ((2000, 2000), 3, 4.5),
            ((8000, 20), 2, 12),
            ((8000, 100), 3, 7),
            ((2000, 2000), 4, 4.2),
            ((2000, 2000), 16, 4.1),
            ((2000, 2000), 30, 4.5),
            ((8000, 10), 16, 16),
            ((8000, 150), 16, 6),
        )
    },
    **{f"8 uneven groups, draw {seed}": partial(uneven, 8, 2, seed) for seed in range(9)},
    **{f"4 uneven groups, draw {seed}": partial(uneven, 4, 2, seed) for seed in range(5)},
    "5 tight groups": partial(scattered, 5, 100, 24, 1e4),
    "30 groups in a plane": partial(scattered, 30, 100, 2, 25),
    "200 groups in a plane": partial(scattered, 200, 40, 2, 90),
    "50 far groups of 20": partial(scattered, 50, 20, 4, 3000),
    "300 far groups of 20": partial(scattered, 300, 20, 6, 40),
    "300 near groups of 12": partial(scattered, 300, 12, 24, 3),
    "600 groups of 30": partial(scattered, 600, 30, 16, 2.2),
    "near-copies of all rows": lambda: copied(in_a_row((150, 150), 10, 12), 20, 1e-3),
    "rough copies of all rows": lambda: copied(in_a_row((200, 200), 10, 12), 9, 0.1),
    "near-copies of noise": lambda: copied(in_a_row((400,), 10, 0), 15, 1e-4),
    "near-copies of one row": lambda: copied(in_a_row((1500, 1500), 10, 12), 60, 1e-5, 1),
    "far near-copies": partial(far_copies, 2, 1e-3),
    "far copies": partial(far_copies, 16, 0),
    "a count": lambda: with_a_count(in_a_row((3000, 3000), 2, 10)),
    "a rounded count": lambda: with_a_count(in_a_row((3000, 3000), 2, 10), decimals=3),
    "a count with strays": lambda: with_a_count(in_a_row((3000, 3000), 2, 10), stray=0.005),
    "topics of one subject": partial(topics, 8, 0.8),
    "subjects with topics": subjects,
    "digits": partial(load_digits, return_X_y=True),
    "iris": partial(load_iris, return_X_y=True),
}
