"""The table of the kinds of column. A kind is a subclass of `Encoder`, and one line here."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from swarmcluster.flows.columns.encoder import Encoder

# Named, not imported, so that a run opens without numba. Stored runs hold these keys.
# A column is of the first kind that recognises it.
KINDS = {
    "number": "swarmcluster.flows.columns.number:Numbers",
    "vector": "swarmcluster.flows.columns.vector:Vector",
    "sparse": "swarmcluster.flows.columns.vector:SparseVector",
    "category": "swarmcluster.flows.columns.category:Category",
    "time": "swarmcluster.flows.columns.circle:TimeOfDay",
    "weekday": "swarmcluster.flows.columns.circle:Weekday",
    "month": "swarmcluster.flows.columns.circle:Month",
    "angle": "swarmcluster.flows.columns.circle:Angle",
    "duration": "swarmcluster.flows.columns.duration:Duration",
    "quantity": "swarmcluster.flows.columns.quantity:Quantity",
    "ordered": "swarmcluster.flows.columns.ordered:Ordered",
    "bits": "swarmcluster.flows.columns.bits:Bits",
    "flags": "swarmcluster.flows.columns.bits:Flags",
    "tags": "swarmcluster.flows.columns.tags:Tags",
    "place": "swarmcluster.flows.columns.place:Place",
    "words": "swarmcluster.flows.columns.words:Words",
    "embedded": "swarmcluster.flows.columns.embedded:Embedded",
}


def encoder_class(kind: str) -> "type[Encoder]":
    """Import the encoder of one of the `KINDS`."""
    return resolve_name(KINDS[kind])  # type: ignore[no-any-return]


def encoder_classes() -> "dict[str, type[Encoder]]":
    """Import the encoders of all kinds, by name."""
    return {kind: encoder_class(kind) for kind in KINDS}
