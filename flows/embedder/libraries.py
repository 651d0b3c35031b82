"""Import the libraries of the extra `embed`, which take seconds, only when a model is used."""

import os
from typing import Any

from swarmcluster.storage.extras import import_extra

_MODULES = ("sentence_transformers", "onnxruntime")
# The libraries read these once, as they start. A choice that the user has made stands.
_ENVIRONMENT = {
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "ORT_DISABLE_TELEMETRY": "1",
    "HF_DEACTIVATE_ASYNC_LOAD": "1",  # no threads for loading weights
    "TOKENIZERS_PARALLELISM": "false",  # nor for tokenizing
    # oneDNN and PyTorch's wrapper of it keep code for each shape of batch: 200 MB, by default.
    "ONEDNN_PRIMITIVE_CACHE_CAPACITY": "32",
    "LRU_CACHE_CAPACITY": "32",
    "TRANSFORMERS_VERBOSITY": "error",  # it would list each weight that embedding does not need
}


def library(module: str) -> Any:
    """Import one of the extra's libraries, or raise an InputError that says how to install it."""
    for variable, value in _ENVIRONMENT.items():
        os.environ.setdefault(variable, value)
    return import_extra(module, "embed", "--embed")


def check_installed() -> None:
    """Raise InputError unless the extra is installed."""
    for module in _MODULES:
        library(module)


def cause_of(error: Exception) -> str:
    """The first line of a library's error."""
    return str(error).strip().partition("\n")[0] or type(error).__name__
