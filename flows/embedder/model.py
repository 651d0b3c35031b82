"""What a run stores about its embedder, and how to find, compare and check one."""

import re

from swarmcluster.flows.embedder.libraries import check_installed
from swarmcluster.flows.embedder.loading import loaded
from swarmcluster.flows.embedder.selection import MODULES
from swarmcluster.flows.embedder.sources import (
    Source,
    find_source,
    folder_named,
    is_in_folder,
    paths_of,
)

_E5 = re.compile(r"(^|[/-])e5-[^/]*$", re.IGNORECASE)


class Embedder(Source):
    """Enough to find the same model again, to use it in the same way, and to plan its memory."""

    width: int  # of a document's vector
    prompt: str  # goes before each document
    own_prompt: str  # the model's default, which serves if `--prompt` is not given
    most_tokens: int  # of one document; the rest is not read
    shared_passages: list[int]  # the hashes of passages that are left out; a fit finds them
    weight_bytes: int
    token_width: int  # of a token's vector, inside the network
    n_heads: int  # of attention; 0 for static embeddings


def read_embedder(given: str, prompt: str | None = None) -> Embedder:
    """The model that `--embed` names, as it is now, or an InputError if it cannot be run.

    The model is downloaded and loaded in this process, since only running it tells its width.
    """
    check_installed()
    source = find_source(given)
    network = loaded(source)
    return Embedder(
        **source,
        width=network.width,
        prompt=network.own_prompt if prompt is None else prompt,
        own_prompt=network.own_prompt,
        most_tokens=network.most_tokens,
        shared_passages=[],
        weight_bytes=network.weight_bytes,
        token_width=network.token_width,
        n_heads=network.n_heads,
    )


def embedder_for_refit(earlier: Embedder | None, given: str, prompt: str | None) -> Embedder:
    """The previous run's embedder if `--embed` and `--prompt` still mean it, or else a new one.

    So a new commit on the hub does not move the clusters of a refit.
    """
    if earlier is None:
        return read_embedder(given, prompt)
    wanted_prompt = earlier["own_prompt"] if prompt is None else prompt
    folder = folder_named(given)
    is_named = given == earlier["name"] if folder is None else is_in_folder(earlier, folder)
    if not is_named or wanted_prompt != earlier["prompt"]:
        return read_embedder(given, prompt)
    same = earlier.copy()
    same["name"] = folder or given  # a folder may have moved
    check_available(same)
    return same


def check_available(embedder: Embedder) -> None:
    """Raise InputError unless the extra is installed, and this very model can be had."""
    check_installed()
    paths_of(embedder)


def identity(embedder: Embedder) -> list[str]:
    """All that a text's vector depends on, for a run's hash. Where the model lies is no part."""
    return [embedder["revision"], str(embedder["width"]), embedder["prompt"]]


def is_same(a: Embedder | None, b: Embedder | None) -> bool:
    """Whether two runs have the same model and prompt, or both have none."""
    if a is None or b is None:
        return a is b
    return identity(a) == identity(b)


def notices(embedder: Embedder) -> list[str]:
    """What the user should know about how the model was used."""
    name = embedder["name"]
    found = []
    if MODULES not in embedder["files"]:
        found.append(
            f"{name} does not say how to pool its tokens, so their mean was taken (the last one, "
            "if it is a model that writes text)."
        )
    if _E5.search(name) and not embedder["prompt"]:
        found.append(f'{name} seems to be an E5 model, and those expect --prompt "query: ".')
    return found
