"""Documents for the benchmarks of text: labelled sets, and generated collections."""

import gzip
import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks.common import Array

_COMMON_WORDS, _TOPIC_WORDS = 20_000, 500


def reuters(data: Path) -> tuple[list[str], list[list[str]]]:
    """The stories and each one's topics."""
    stories = [json.loads(line) for line in (data / "reuters.jsonl").read_bytes().splitlines()]
    return [story["text"] for story in stories], [story["topics"] for story in stories]


def labelled(data: Path, name: str) -> tuple[list[str], list[list[str]]]:
    """The documents of one of the sets in `texts`, and each one's only topic."""
    lines = gzip.decompress((data / "texts" / f"{name}.jsonl.gz").read_bytes()).splitlines()
    documents = [json.loads(line) for line in lines]
    return [one["text"] for one in documents], [[str(one["label"])] for one in documents]


def generated(
    n: int, shares: Sequence[float], *, topical: float = 0.4, mixed: float = 0.1, seed: int = 0
) -> tuple[list[str], list[list[str]]]:
    """Documents of 20 words, and their topics, of which the share `mixed` have two.

    The share `topical` of the words come from a topic's own 500, and the rest from 20,000 that all
    topics use. Both follow Zipf's law.
    """
    rng, p, shape = np.random.default_rng(seed), np.divide(shares, sum(shares)), (n, 20)

    def zipf(size: int) -> Array:
        weights = 1 / np.arange(1, size + 1)
        return rng.choice(size, shape, p=weights / weights.sum())

    first = rng.choice(len(p), n, p=p)
    second = np.where(rng.random(n) < mixed, rng.choice(len(p), n, p=p), first)
    topic = np.where(np.arange(shape[1]) % 2, first[:, None], second[:, None])
    own = _COMMON_WORDS + _TOPIC_WORDS * topic + zipf(_TOPIC_WORDS)
    letters = str.maketrans("0123456789", "bakotimenu")
    count = _COMMON_WORDS + _TOPIC_WORDS * len(p)
    words = np.array([f"z{i}".translate(letters) for i in range(count)], object)
    drawn = words[np.where(rng.random(shape) < topical, own, zipf(_COMMON_WORDS))]
    topics = [sorted({f"t{a}", f"t{b}"}) for a, b in zip(first, second, strict=True)]
    return [" ".join(row) for row in drawn.tolist()], topics
