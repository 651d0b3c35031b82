"""The overlap paper's experiment on Reuters: the linkages' quality and time."""

import time
from pathlib import Path

import numpy as np

from benchmarks.common import parser, print_table
from benchmarks.documents import reuters
from swarmcluster import OverlapClustering
from swarmcluster.clustering.core.rows import Rows
from swarmcluster.clustering.metrics import bcubed, f_measure
from swarmcluster.clustering.overlap.hierarchy import LINKAGES, agglomerate
from swarmcluster.clustering.overlap.hierarchy_kernels import Rule
from swarmcluster.clustering.overlap.leaves import between_rows
from swarmcluster.clustering.text.tfidf import fit_vocabulary, tfidf

K = 10
FORMS = [
    ("average", 0.0, False),
    *((linkage, overlap, False) for overlap in (0.1, 0.2) for linkage in LINKAGES),
    ("osam", 0.2, True),
]


def main(data: Path, stories: int = 1000, subsets: int = 5) -> None:
    """Print each linkage's means over random subsets. The time is the agglomeration's alone."""
    texts, topics = reuters(data)
    figures, constants = np.zeros((len(FORMS), 4)), []
    for seed in range(subsets):
        chosen = np.random.default_rng(seed).choice(len(texts), stories, replace=False)
        some, truth = np.array(texts, object)[chosen], [topics[i] for i in chosen]
        x = tfidf(some, fit_vocabulary(Rows.without_features([stories], text=[some])))
        d = between_rows(x, cosine=True)
        for place, (linkage, overlap, refit) in enumerate(FORMS):
            settings = {"linkage": linkage, "overlap": overlap, "refit_osam": refit}
            model = OverlapClustering(K, variant="paper", n_components=2, **settings).fit(x)
            rule = Rule(LINKAGES[linkage], overlap, 1.0, False, *model.hierarchy_["osam"])
            start = time.perf_counter()
            agglomerate(d, np.ones(stories), rule, model.max_memberships)
            seconds, cover = time.perf_counter() - start, model.member_of_
            shared = (cover[:, 1] >= 0).mean()
            figures[place] += f_measure(truth, cover), bcubed(truth, cover).f, shared, 1e3 * seconds
            constants += [model.hierarchy_["osam"]] * refit
    print(f"Overlap: TF-IDF of {stories:,} Reuters stories, k = {K}, mean of {subsets} subsets.\n")
    print_table(
        ["Linkage", "δ", "F", "BCubed F", "Share in two", "ms"],
        [
            [linkage + ", refitted" * refit, str(overlap), *means]
            for (linkage, overlap, refit), means in zip(FORMS, figures / subsets, strict=True)
        ],
    )
    slope, intercept = np.mean(constants, axis=0)
    print(f"Refitted OSAM: {slope:.4f} |U| + {intercept:.2f}; the paper: 0.1713 |U| + 7.1809.\n")


if __name__ == "__main__":
    options = parser(__doc__, data=True)
    options.add_argument("--stories", type=int, default=1000)
    options.add_argument("--subsets", type=int, default=5)
    main(**vars(options.parse_args()))
