"""A model of the hub is pinned to a commit, and works without the hub once it is cached."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import tiny_model as tiny

from swarmcluster.flows.embedder import loading
from swarmcluster.flows.embedder.encode import encode
from swarmcluster.flows.embedder.libraries import library
from swarmcluster.flows.embedder.model import check_available, embedder_for_refit, read_embedder
from swarmcluster.storage.errors import InputError


def test_a_run_stays_at_its_commit_unless_a_revision_is_named(hub):
    first_commit = hub.publish(tiny.write_model("first"), "v1")
    first = read_embedder("lab/tiny")
    second_commit = hub.publish(tiny.write_model("second", seed=1))
    assert (first["name"], first["revision"]) == ("lab/tiny", first_commit)
    assert read_embedder("lab/tiny@v1") == first
    assert embedder_for_refit(first, "lab/tiny", None) == first
    assert embedder_for_refit(first, "lab/tiny@main", None)["revision"] == second_commit
    shutil.rmtree(hub.cache)  # as on another worker
    expected = encode(["goal"], read_embedder("first"))
    np.testing.assert_array_equal(encode(["goal"], first), expected)


def test_only_what_is_run_is_downloaded_and_no_usage_data_is_sent(hub):
    tiny.write_model("model", graph=True)
    tiny.write_model("model")
    tiny.write_model("model/checkpoint-500")
    for file in ("pytorch_model.bin", "own.py"):
        Path("model", file).touch()
    hub.publish("model")
    read_embedder("lab/tiny")
    paths, agents = map(" ".join, zip(*hub.requests, strict=True))
    assert "model.safetensors" in paths
    assert not any(part in paths for part in (".bin", ".py", ".onnx", "checkpoint", "telemetry"))
    assert "torch" not in agents


@pytest.mark.parametrize("how", ["offline", "silent"])
@pytest.mark.parametrize("given", ["lab/tiny", "lab/tiny@v1"])
def test_without_the_hub_a_cached_model_works_and_another_is_refused(hub, monkeypatch, how, given):
    hub.publish(tiny.write_model("model"), "v1")
    embedder = read_embedder(given)
    expected = encode(["goal"], embedder)
    loading._latest.clear()
    hub.requests.clear()
    hub.is_silent = True
    monkeypatch.setattr("swarmcluster.flows.embedder.hub._PATIENCE", 0.2)
    monkeypatch.setattr(library("huggingface_hub.constants"), "HF_HUB_OFFLINE", how == "offline")

    np.testing.assert_array_equal(encode(["goal"], embedder), expected)
    assert hub.requests == []
    assert read_embedder(given) == embedder
    shutil.rmtree(hub.cache)
    with pytest.raises(InputError, match="no folder, and the model hub did not give it"):
        read_embedder(given)
    with pytest.raises(InputError, match="Cannot get the model lab/tiny at revision"):
        check_available(embedder)
