"""A model's own settings decide its vectors, and one that cannot be run safely is refused."""

import json
import math
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import tiny_model as tiny
from scipy.special import erf, softmax

from swarmcluster.flows.embedder import loading
from swarmcluster.flows.embedder.encode import encode
from swarmcluster.flows.embedder.libraries import library
from swarmcluster.flows.embedder.model import embedder_for_refit, is_same, notices, read_embedder
from swarmcluster.storage.errors import InputError

pytestmark = pytest.mark.usefixtures("hub")

TEXTS = tiny.short_texts(100)[0]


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
    embedder = read_embedder(tiny.write_model(tmp_path, graph=True, pooling=flag, last=None))
    texts = ["goal BANK", "soup " * 10 + "loan " * 10**6, "", " \n"]
    table = tiny.bert_weights()["embeddings.word_embeddings.weight"]
    expected = [pool(table[tiny.token_numbers(text.lower())]) for text in texts[:2]]
    np.testing.assert_allclose(encode(texts, embedder), [*expected, *np.zeros((2, 16))], atol=1e-5)


def save(kind, folder):
    """Have sentence-transformers save a tiny model of some kind, and return that model."""
    library("torch").manual_seed(0)
    transformers = library("transformers")
    modules = library("sentence_transformers.sentence_transformer.modules")
    tiny.write_model("bert")
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_file="bert/tokenizer.json", pad_token="[UNK]", model_max_length=tiny.MOST_TOKENS
    )
    tokenizer.save_pretrained("bert")
    if kind == "mpnet":
        sizes = {"hidden_size": tiny.WIDTH, "intermediate_size": 32, "num_attention_heads": 2}
        config = transformers.MPNetConfig(vocab_size=len(tiny.VOCABULARY), **sizes)
        transformers.MPNetModel(config).save_pretrained("bert")
    parts = [modules.Transformer("bert"), modules.Pooling(tiny.WIDTH)]
    if kind == "static":
        parts = [modules.StaticEmbedding(tokenizer, embedding_dim=10)]
    if kind == "dense":
        parts.append(modules.Dense(tiny.WIDTH, 5))
    model = library("sentence_transformers").SentenceTransformer(modules=parts, device="cpu")
    if kind == "bfloat16":
        model.bfloat16()
    if kind == "truncated":
        model.truncate_dim = 7
    model.save(folder, create_model_card=False)
    return model.float()


@pytest.mark.parametrize(
    ("kind", "width"),
    [("mpnet", 16), ("dense", 5), ("bfloat16", 16), ("truncated", 7), ("static", 10)],
)
def test_a_model_gives_the_vectors_that_sentence_transformers_gives(kind, width):
    expected = save(kind, "model").encode(TEXTS)
    embedder = read_embedder("model")
    assert embedder["width"] == width
    found = encode([*TEXTS, " "], embedder)
    np.testing.assert_allclose(found, [*expected, np.zeros(width)], atol=1e-5)


@pytest.mark.parametrize("graph", [False, True])
def test_a_plain_network_has_its_tokens_averaged_with_a_notice(graph):
    expected = encode(TEXTS, read_embedder(tiny.write_model("model", graph=graph, last=None)))
    assert notices(read_embedder("model")) == []
    for file in ("modules.json", "sentence_bert_config.json"):
        Path("model", file).unlink()
    embedder = read_embedder("model")
    np.testing.assert_allclose(encode(TEXTS, embedder), expected, atol=1e-5)
    assert "their mean was taken" in notices(embedder)[0]


@pytest.mark.parametrize("graph", [False, True])
def test_a_models_own_prompt_and_width_serve_unless_a_prompt_is_given(graph):
    plain = read_embedder(tiny.write_model("plain", graph=graph))
    tiny.change_settings(
        Path(tiny.write_model("model", graph=graph), "config_sentence_transformers.json"),
        prompts={"topic": "goal "},
        default_prompt_name="topic",
        truncate_dim=9,
    )
    for given, used in {None: "goal ", "bank ": "bank ", "": ""}.items():
        expected = encode([f"{used}soup"], plain)[:, :9]
        found = encode(["soup"], read_embedder("model", given))
        np.testing.assert_allclose(found, expected, atol=1e-6)


def test_an_e5_model_without_a_prompt_gets_a_notice():
    tiny.write_model("e5-tiny")
    assert "query: " in notices(read_embedder("e5-tiny"))[0]
    assert notices(read_embedder("e5-tiny", "query: ")) == []


def test_a_refit_keeps_a_folder_that_has_moved_but_not_one_that_has_changed():
    earlier = read_embedder(tiny.write_model("model"), "goal ")
    shutil.move("model", "moved")
    Path("moved/README.md").write_text("This is no part of the model.")
    moved = embedder_for_refit(earlier, "moved", "goal ")
    assert is_same(moved, earlier)
    assert moved["name"] == str(Path("moved").resolve())
    assert not is_same(embedder_for_refit(earlier, "moved", None), earlier)
    tiny.write_model("moved", seed=1)
    assert not is_same(embedder_for_refit(earlier, "moved", "goal "), earlier)


def test_threads_share_one_model_and_agree(monkeypatch):
    embedder = read_embedder(tiny.write_model("model"))
    expected = encode(TEXTS, embedder)
    loads = []
    load = loading._load
    monkeypatch.setattr(loading, "_latest", {})
    monkeypatch.setattr(loading, "_load", lambda source: loads.append(source) or load(source))
    with ThreadPoolExecutor(4) as threads:
        for found in threads.map(encode, [TEXTS] * 16, [embedder] * 16):
            np.testing.assert_array_equal(found, expected)
    assert len(loads) == 1


def test_texts_are_not_padded_on_a_cpu_and_a_batch_is_bounded():
    from swarmcluster.flows.embedder import network

    lengths = [3, 0, 4, 3, 3, 20, 4]
    assert list(network._even_batches(lengths, 8)) == [[0, 3], [4], [2, 6], [5]]
    assert list(network._padded_batches(lengths, 12)) == [[5], [2, 6, 0], [3, 4]]


def test_a_loaded_model_is_not_changed_with_its_file():
    embedder = read_embedder(tiny.write_model("model"))
    expected = encode(TEXTS, embedder)
    other = Path(tiny.write_model("other", seed=1), "model.safetensors")
    with open("model/model.safetensors", "r+b") as weights:
        weights.write(other.read_bytes())
    np.testing.assert_array_equal(encode(TEXTS, embedder), expected)


@pytest.mark.parametrize("module", ["", "2_Dense"])
def test_pickled_weights_are_never_read(module, monkeypatch):
    save("dense", "model")
    torch = library("torch")
    weights = Path("model", module, "model.safetensors")
    pickled = weights.with_name("pytorch_model.bin")
    torch.save(library("safetensors.torch").load_file(weights), pickled)
    weights.unlink()
    monkeypatch.setattr(torch, "load", lambda *_, **__: pytest.fail("A pickle was read."))
    with pytest.raises(InputError, match="safetensors"):
        read_embedder("model")


def test_damaged_or_incomplete_weights_are_refused():
    weights = Path(tiny.write_model("model"), "model.safetensors")
    weights.write_bytes(weights.read_bytes()[:999])
    with pytest.raises(InputError, match="Cannot run the model"):
        read_embedder("model")
    with pytest.raises(InputError, match=r"lack the weight encoder\.layer\.2"):
        read_embedder(tiny.write_model("model", num_hidden_layers=3))
    Path("model/modules.json").write_text("[{")
    with pytest.raises(InputError, match="Cannot read the model"):
        read_embedder("model")


@pytest.mark.parametrize("graph", [False, True])
def test_a_module_of_the_models_own_is_not_imported(graph, monkeypatch):
    modules = Path(tiny.write_model("model", graph=graph), "modules.json")
    Path("model/own.py").write_text("open('ran', 'w')")
    monkeypatch.syspath_prepend("model")
    own = {"name": "own", "type": "own.Module", "path": ""}
    modules.write_text(json.dumps([*json.loads(modules.read_text()), own]))
    with pytest.raises(InputError, match="not part of Sentence Transformers"):
        read_embedder("model")
    assert not Path("ran").exists()


def test_a_network_that_needs_its_own_code_runs_only_from_its_graph():
    needs_code = {"auto_map": {"AutoModel": "own.Network"}}
    with pytest.raises(InputError, match="code of its own"):
        read_embedder(tiny.write_model("model", **needs_code))
    embedder = read_embedder(tiny.write_model("model", graph=True, **needs_code))
    assert "model.safetensors" not in embedder["files"]


@pytest.mark.parametrize(
    ("file", "settings"),
    [
        ("config.json", {"attn_implementation": "lab/kernel"}),
        ("sentence_bert_config.json", {"model_args": {"attn_implementation": "lab/kernel"}}),
    ],
)
def test_no_kernel_that_a_model_names_is_fetched(hub, file, settings):
    tiny.change_settings(Path(tiny.write_model("model"), file), **settings)
    assert read_embedder("model")["width"] == tiny.WIDTH
    assert hub.requests == []


MEASURE = """
import time
import psutil
from swarmcluster.flows.embedder.encode import batch_bytes, encode, model_bytes
from swarmcluster.flows.embedder.model import read_embedder

before = psutil.Process().memory_info().rss
embedder = read_embedder("model")
others = time.process_time() - time.thread_time()
encode(["goal " * n for n in range(1, 512, 15)], embedder)
print(time.process_time() - time.thread_time() - others)
peak = int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) * 1024
print((peak - before) / (model_bytes(embedder) + batch_bytes(embedder)))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_a_process_stays_in_one_thread_and_within_the_estimate():
    transformers = library("transformers")
    tiny.write_model("model")
    sizes = {"hidden_size": 256, "intermediate_size": 1024, "num_attention_heads": 8}
    config = transformers.BertConfig(num_hidden_layers=2, **sizes)
    transformers.BertModel(config).save_pretrained("model")
    tiny.change_settings("model/sentence_bert_config.json", max_seq_length=512)
    printed = subprocess.check_output([sys.executable, "-c", MEASURE], text=True)
    seconds_in_other_threads, share_of_estimate = map(float, printed.split())
    assert seconds_in_other_threads < 0.05
    assert 0.3 < share_of_estimate < 1
