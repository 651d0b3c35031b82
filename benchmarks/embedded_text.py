"""banking77 from raw text with `--embed` and no k, beside UMAP + HDBSCAN on the same vectors."""

import tempfile

import numpy as np
import pandas
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import NearestNeighbors

from benchmarks.common import parser, print_table, real_set
from benchmarks.peers import umap_hdbscan
from swarmcluster.flows import Job, run_job
from swarmcluster.flows.embedder.vectors import open_vectors

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
_PEER_RUNS = 3  # UMAP is not seeded


def main() -> None:
    """Cluster the texts both ways, and print how well each finds the true classes."""
    line = parser(__doc__, data=True)
    line.add_argument("--output", help="keep the run here, so that a repeat embeds nothing")
    given = line.parse_args()
    file = given.data / "texts" / "banking77.jsonl.gz"
    truth = pandas.read_json(file, lines=True)["label"]
    with tempfile.TemporaryDirectory() as folder:
        output = given.output or f"{folder}/run.zarr"
        run = run_job(Job.of(inputs=file, output=output, text="text", embed=MODEL))
        x, found = open_vectors(run.table)[:], {f"swarmcluster ({run.method})": run.labels}
    # The reference has the same texts in another order, rounded to 8 bits.
    reference = NearestNeighbors(n_neighbors=1, metric="cosine").fit(
        real_set(given.data, "banking77")[0]
    )
    cosines = 1 - reference.kneighbors(x)[0]
    print(
        f"Cosine with the reference: median {np.median(cosines):.5f}, least {cosines.min():.5f}\n"
    )
    found |= {f"UMAP + HDBSCAN, run {n + 1}": umap_hdbscan(x) for n in range(_PEER_RUNS)}
    rows = [[name, len(set(its)), adjusted_rand_score(truth, its)] for name, its in found.items()]
    print_table(["banking77 (77)", "Clusters", "ARI"], rows)


if __name__ == "__main__":
    main()
