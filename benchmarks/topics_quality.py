"""Topics found in documents, beside scikit-learn's k-means and average linkage on TF-IDF."""

import tempfile
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas
from sklearn.cluster import AgglomerativeClustering, KMeans
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics.pairwise import cosine_distances
from sklearn.preprocessing import normalize

from benchmarks.common import Array, parser, print_table
from benchmarks.documents import generated, reuters
from swarmcluster.clustering.metrics import bcubed, f_measure
from swarmcluster.flows import Job, run_job

Corpus = tuple[list[str], list[list[str]]]


def ours(texts: list[str], k: int | None, seed: int) -> Array:
    """Each document's memberships, from the pipeline that the command runs."""
    with tempfile.TemporaryDirectory() as folder:
        source, output = f"{folder}/documents.jsonl", f"{folder}/run.zarr"
        pandas.DataFrame({"text": texts}).to_json(source, orient="records", lines=True)
        job = Job.of(inputs=[source], output=output, method="overlap", text="text", k=k, seed=seed)
        return run_job(job).outputs["member_of"][:]


def all_methods(texts: list[str], k: int, seed: int) -> dict[str, Array]:
    """Each method's clusters, one column a membership."""
    x = TfidfVectorizer(stop_words="english", min_df=2, sublinear_tf=True).fit_transform(texts)
    reduced = normalize(TruncatedSVD(100, random_state=seed).fit_transform(x))
    kmeans = KMeans(k, n_init=10, random_state=seed)
    average = AgglomerativeClustering(k, metric="precomputed", linkage="average")
    return {
        "swarmcluster": ours(texts, k, seed),
        "k-means": kmeans.fit_predict(x)[:, None],
        "k-means on LSA": kmeans.fit_predict(reduced)[:, None],
        "average linkage": average.fit_predict(cosine_distances(x))[:, None],
    }


def subset(corpus: Corpus, seed: int, *, size: int | None = None, topics: int = 10) -> Corpus:
    """Some of the stories that have only some of the topics."""
    rng, (texts, truth) = np.random.default_rng(seed), corpus
    chosen = set(rng.choice(sorted({t for some in truth for t in some}), topics, replace=False))
    kept = rng.permutation([i for i, some in enumerate(truth) if chosen >= set(some)])[:size]
    return [texts[i] for i in kept], [truth[i] for i in kept]


def main(data: Path, seeds: int) -> None:
    """Print the means over seeds, which also draw the subsets and the generated documents."""
    stories, falling = reuters(data), [1 / rank for rank in range(1, 16)]
    cases: dict[str, tuple[Callable[..., Corpus], int]] = {
        "Reuters": (lambda seed: stories, 10),
        "Reuters, k above its 10 topics": (lambda seed: stories, 20),
        "Reuters, 700 stories": (partial(subset, stories, size=700), 10),
        "Reuters, 5 topics": (partial(subset, stories, topics=5), 5),
        "Generated, even sizes": (partial(generated, 2000, [1] * 8), 8),
        "Generated, sizes 1/rank": (partial(generated, 2000, falling), 15),
        "Generated, sizes 90:5:5": (partial(generated, 2000, [90, 5, 5]), 3),
    }
    quality, overlap = [], []
    for name, (draw, k) in cases.items():
        figures, doubles = defaultdict(list), []
        for seed in range(seeds):
            texts, truth = draw(seed=seed)
            found = all_methods(texts, k, seed)
            for method, clusters in found.items():
                figures[method].append((f_measure(truth, clusters), bcubed(truth, clusters).f))
            several, placed = (
                np.array([len(t) > 1 for t in truth]),
                found["swarmcluster"][:, 1] >= 0,
            )
            doubles.append([len(truth), several.sum(), placed.sum(), (several & placed).sum()])
        means = ["{:.3f} / {:.3f}".format(*np.mean(runs, axis=0)) for runs in figures.values()]
        quality.append([name, k, *means])
        n, n_several, n_placed, right = np.sum(doubles, axis=0)
        shares = n_placed / n, right / max(n_placed, 1), n_several / n, right / max(n_several, 1)
        overlap.append([name, k, *(f"{share:.1%}" for share in shares)])
    print(f"F / overlap-aware BCubed F, mean of {seeds} seeds. k-means has 10 starts.\n")
    print_table(["Documents", "k", *figures], quality)
    columns = ["Placed in two", "Of those, really several", "Base rate", "Of the base, found"]
    print_table(["Documents", "k", *columns], overlap)


if __name__ == "__main__":
    options = parser(__doc__, data=True)
    options.add_argument("--seeds", type=int, default=5)
    main(**vars(options.parse_args()))
