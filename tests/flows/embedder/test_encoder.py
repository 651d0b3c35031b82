"""A model's own settings decide its vectors, and one that cannot be run is refused."""

import math
import os
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import tiny_encoder as tiny
from scipy.special import erf, softmax

from swarmcluster.flows.embedder.encode import encode
from swarmcluster.flows.embedder.libraries import library
from swarmcluster.flows.embedder.settings import read_embedder
from swarmcluster.storage.errors import InputError


def plain_bert(tokens):
    """One document, one head at a time, in float64."""
    w = {name: values.astype(float) for name, values in tiny.bert_weights().items()}

    def dense(name, x):
        return x @ w[f"{name}.weight"].T + w[f"{name}.bias"]

    def norm(name, x):
        z = (x - x.mean(1)[:, None]) / x.std(1)[:, None]
        return z * w[f"{name}.LayerNorm.weight"] + w[f"{name}.LayerNorm.bias"]

    rows = {"word": tokens, "position": range(len(tokens)), "token_type": [0]}
    x = norm("embeddings", sum(w[f"embeddings.{k}_embeddings.weight"][v] for k, v in rows.items()))
    for at in (f"encoder.layer.{n}" for n in range(tiny.LAYERS)):
        parts = (dense(f"{at}.attention.self.{one}", x) for one in ("query", "key", "value"))
        heads = zip(*(np.hsplit(part, tiny.HEADS) for part in parts), strict=True)
        mixed = np.hstack([softmax(q @ k.T / math.sqrt(q.shape[1]), 1) @ v for q, k, v in heads])
        x = norm(f"{at}.attention.output", x + dense(f"{at}.attention.output.dense", mixed))
        h = dense(f"{at}.intermediate.dense", x)
        x = norm(f"{at}.output", x + dense(f"{at}.output.dense", h * (1 + erf(h / 2**0.5)) / 2))
    return x


def test_bert_in_batches_is_the_plain_formula(tmp_path):
    texts = tiny.short_texts(500)[0]
    x = encode(texts, read_embedder(tiny.write_model(tmp_path)))
    means = np.array([plain_bert(tiny.token_numbers(text)).mean(0) for text in texts[::10]])
    np.testing.assert_allclose(x[::10], means / np.linalg.norm(means, axis=1)[:, None], atol=1e-5)


@pytest.mark.parametrize(
    ("flag", "pool"),
    [
        ("mean_tokens", lambda x: x.mean(0)),
        ("mean_sqrt_len_tokens", lambda x: x.sum(0) / len(x) ** 0.5),
        ("cls_token", lambda x: x[0]),
        ("max_tokens", lambda x: x.max(0)),
        ("lasttoken", lambda x: x[-1]),
    ],
)
def test_pooling_case_and_length_are_the_models_own(tmp_path, flag, pool):
    encoder = read_embedder(tiny.write_model(tmp_path, graph=True, pooling=flag, last=None))
    texts = ["goal BANK", "soup " * 10 + "loan " * 10**6, "", " \n"]
    table = tiny.bert_weights()["embeddings.word_embeddings.weight"]
    expected = [pool(table[tiny.token_numbers(text.lower())]) for text in texts[:2]]
    np.testing.assert_allclose(encode(texts, encoder), [*expected, *np.zeros((2, 16))], atol=1e-5)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"model_type": "mpnet"}, "'mpnet'.*no ONNX file"),
        ({"hidden_act": "relu"}, "no plain BERT"),
        ({"last": "Dense"}, "a Dense module"),
        ({"pooling": "weightedmean_tokens"}, "by weightedmean_tokens"),
    ],
)
def test_a_model_that_would_be_run_wrongly_is_refused(tmp_path, options, cause):
    with pytest.raises(InputError, match=f"{cause}.*Give a sentence encoder"):
        read_embedder(tiny.write_model(tmp_path, **options))


def test_pickled_or_damaged_weights_are_refused(tmp_path):
    weights = Path(tiny.write_model(tmp_path), "model.safetensors")
    weights.write_bytes(weights.read_bytes()[:999])
    with pytest.raises(InputError, match="Cannot run the model"):
        encode(["goal"], read_embedder(str(tmp_path)))
    weights.rename(tmp_path / "pytorch_model.bin")
    with pytest.raises(InputError, match="neither ONNX nor safetensors"):
        read_embedder(str(tmp_path))


def test_a_model_of_the_hub_is_read_at_one_commit_and_offline_once_cached(tmp_path, monkeypatch):
    hub, commit = library("huggingface_hub"), "c0ffee" * 6 + "0000"
    cached = tmp_path / "models--lab--tiny"
    folder = tiny.write_model(cached / "snapshots" / commit, seed=5)
    monkeypatch.setattr(library("huggingface_hub.constants"), "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(library("huggingface_hub.constants"), "HF_HUB_OFFLINE", True)
    with pytest.raises(InputError, match="no folder, and the model hub did not give it"):
        read_embedder("lab/tiny")

    (cached / "refs").mkdir()
    (cached / "refs" / "main").write_text(commit)
    offline = read_embedder("lab/tiny")
    assert (offline["name"], offline["revision"]) == ("lab/tiny", commit)
    (cached / "refs" / "main").write_text("1" * 40)  # the model has moved on
    np.testing.assert_array_equal(
        encode(["goal"], offline), encode(["goal"], read_embedder(folder))
    )

    listing = [SimpleNamespace(rfilename=file) for file in offline["files"]]
    revisions = {"v1": SimpleNamespace(sha=commit, siblings=listing)}
    monkeypatch.setattr(hub, "model_info", lambda name, revision: revisions[revision])
    assert read_embedder("lab/tiny@v1") == offline


def test_usage_data_is_off_unless_the_user_has_decided(monkeypatch):
    library("huggingface_hub")
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "0")
    library("huggingface_hub")
    assert (os.environ["ORT_DISABLE_TELEMETRY"], os.environ["HF_HUB_DISABLE_TELEMETRY"]) == (
        "1",
        "0",
    )
