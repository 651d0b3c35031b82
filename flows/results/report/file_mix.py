"""How each input file's rows are divided among the clusters."""

from typing import NamedTuple

import numpy as np

from swarmcluster.flows.results.report.colours import NOISE, NOT_SHOWN, PALETTE
from swarmcluster.flows.results.report.findings import Findings
from swarmcluster.flows.results.wording import clip

# With more than a few files, the unusual ones are shown and the whole list folds away.
_FEW_FILES = 24
_UNUSUAL_FILES = 8
_MOST_FILES = 500
_LONGEST_NAME = 40


class Band(NamedTuple):
    """One coloured part of the files' bars: a cluster, all other clusters, or noise."""

    title: str
    colour: str


class Mix(NamedTuple):
    """One file's bar: its name, its number of rows, and their share in each band."""

    name: str
    rows: int
    shares: list[float]  # for each band


class FileMix(NamedTuple):
    """The report's bars of cluster shares: one over all files, and one for each file."""

    bands: list[Band]
    overall: Mix
    files: list[Mix]  # in input order
    unusual: list[Mix]  # empty if there are few files
    n_files: int


def file_mix(found: Findings) -> FileMix | None:
    """Compute each input file's shares of the clusters, and find the most unusual files.

    The largest clusters get a band each, as far as there are colours. The others share one, and
    noise has the last. Returns None if the run has no counts by file.
    """
    if (counts := found.scores["files"]) is None:
        return None
    shown = found.clusters[: len(PALETTE)]
    own = counts[[cluster.label for cluster in shown]]
    counts = np.vstack([own, counts[:-1].sum(axis=0) - own.sum(axis=0), counts[-1]])
    bands = [Band(cluster.title, cluster.colour) for cluster in shown]
    bands += [Band("Other clusters", NOT_SHOWN), Band("Noise", NOISE)]
    present = np.flatnonzero(counts.sum(axis=1))
    bands = [bands[i] for i in present]
    counts = counts[present]
    rows = counts.sum(axis=0)
    overall = counts.sum(axis=1) / counts.sum()
    shares = counts / rows.clip(1)
    # The share of a file's rows that would have to move, less what its size leads one to expect.
    by_chance = np.sqrt(overall * (1 - overall)).sum() / np.sqrt(rows.clip(1))
    unlike = np.where(rows > 0, abs(shares - overall[:, None]).sum(axis=0) - by_chance, -np.inf)
    ranked = np.argsort(-unlike, kind="stable").tolist()

    def mix(file: int) -> Mix:
        """Make the bar of the file at this position in the input."""
        # Files differ at the ends of their paths.
        name = clip(found.run.table.sources[file][::-1], _LONGEST_NAME)[::-1]
        return Mix(name, int(rows[file]), shares[:, file].tolist())

    return FileMix(
        bands,
        Mix("All files", int(rows.sum()), overall.tolist()),
        [mix(file) for file in sorted(ranked[:_MOST_FILES])],
        [mix(file) for file in ranked[:_UNUSUAL_FILES]] if len(rows) > _FEW_FILES else [],
        len(rows),
    )
