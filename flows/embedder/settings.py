"""Read how a model is meant to be used, from the files that sentence-transformers writes."""

import json
from typing import Any, cast, get_args

from swarmcluster.flows.embedder import bert
from swarmcluster.flows.embedder.declared import (
    CONFIG,
    ONNX,
    SAFETENSORS,
    TOKENIZER,
    Embedder,
    Pooling,
)
from swarmcluster.flows.embedder.sources import Source, cause_of, find_source
from swarmcluster.storage.errors import InputError

_USUAL_TOKENS = 512  # for a model that names no limit
_MOST_TOKENS = 2048  # attention takes memory by the square of the length
_MODULES = {"Transformer", "Pooling", "Normalize"}
_POOLING_OF_FLAG = {"mean_tokens": "mean", "cls_token": "cls", "max_tokens": "max"}


def read_embedder(given: str, prompt: str | None = None) -> Embedder:
    """The model that `--embed` names, as it is now. Its weights are not downloaded."""
    files = _Files(find_source(given))
    try:
        return _encoder(files)
    except InputError:
        raise
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(
            f"Cannot read the settings of the model {given}: {cause_of(error)}"
        ) from None


class _Files:
    """A model's files, and which of them have been used."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.used: list[str] = []

    def json(self, file: str) -> Any:
        """What a file holds; nothing if it is absent."""
        if not self.source.has(file):
            return {}
        self.used.append(file)
        return json.loads(self.source.path(file).read_bytes())

    def refusal(self, cause: str) -> InputError:
        return InputError(
            f"The model {self.source.name} cannot be used: {cause}. Give a sentence encoder with "
            f"{TOKENIZER} and {ONNX[0]}, or a BERT with {SAFETENSORS}, such as "
            "sentence-transformers/all-MiniLM-L6-v2. Or embed the text yourself, and name the "
            "vectors with --columns."
        )


def _encoder(files: _Files) -> Embedder:
    source = files.source
    for needed in (CONFIG, TOKENIZER):
        if not source.has(needed):
            raise files.refusal(f"it has no {needed}")
    config = files.json(CONFIG)
    weights = _weights(files, config)
    modules = {one["type"].rpartition(".")[2]: one["path"] for one in files.json("modules.json")}
    if others := sorted(modules.keys() - _MODULES):
        raise files.refusal(f"it has a {others[0]} module")
    pooler = files.json(f"{modules['Pooling']}/{CONFIG}") if "Pooling" in modules else {}
    own, general = (
        files.json("sentence_bert_config.json"),
        files.json("config_sentence_transformers.json"),
    )
    prompt = general.get("prompts", {}).get(general.get("default_prompt_name"), "")
    if prompt and not pooler.get("include_prompt", True):
        raise files.refusal("it leaves its prompt out of the pooling")
    limits = [
        own.get("max_seq_length") or files.json("tokenizer_config.json").get("model_max_length"),
        config.get("max_position_embeddings"),
    ]
    # Large ONNX models keep their numbers in a file beside the graph.
    large = [file for file in (weights, f"{weights}_data", f"{weights}.data") if source.has(file)]
    used = sorted([*files.used, TOKENIZER, *large])
    return Embedder(
        name=source.name,
        revision=source.revision(used),
        files=used,
        weights=weights,
        weight_bytes=sum(map(source.size, large)),
        width=int(config.get("dim") or config.get("d_model") or config["hidden_size"]),
        n_heads=int(
            config.get("n_heads") or config.get("num_heads") or config["num_attention_heads"]
        ),
        most_tokens=int(min(min(filter(None, limits), default=_USUAL_TOKENS), _MOST_TOKENS)),
        lower_case=bool(own.get("do_lower_case")),
        prompt=prompt,
        pooling=_pooling(files, pooler) if "Pooling" in modules else None,
        normalised="Normalize" in modules,
    )


def _weights(files: _Files, config: dict[str, Any]) -> str:
    """The file to run. Neither format can hold code, as a pickle can."""
    if graph := next(filter(files.source.has, ONNX), None):
        return graph
    if not files.source.has(SAFETENSORS):
        raise files.refusal("its weights are neither ONNX nor safetensors")
    if not bert.is_plain_bert(config):
        kind = config.get("model_type")
        raise files.refusal(f"it is no plain BERT (its type is {kind!r}), and has no ONNX file")
    return SAFETENSORS


def _pooling(files: _Files, pooler: dict[str, Any]) -> Pooling:
    """Older models have a flag for each way, and newer ones name theirs."""
    flags = [key.partition("pooling_mode_")[2] for key, is_on in pooler.items() if is_on]
    ways = pooler.get("pooling_mode") or [_POOLING_OF_FLAG.get(f, f) for f in flags if f]
    way = ways if isinstance(ways, str) else " and ".join(ways)
    if way not in get_args(Pooling):
        raise files.refusal(f"it pools its tokens by {way or 'no known way'}")
    return cast(Pooling, way)
