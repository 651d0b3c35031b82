"""What an explorer says of each cluster and family: the report's titles, colours and profiles."""

from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from swarmcluster.flows.record.declared import DOUBTFUL
from swarmcluster.flows.results.report.colours import NOISE, PALETTE
from swarmcluster.flows.results.report.findings import Difference, Findings
from swarmcluster.flows.results.report.outcomes import Outcomes
from swarmcluster.flows.results.wording import clip, percent
from swarmcluster.storage.store.arrays import Array
from swarmcluster.storage.wording import count

_CANDIDATES = 200  # a title stands on one of so many of its dots


def profiles(found: Findings, labels: list[int]) -> list[dict[str, Any]]:
    """The profile of the cluster with each of these labels as JSON, and then that of noise."""
    run = found.run
    scores = found.scores
    outcomes = Outcomes(found)
    scale = found.clustered.scale if found.clustered else None
    compared = set(found.compared.tolist())
    in_report = {cluster.label: cluster for cluster in found.clusters}
    families = {
        n: place for place, one in enumerate(run.families.values()) for n in one["clusters"]
    }
    made: list[dict[str, Any]] = []
    for label in labels:
        number = int(scores["numbers"][label])
        colour = in_report[label].colour if label in in_report else PALETTE[number % len(PALETTE)]
        said = [count(int(scores["sizes"][label]), found.noun)]
        tables = []
        if label in compared:
            cluster = in_report.get(label) or found.cluster(label, colour)
            said[0] += f": {outcomes.shares(cluster)}"
            if cluster.keywords:
                said.append(f"Keywords: {', '.join(cluster.keywords)}")
            tables = [
                _table("Differs most in", "Median" if scale else "Mean", cluster.differences),
                _table("Not clustered on", "Mean", outcomes.described(cluster)),
            ]
            if scale:
                said.append(f"Medians are in {scale.units}. Rows have the input's values")
        if (classes := scores["classes"]) and (share := classes["shares"][label]):
            said.append(
                f"Commonest known class: {clip(classes['names'][label])} ({percent(share)})"
            )
        if run.stability.get(number, 1) < DOUBTFUL:
            said.append("It does not come back reliably when the rows are resampled")
        made.append(
            {
                "number": number,
                "title": found.title(label),
                "colour": colour,
                "family": families.get(number),
                "said": said,
                "tables": [table for table in tables if table[1:]],
            }
        )
    said = [f"{count(found.metrics['noise'], found.noun)} in no cluster"]
    noise = {"number": -1, "title": "Noise", "colour": NOISE, "family": None, "said": said}
    return [*made, noise | {"tables": []}]


def _table(heading: str, figure: str, differences: list[Difference]) -> list[list[str]]:
    """A table that compares a cluster with the others: its headings, and then its lines."""
    lines = [[one.name, one.here + one.basis, one.elsewhere] for one in differences]
    return [[heading, f"{figure} here", "Elsewhere"], *lines]


def title_rows(xy: Array, groups: Array, n_groups: int) -> list[int | None]:
    """For each group of rows, the row on which its title stands; None if it has no row.

    It has the least sum of square roots of distances. That keeps it inside a group's main part,
    where the mean might lie between two parts.
    """
    order = np.argsort(groups, kind="stable")
    bounds = np.searchsorted(groups[order], np.arange(n_groups + 1))
    chosen: list[int | None] = []
    for rows in np.split(order, bounds)[1:-1]:
        some = rows[:: len(rows) // _CANDIDATES + 1]
        costs = np.sqrt(cdist(xy[some], xy[some])).sum(axis=1)
        chosen.append(int(some[costs.argmin()]) if len(some) else None)
    return chosen
