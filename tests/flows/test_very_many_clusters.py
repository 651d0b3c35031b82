"""Every command takes more clusters than are measured one by one."""

from pathlib import Path

import numpy as np
import pandas as pd

from swarmcluster import open_run
from swarmcluster.clustering.centres.estimator import label_by_nearest
from swarmcluster.clustering.core.descriptions import Cost
from swarmcluster.clustering.core.estimator import Clusterer, Model
from swarmcluster.clustering.core.passes import map_blocks, take_rows
from swarmcluster.flows.methods import METHODS
from swarmcluster.flows.results.summary import run_as_text

K = 6000
FAMILY = 60  # clusters
FIT = f"--method first -k {K} --scale none"


def with_levels(block, centres):
    outputs = label_by_nearest(block, centres)
    labels = outputs["labels"]
    fine = 2 * labels + (block.x[:, 0] > centres[labels, 0])
    return outputs | {"cluster_coarse": labels // FAMILY, "cluster_fine": fine}


class Centres(Model):
    centres_: np.ndarray


class FirstRows(Centres, Clusterer):
    model_type = Centres

    def __init__(self, n_clusters=2, *, metric="euclidean", random_state=0):
        self.n_clusters = n_clusters
        self.metric = metric
        self.random_state = random_state

    def _check_params(self):
        pass

    def _fit(self, rows, workspace):
        self.centres_, _ = take_rows(rows, np.arange(self.n_clusters))
        self.n_clusters_ = self.n_clusters

    def label_rows(self, rows, workspace):
        return map_blocks("labelling", rows, workspace, "out", with_levels, self.centres_)

    def level_parents(self):
        labels = np.arange(self.n_clusters_)
        return labels // FAMILY, labels.repeat(2)

    def cost(self, n_rows, width):
        return Cost(task=2**25, driver=2**25, disk=8 * n_rows)


def test_a_run_its_report_an_edit_and_a_refit(monkeypatch, command):
    monkeypatch.setitem(METHODS, "first", f"{__name__}:FirstRows")
    x = np.random.default_rng(0).lognormal(size=(4 * K, 3))
    data = pd.DataFrame(x, columns=["age", "visits", "spend"])
    data.to_parquet("many.parquet")
    data.iloc[np.r_[K - 1 : -1 : -1, K : len(x)]].to_parquet("reordered.parquet")
    command(f"run many.parquet -o run.zarr {FIT}")
    run = open_run("run.zarr")
    np.testing.assert_allclose(run.profiles["age mean"], data.groupby(run.labels)["age"].mean())
    measured = run.profiles.dropna(subset="silhouette").set_index("cluster")
    medians = data.groupby(run.labels)["age"].median()[measured.index]
    assert 120 < len(measured) < K / 2
    assert np.isclose(measured["age median"], medians).mean() > 0.95
    assert len(set(run.titles.values())) == K
    assert len(run.families) == K // FAMILY
    assert len(run_as_text(run).splitlines()) < 70

    command("report run.zarr")
    assert ">nan" not in Path("run.html").read_text(encoding="utf-8")
    command("edit run.zarr -o edited.zarr --merge 1,2")
    assert open_run("edited.zarr").metrics["n_clusters"] == K - 1
    command(f"run reordered.parquet -o next.zarr {FIT} --previous run.zarr")
    later = open_run("next.zarr")
    np.testing.assert_array_equal(later.labels[K:], run.labels[K:])
    for level in ("cluster_coarse", "cluster_fine"):  # one of only far rows gets a new number
        assert (later.outputs[level][K:] == run.outputs[level][K:]).mean() > 0.999
    assert not later.changes["drifted"]
