"""Check a stored run against the types that its parts, its steps and its model declare."""

import dataclasses
import numbers
import types
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints, is_typeddict

import numpy as np

from swarmcluster.clustering.core.workspace import Piece
from swarmcluster.clustering.layout.placing import Map
from swarmcluster.clustering.metrics.drift import Distributions
from swarmcluster.clustering.metrics.outliers import Reference
from swarmcluster.clustering.text.tfidf import Vocabulary
from swarmcluster.flows.preparation.stored import load_transform
from swarmcluster.flows.record import parts
from swarmcluster.storage.store.runs import open_generation

# `declared` imports these for the type checker only.
LAZY = {kind.__name__: kind for kind in (Vocabulary, Piece, Reference, Map, Distributions)}
PLAIN = {int: numbers.Integral, float: numbers.Real, bool: (bool, np.bool_)}


def departures(value, hint, path):
    """Where a value is not of its declared type, as a list of sentences."""
    origin, arguments = get_origin(hint), get_args(hint)
    wrong = [f"{path} is a {type(value).__name__}, not {hint}"]
    if hint is Any:
        return []
    if origin in (Union, types.UnionType):
        return min((departures(value, one, path) for one in arguments), key=len)
    if is_typeddict(hint):
        if not isinstance(value, dict):
            return wrong
        marked = get_type_hints(hint, localns=LAZY, include_extras=True)
        optional = {key for key, one in marked.items() if "NotRequired" in str(get_origin(one))}
        optional |= hint.__optional_keys__
        return _of_fields(value, get_type_hints(hint, localns=LAZY), path, optional)
    if origin is Literal:
        return [] if value in arguments else wrong
    if origin in (list, tuple, dict):
        if not isinstance(value, dict if origin is dict else list):  # tuples come back as lists
            return wrong
        items = value.items() if origin is dict else enumerate(value)
        return [
            one
            for key, item in items
            for one in departures(item, arguments[key if origin is tuple else -1], f"{path}[{key}]")
        ]
    if hint is Piece:
        return [] if hasattr(value, "shape") else wrong
    kind = np.ndarray if "ndarray" in str(hint).lower() else PLAIN.get(hint, hint)
    return [] if isinstance(value, kind) else wrong


def _of_fields(value, hints, path, optional=()):
    found = [f"{path} has an undeclared {key}" for key in value.keys() - hints.keys()]
    found += [f"{path} lacks {key}" for key in hints.keys() - value.keys() - set(optional)]
    for key in hints.keys() & value.keys():
        found += departures(value[key], hints[key], f"{path}.{key}")
    return found


def departures_of_run(url):
    """The same for the record, every part and the model's fields and parameters."""
    stored = parts.Parts(open_generation(str(url)))
    found = departures(stored.record, parts.Record, "record")
    for name in stored.declared():
        (hint,) = get_args(eval(parts.Parts.__annotations__[name], vars(parts), LAZY))
        found += departures(getattr(stored, name), hint, name)
    transform = load_transform(stored.transform)
    for one in filter(None, [*transform.encoding.encoders, transform.filling, *transform.steps]):
        hints = get_type_hints(type(one))
        for field in dataclasses.fields(one):
            found += departures(getattr(one, field.name), hints[field.name], field.name)
    model, estimator = stored.model, stored.estimator
    found += _of_fields(model["fields"], get_type_hints(estimator.model_type), "fields")
    return found + _of_fields(
        model["parameters"], dict.fromkeys(estimator.get_params(), Any), "set"
    )
