"""Runs that format version 2 made with `--embed` predict the same, and serve as `--previous`.

That version made the archive, which is never made again. It holds three runs of texts.csv, their
models, and the vectors and labels that the version predicted for new.csv. A run stores a folder's
absolute path, so these were given below /proc/self/cwd. Each model has a `truncate_dim`, which the
version ignored, and a tokenizer that tells "Goal" from "goal", as BERT's default does not.
"""

import sys
import tarfile
from pathlib import Path

import numpy as np
import pytest
from declared import departures_of_run

from swarmcluster import open_run
from swarmcluster.flows.embedder.vectors import open_vectors


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
@pytest.mark.parametrize(
    ("name", "model"), [("bert", "models/bert"), ("graph", "models/graph"), ("hub", "lab/tiny")]
)
def test_a_run_of_version_2_keeps_its_model(hub, command, name, model):
    with tarfile.open(Path(__file__).with_name("version_2.tar.xz")) as packed:
        packed.extractall(filter="data")
    hub.publish("models/bert")
    assert departures_of_run(Path(f"{name}.zarr").resolve()) == []

    command(f"predict {name}.zarr new.csv -o new.zarr")
    predicted = open_run("new.zarr")
    expected = np.load(f"{name}.npz")
    np.testing.assert_allclose(open_vectors(predicted.table)[:], expected["vectors"], atol=1e-5)
    np.testing.assert_array_equal(predicted.labels, expected["labels"])

    command(f"run texts.csv --text text --embed {model} -k 3 -o next.zarr --previous {name}.zarr")
    np.testing.assert_array_equal(open_run("next.zarr").labels, open_run(f"{name}.zarr").labels)
