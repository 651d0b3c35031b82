"""What version 2 stored about the model of `--embed`, in the current format."""

from typing import Any

_KEPT = ("name", "revision", "files", "width", "prompt", "most_tokens", "weight_bytes", "n_heads")


def embedder_from_2(stored: dict[str, Any]) -> dict[str, Any]:
    """The current `Embedder` for the one that version 2 stored.

    Its `files` stay, so the same weights are run, and a folder's hash still holds. Its width stays
    too, since it ignored a model's `truncate_dim`. It had no `--prompt`, and no module that changes
    the width. How it pooled is told by the files.
    """
    kept = {name: stored[name] for name in _KEPT}
    added = {"own_prompt": stored["prompt"], "token_width": stored["width"], "shared_passages": []}
    return kept | added
