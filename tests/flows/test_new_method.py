"""A method is an estimator and one line in the table."""

from pathlib import Path

import numpy as np
import pandas as pd
from samples import same_partition

from swarmcluster.clustering.centres.cells import farthest_first
from swarmcluster.clustering.centres.estimator import label_by_nearest
from swarmcluster.clustering.core.descriptions import Chart, Cost
from swarmcluster.clustering.core.estimator import Clusterer, Model, check_number
from swarmcluster.clustering.core.passes import map_blocks, sample_rows
from swarmcluster.flows.methods import METHODS


class Centres(Model):
    centres_: np.ndarray


class FarthestFirst(Centres, Clusterer):
    model_type = Centres

    def __init__(self, n_clusters=2, *, metric="euclidean", random_state=0):
        self.n_clusters = n_clusters
        self.metric = metric
        self.random_state = random_state

    def _check_params(self):
        check_number("n_clusters", self.n_clusters, 1, whole=True)

    def _fit(self, rows, workspace):
        x, _ = sample_rows(rows, 1000, self.seed_)
        self.centres_ = farthest_first(x, np.full(len(x), np.inf), self.n_clusters, 0)
        self.n_clusters_ = len(self.centres_)

    def label_rows(self, rows, workspace):
        return map_blocks("labelling", rows, workspace, "out", label_by_nearest, self.centres_)

    def cost(self, n_rows, width):
        return Cost(task=2**25, driver=2**25, disk=8 * n_rows)

    def charts(self):
        series = {"x0": self.centres_[:, 0].tolist()}
        return [Chart("bars", "Where centres lie", "", "centre", "x0", [0, 1, 2, 3], series)]


def test_a_sixth_method_gets_every_command(monkeypatch, command, truth):
    monkeypatch.setitem(METHODS, "farthest", f"{__name__}:FarthestFirst")
    command("run data.csv -o run.zarr --method farthest -k 4")
    command("predict run.zarr data.csv -o new.zarr")
    command("export new.zarr out.csv")
    command("report run.zarr")
    assert same_partition(pd.read_csv("out.csv")["cluster"], truth)
    assert "Where centres lie" in Path("run.html").read_text(encoding="utf-8")
