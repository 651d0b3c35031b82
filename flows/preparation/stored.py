"""A transform as the plain values that a run stores, and back."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from swarmcluster.flows.columns.encoding import Encoding
from swarmcluster.flows.columns.kinds import encoder_class, encoder_classes
from swarmcluster.flows.preparation.filling import Filling
from swarmcluster.flows.preparation.steps.table import STEPS
from swarmcluster.flows.preparation.transform import Transform
from swarmcluster.flows.record.declared import StoredObject, StoredTransform
from swarmcluster.storage.table.layout import Layout


def stored_transform(transform: Transform) -> StoredTransform:
    """Turn a transform into plain values."""
    encoding, kinds = transform.encoding, encoder_classes()
    return StoredTransform(
        layout=encoding.layout.to_json(),
        encoders=[_stored(encoder, kinds) for encoder in encoding.encoders],
        weights=encoding.weights,
        codes=encoding.codes,
        met_codes=encoding.met_codes,
        metric=transform.metric,
        filling=None if transform.filling is None else _fields(transform.filling),
        steps=[_stored(step, STEPS) for step in transform.steps],
        offset=transform.offset,
        keywords=transform.keywords,
    )


def load_transform(stored: StoredTransform) -> Transform:
    """Make the transform that was stored."""
    encoders = [encoder_class(one["name"])(**one["fields"]) for one in stored["encoders"]]
    layout = Layout.from_json(stored["layout"])
    return Transform(
        Encoding(layout, encoders, stored["weights"], stored["codes"], stored["met_codes"]),
        metric=stored["metric"],
        filling=None if stored["filling"] is None else Filling(**stored["filling"]),
        steps=[STEPS[one["name"]](**one["fields"]) for one in stored["steps"]],
        offset=stored["offset"],
        keywords=stored["keywords"],
    )


def _stored(instance: Any, table: Mapping[str, type]) -> StoredObject:
    """An encoder or a step as its name in its table, and its fields."""
    name = next(name for name, its_type in table.items() if its_type is type(instance))
    return StoredObject(name=name, fields=_fields(instance))


def _fields(instance: Any) -> dict[str, Any]:
    """A dataclass's fields by name. Unlike `asdict`, this copies no array."""
    return {field.name: getattr(instance, field.name) for field in fields(instance)}
