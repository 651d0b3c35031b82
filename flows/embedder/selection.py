"""Choose which of a model's files are used: settings, tokenizer and weights, but never code.

Only these are downloaded, hashed and shown to sentence-transformers, which would otherwise fall
back on pickled weights.
"""

import json
from collections.abc import Callable
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import Any

from swarmcluster.storage.errors import InputError

MODULES = "modules.json"
ONNX_GRAPHS = ("onnx/model.onnx", "model.onnx")

_SETTINGS = (
    *("*config*.json", MODULES, "*.jinja"),
    *("tokenizer*.json", "*_tokens*.json", "vocab.*", "merges.txt", "bpe.codes", "*.model"),
)
_SAFETENSORS = ("model.safetensors", "model-*.safetensors", "model.safetensors.index.json")
_ROUTE = "*_[0-9]_*"  # the folders of a Router's modules, which modules.json does not list


def select_files(name: str, listing: list[str], path_of: Callable[[str], Path]) -> list[str]:
    """The files to use among `listing`, with the weights last. `path_of` fetches a file.

    Safetensors weights are preferred, since they can run on a GPU. The ONNX graph is taken if there
    are none, or if only the model's own code could run them.
    """

    def read(file: str) -> Any:
        """What a JSON file holds, or nothing if the model lacks it."""
        return json.loads(path_of(file).read_bytes()) if file in listing else {}

    folders = [PurePosixPath(module["path"]) for module in read(MODULES)] or [PurePosixPath()]
    files = [file for file in sorted(listing) if _is_of_a_module(file, folders)]
    settings = _matching(files, _SETTINGS)
    weights = _matching(files, _SAFETENSORS)
    later_weights = [file for file in weights if PurePosixPath(file).parent != folders[0]]
    needs_code = "AutoModel" in read(str(folders[0] / "config.json")).get("auto_map", {})
    graph = next((file for file in ONNX_GRAPHS if file in listing), None)
    if graph is not None and (needs_code or weights == later_weights):
        # A large ONNX model keeps its numbers in a file beside the graph.
        numbers = [file for file in (f"{graph}_data", f"{graph}.data") if file in listing]
        return [*settings, *later_weights, *numbers, graph]
    if needs_code:
        raise _refusal(name, "it needs code of its own, which is never run, and has no ONNX file")
    if not weights:
        raise _refusal(name, "its weights are neither safetensors nor ONNX")
    return [*settings, *weights]


def _is_of_a_module(file: str, folders: list[PurePosixPath]) -> bool:
    """Whether a file lies at the model's top or in a module's folder, unlike a checkpoint's."""
    folder = PurePosixPath(file).parent
    return folder in (PurePosixPath(), *folders) or fnmatchcase(str(folder), _ROUTE)


def _matching(files: list[str], patterns: tuple[str, ...]) -> list[str]:
    """The files whose names match any of the patterns."""
    return [file for file in files if any(map(PurePosixPath(file).match, patterns))]


def _refusal(name: str, cause: str) -> InputError:
    """The error for a model that cannot be used, with what to do instead."""
    return InputError(
        f"The model {name} cannot be used: {cause}. Give another, such as "
        "sentence-transformers/all-MiniLM-L6-v2. Or embed the text yourself, and name the vectors "
        "with --columns."
    )
