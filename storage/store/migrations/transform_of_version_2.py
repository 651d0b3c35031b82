"""The flat transform of versions 1 and 2, as the encoders and steps of version 3."""

from typing import Any

import numpy as np

from swarmcluster.storage.store.migrations.embedder_of_version_2 import embedder_from_2

_Stored = dict[str, Any]


def transform_from_2(old: _Stored) -> _Stored:
    """The current `StoredTransform` for one of version 2."""
    for holder in (old, old["embedding"] or {}):
        if holder.get("vocabulary") is not None:
            holder["vocabulary"] |= {"passages": [], "stop_words": []}
    order = _encoded_order(old)
    filling = None
    if old["fill"] is not None:
        filling = {"typical": old["fill"][:, order], "most_gaps": old["most_gaps"]}
    return {
        "layout": old["layout"],
        "encoders": _encoders(old),
        "weights": old["weights"],
        "codes": {},
        "met_codes": {},
        "metric": old["metric"],
        "filling": filling,
        "steps": _steps(old, order),
        "offset": old["offset"],
        "keywords": old["vocabulary"],
    }


def _object(name: str, **fields: Any) -> _Stored:
    """An encoder or a step as it is stored."""
    return {"name": name, "fields": fields}


def _encoded_order(old: _Stored) -> Any:
    """For each encoded column of today, the place that it had. Places have moved to the end."""
    if not old["places"]:
        return slice(None)
    starts, width = {}, 0
    for name, _, its_width in old["layout"]["features"]:
        starts[name] = width
        width += its_width
    width += sum(map(len, old["levels"]))
    places = [starts[name] for pair in old["places"] for name in pair]
    return np.append(np.delete(np.arange(width), places), places)


def _encoders(old: _Stored) -> list[_Stored]:
    """The encoders of the text, or else of the numbers, vectors, categories and places."""
    text, features = [old["layout"]["text"]], old["layout"]["features"]
    if old["encoder"] is not None:
        return [_object("embedded", columns=text, embedder=embedder_from_2(old["encoder"]))]
    if old["embedding"] is not None:
        return [_object("words", columns=text, embedding=old["embedding"])]
    in_places = {name for pair in old["places"] for name in pair}
    encoders: list[_Stored] = []
    for name, form, width in features:
        if form in ("vector", "sparse"):
            encoders.append(_object(form, columns=[name], length=width))
        elif form == "number" and name not in in_places:
            if not encoders or encoders[-1]["name"] != "number":
                encoders.append(_object("number", columns=[]))
            encoders[-1]["fields"]["columns"].append(name)
    categories = [name for name, form, _ in features if form == "category"]
    for name, levels in zip(categories, old["levels"], strict=True):
        encoders.append(_object("category", columns=[name], levels=levels))
    return encoders + [_object("place", columns=pair) for pair in old["places"]]


def _steps(old: _Stored, order: Any) -> list[_Stored]:
    """The steps that were taken, in their order."""
    steps = [] if old["function"] == "none" else [_compression(old, order)]
    if old["fences"] is not None:
        steps.append(_object("strays", fences=old["fences"][:, order]))
    if old["centre"] is not None:
        centre, spread = old["centre"][order], old["spread"][order]
        steps.append(
            _object("scale", method=old["scaling"], centre=centre, spread=spread, unit=1.0)
        )
    if old["places"]:
        steps.append(_object("sphere", scales=[float(one) for one in old["place_scales"]]))
    for key, name in (("components", "components"), ("reduction", "sparse components")):
        if old[key] is not None:
            steps.append(_object(name, **{key: old[key]}, of_directions=old["metric"] == "cosine"))
    return steps


def _compression(old: _Stored, order: Any) -> _Stored:
    """The user's function if one cofactor served all columns, and otherwise our own arcsinh."""
    cofactors = old["cofactors"]
    if len(cofactors) > 1:
        columns = np.flatnonzero(cofactors[order])
        return _object("skew", columns=columns, cofactors=cofactors[order][columns])
    n_changed = sum(width for _, _, width in old["layout"]["features"]) - 2 * len(old["places"])
    n_spared = sum(map(len, old["levels"])) + 2 * len(old["places"])
    spared = np.arange(n_changed, n_changed + n_spared)
    return _object(
        "compress", function=old["function"], cofactor=float(cofactors[0]), spared=spared
    )
