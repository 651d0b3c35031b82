"""The extra's libraries are imported only when a model is used, and send no usage data."""

import os
import subprocess
import sys

from swarmcluster.flows.embedder.libraries import library


def test_the_rest_of_flows_imports_none_of_them():
    modules = "swarmcluster.flows.run, swarmcluster.flows.embedder.encode"
    code = f"import sys, {modules}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"huggingface_hub", "onnxruntime", "torch", "transformers"} & set(loaded)


def test_without_them_the_command_says_what_to_install(command, monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    with open("texts.csv", "w") as texts:
        texts.write("text\ngoal\nbank\n")
    refused = command("run texts.csv --text text --embed . -o run.zarr", 2)
    assert 'pip install ".[embed]"' in refused.output


def test_usage_data_is_off_unless_the_user_has_decided(monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY", raising=False)
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "0")
    library("json")
    assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
    assert os.environ["HF_HUB_DISABLE_TELEMETRY"] == "0"
