"""A tiny model for `--embed`, in the layout of sentence-transformers.

Each topic's words lie near one direction, as in a model that has learnt the topics.
"""

import json
from pathlib import Path

import numpy as np
from documents import ENGLISH

WIDTH, HEADS, LAYERS, MOST_TOKENS = 16, 2, 2, 12
TOPICS = [words.split() for words in ENGLISH.values()]
VOCABULARY = ["[UNK]", "[CLS]", "[SEP]", *(word for words in TOPICS for word in words)]


def short_texts(n, seed=0):
    """Documents of three to eight words, and their topics."""
    rng = np.random.default_rng(seed)
    topics = rng.integers(len(TOPICS), size=n)
    return [" ".join(rng.choice(TOPICS[t], rng.integers(3, 9))) for t in topics], topics


def token_numbers(text):
    return [1, *map(VOCABULARY.index, text.split()[: MOST_TOKENS - 2]), 2]


def bert_weights(seed=0):
    rng = np.random.default_rng(seed)
    words = 0.3 * rng.standard_normal((len(VOCABULARY), WIDTH))
    words[3:] += np.repeat(rng.standard_normal((len(TOPICS), WIDTH)), len(TOPICS[0]), axis=0)
    weights = {"embeddings.word_embeddings.weight": words}
    shapes = {
        "embeddings.position_embeddings": (32, WIDTH),
        "embeddings.token_type_embeddings": (2, WIDTH),
        "embeddings.LayerNorm": (WIDTH,),
    }
    for n in range(LAYERS):
        square = ("self.query", "self.key", "self.value", "output.dense")
        layer = {f"attention.{name}": (WIDTH, WIDTH) for name in square} | {
            "attention.output.LayerNorm": (WIDTH,),
            "intermediate.dense": (2 * WIDTH, WIDTH),
            "output.dense": (WIDTH, 2 * WIDTH),
            "output.LayerNorm": (WIDTH,),
        }
        shapes |= {f"encoder.layer.{n}.{name}": shape for name, shape in layer.items()}
    for name, shape in shapes.items():
        weights[f"{name}.weight"] = 0.15 * rng.standard_normal(shape) + ("Norm" in name)
        weights[f"{name}.bias"] = 0.05 * rng.standard_normal(shape[0])
    return {name: values.astype(np.float32) for name, values in weights.items()}


def write_model(folder, *, graph=False, pooling="mean_tokens", last="Normalize", seed=0, **config):
    """A BERT, or with `graph` an ONNX model that only looks its tokens up."""
    import onnx
    from safetensors.numpy import save_file

    folder = Path(folder)
    modules = {"Transformer": "", "Pooling": "1_Pooling"} | ({last: "2"} if last else {})
    settings = {
        "config.json": {
            "model_type": "bert",
            "vocab_size": len(VOCABULARY),
            "hidden_size": WIDTH,
            "intermediate_size": 2 * WIDTH,
            "num_attention_heads": HEADS,
            "num_hidden_layers": LAYERS,
            "max_position_embeddings": 32,
        }
        | config,
        "modules.json": [
            {"name": kind, "type": f"sentence_transformers.models.{kind}", "path": path}
            for kind, path in modules.items()
        ],
        "1_Pooling/config.json": {
            "word_embedding_dimension": WIDTH,
            "pooling_mode_mean_tokens": False,
            f"pooling_mode_{pooling}": True,
        },
        "sentence_bert_config.json": {"max_seq_length": MOST_TOKENS, "do_lower_case": True},
        "tokenizer.json": {
            "version": "1.0",
            "added_tokens": [],
            "pre_tokenizer": {"type": "BertPreTokenizer"},
            "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 1], "sep": ["[SEP]", 2]},
            "model": {
                "type": "WordPiece",
                "unk_token": "[UNK]",
                "continuing_subword_prefix": "##",
                "max_input_chars_per_word": 100,
                "vocab": {word: number for number, word in enumerate(VOCABULARY)},
            },
        },
    }
    (folder / "1_Pooling").mkdir(parents=True, exist_ok=True)
    for name, content in settings.items():
        (folder / name).write_text(json.dumps(content))
    if graph:
        table = bert_weights(seed)["embeddings.word_embeddings.weight"]
        model = onnx.parser.parse_model(
            f"""<ir_version: 8, opset_import: ["" : 14]>
            tiny (int64[n, t] input_ids, int64[n, t] attention_mask) => (float[n, t, {WIDTH}] out)
            {{ out = Gather(table, input_ids) }}"""
        )
        model.graph.initializer.append(onnx.numpy_helper.from_array(table, "table"))
        onnx.save(model, folder / "model.onnx")
    else:
        save_file(bert_weights(seed), folder / "model.safetensors")
    return str(folder)


def change_settings(file, **settings):
    """Add to one of a model's JSON files, or make it."""
    file = Path(file)
    before = json.loads(file.read_text()) if file.exists() else {}
    file.write_text(json.dumps(before | settings))
