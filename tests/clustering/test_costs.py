"""Each method's estimate of memory covers what a fit takes."""

import tracemalloc

import numpy as np
import pytest
from samples import blobs

from swarmcluster import AntClustering, BeeKMeans, ChainSOM, FuzzyCMeans, OverlapClustering
from swarmcluster.clustering.centres.estimator import COMPILER_BYTES, CentreClusterer
from swarmcluster.clustering.core.inputs import as_rows
from swarmcluster.clustering.core.tasks import in_this_thread
from swarmcluster.clustering.core.workspace import MemoryWorkspace
from swarmcluster.storage.store.workspace import StoreWorkspace

BLOCKS = 2  # allowed beside the estimate, for the rows that a task reads


def fit_and_label(model, rows, workspace):
    model.fit_rows(rows, workspace, np.zeros(rows.width))
    model.label_fitted_rows(rows, workspace)


@pytest.mark.parametrize(
    ("model", "n_rows", "width"),
    [
        pytest.param(AntClustering(), 60_000, 2, id="ant by density"),
        pytest.param(AntClustering(), 20_000, 8, id="ant by flow"),
        pytest.param(AntClustering(max_nodes=10_000), 100_000, 8, id="ant on micro-clusters"),
        pytest.param(BeeKMeans(100), 50_000, 4, id="bee on a coreset"),
        pytest.param(BeeKMeans(600), 60_000, 4, id="bee by region"),
        pytest.param(FuzzyCMeans(20), 8000, 32, id="fuzzy"),
        pytest.param(ChainSOM(100), 20_000, 8, id="som"),
        pytest.param(OverlapClustering(200, metric="euclidean"), 20_000, 8, id="overlap"),
    ],
)
def test_the_cost_covers_the_peak_of_a_fit(tmp_path, model, n_rows, width):
    rows = as_rows(blobs(n_rows, width, 10)[0].astype(np.float32))
    in_this_thread(fit_and_label, model, rows, MemoryWorkspace())  # compiles the kernels

    tracemalloc.start()
    try:
        in_this_thread(fit_and_label, model, rows, StoreWorkspace(str(tmp_path)))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()

    cost = model.cost(n_rows, width)
    estimate = cost.task + cost.driver
    if isinstance(model, CentreClusterer):  # the compiler's share would hide any error
        estimate -= 2 * COMPILER_BYTES
    blocks = BLOCKS * 4 * width * rows.sizes[0]
    assert peak > blocks, "this shape would pass with a cost of zero"
    assert peak <= estimate + blocks
