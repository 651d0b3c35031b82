"""Topics found without k, in whole collections and in parts of them with fewer topics."""

from pathlib import Path

import numpy as np
from sklearn.metrics import adjusted_rand_score

from benchmarks.common import parser, print_table
from benchmarks.documents import labelled, reuters
from benchmarks.topics_quality import Corpus, ours, subset
from swarmcluster.clustering.metrics import f_measure

_PART_SIZE, _PART_TOPICS, _FIRST_PART_SEED = 3000, (3, 5, 20), 100


def measure(corpus: Corpus, seed: int) -> list[str]:
    """The k found; ARI, or F if stories have several topics; and the right second topics of all."""
    texts, truth = corpus
    clusters = ours(texts, None, seed)
    several, placed = np.array([len(some) > 1 for some in truth]), (clusters >= 0).sum(axis=1) > 1
    if several.any():
        score = f"F {f_measure(truth, clusters):.2f}"
    else:
        score = f"{adjusted_rand_score([some[0] for some in truth], clusters[:, 0]):.2f}"
    return [str(clusters.max() + 1), score, f"{(several & placed).sum()}/{placed.sum()}"]


def main(data: Path, seeds: int, part_seeds: int) -> None:
    """Print the figures of each seed. A part's seed also draws its topics and documents."""
    corpora = {"reuters": reuters(data)}
    corpora |= {name: labelled(data, name) for name in ("gnad_de", "thucnews_zh", "banking77")}
    lines = []
    for name, corpus in corpora.items():
        n_topics = len({topic for some in corpus[1] for topic in some})
        runs = {n_topics: [measure(corpus, seed) for seed in range(seeds)]}
        for k in (k for k in _PART_TOPICS if k < n_topics):
            drawn = range(_FIRST_PART_SEED, _FIRST_PART_SEED + part_seeds)
            runs[k] = [measure(subset(corpus, s, size=_PART_SIZE, topics=k), s) for s in drawn]
        lines += [[name, k, *map(", ".join, zip(*some, strict=True))] for k, some in runs.items()]
    print_table(["Documents", "Topics", "k found", "ARI or F", "Second topics, right/all"], lines)


if __name__ == "__main__":
    options = parser(__doc__, data=True)
    options.add_argument("--seeds", type=int, default=5)
    options.add_argument("--part-seeds", type=int, default=3)
    main(**vars(options.parse_args()))
