"""Load a model once in a process, for all its threads."""

import json
import tempfile
import threading
from pathlib import Path
from typing import TYPE_CHECKING

from swarmcluster.flows.embedder.libraries import cause_of, check_installed
from swarmcluster.flows.embedder.sources import Source, paths_of
from swarmcluster.storage.errors import InputError

if TYPE_CHECKING:
    from swarmcluster.flows.embedder.network import Network

_lock = threading.Lock()
_latest: dict[tuple[str, ...], "Network"] = {}  # one, so that a worker of many jobs never fills up


def loaded(source: Source) -> "Network":
    """The model in memory, or an InputError if it cannot be had or run."""
    key = (source["revision"], *source["files"])
    with _lock:
        if key not in _latest:
            _latest.clear()
            _latest[key] = _load(source)
        return _latest[key]


def _load(source: Source) -> "Network":
    """Load a model from a temporary folder of links, in which no other file can be found."""
    check_installed()
    from swarmcluster.flows.embedder.network import Network

    paths = paths_of(source)
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        for file, path in zip(source["files"], paths, strict=True):
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
            (folder / file).symlink_to(path.absolute())
        _name_the_tokenizer(folder)
        try:
            return Network(folder)
        except Exception as error:  # each library has errors of its own for a bad file
            cause = cause_of(error).replace(temporary, source["name"])
            raise InputError(f"Cannot run the model {source['name']}: {cause}") from None


def _name_the_tokenizer(folder: Path) -> None:
    """Have a tokenizer.json without settings used as it is, not rebuilt for the network's type."""
    settings = folder / "tokenizer_config.json"
    if (folder / "tokenizer.json").exists() and not settings.exists():
        settings.write_text(json.dumps({"tokenizer_class": "PreTrainedTokenizerFast"}))
