"""Guess the kinds of a file's columns, from what the file says of them and from their values."""

import re

import pyarrow as pa

from swarmcluster.flows.columns import names
from swarmcluster.flows.columns.inference import first_rows
from swarmcluster.flows.columns.inference.counters import as_counter
from swarmcluster.flows.columns.inference.first_rows import Guess, guess_kind
from swarmcluster.flows.columns.kinds import encoder_classes
from swarmcluster.storage.readers import values
from swarmcluster.storage.readers.annotated import ANNOTATION
from swarmcluster.storage.readers.channels import SCATTER, VIABILITY
from swarmcluster.storage.readers.documents import FOLDER
from swarmcluster.storage.readers.schema import FileSchema
from swarmcluster.storage.table.layout import Feature, Layout

_PARTITION_KEY = "a partition key"
_WORTH_DESCRIBING = (None, first_rows.LABEL, _PARTITION_KEY, ANNOTATION, SCATTER, VIABILITY)
_MOST_DESCRIBED = 100  # beside those that the user names


def guess_columns(
    layout: Layout, sample: dict[str, pa.Array], schema: FileSchema
) -> dict[str, Guess]:
    """Guess the kind of each column that has no role in `layout`, in the input's order."""
    taken, encoders = set(layout.needed), encoder_classes()
    found = {}
    for name, column in sample.items():
        if name not in taken:
            own = (kind for kind, encoder in encoders.items() if encoder.recognises(name, column))
            found[name] = _guess(name, column, next(own, None), schema)
    return found


def _guess(name: str, sample: pa.Array, recognised: str | None, schema: FileSchema) -> Guess:
    """Guess one column's kind. What the file says outranks the kind that has `recognised` it."""
    if schema.sparse_width is not None and values.is_sparse(sample.type):
        return Guess("sparse", None, schema.sparse_width)
    if schema.cofactor is not None and name in schema.reasons:  # whatever its values look like
        return Guess("number", schema.reasons[name])
    guess = guess_kind(name, sample) if recognised is None else Guess(recognised)
    guess = as_counter(name, sample, guess, schema.n_rows)
    if name in schema.categories and guess.kind == "number":
        if name in schema.reasons:
            guess = Guess("category")
        elif first_rows.is_scale_with_words(sample):
            guess = guess._replace(kind="category")
    if name in schema.reasons:
        return guess._replace(reason=guess.reason or schema.reasons[name])
    if name in schema.partition_keys and guess.kind:
        return Guess("category", _PARTITION_KEY)
    if name in schema.index_columns and guess.reason not in (first_rows.ID, first_rows.DATE):
        reason = first_rows.INDEX if name.startswith("__") else first_rows.ID
        return guess._replace(reason=reason, is_distinct=True)
    return guess


def default_id(found: dict[str, Guess], unwanted: set[str]) -> str | None:
    """The first ID column that tells rows apart; one that is called an ID goes first."""
    ids = [name for name, one in found.items() if one.reason == first_rows.ID and one.is_distinct]
    wanted = (name for name in ids if name not in unwanted)
    return max(wanted, key=lambda name: names.is_id(name) or names.is_index(name), default=None)


def described_columns(
    unused: list[str], named: list[str], found: dict[str, Guess], sample: dict[str, pa.Array]
) -> list[Feature]:
    """The columns to profile: the `named` ones, then unused numbers and categories."""
    others = [name for name in unused if found[name].reason in _WORTH_DESCRIBING]
    described = []
    for name in dict.fromkeys([*named, *others[:_MOST_DESCRIBED]]):
        # A label is a category, even if it is written as a number.
        if found[name].kind == "category" or found[name].reason == first_rows.LABEL:
            described.append(Feature(name, "category", 0))
        elif found[name].kind == "number":
            is_scale = first_rows.is_scale_with_words(sample[name])
            described.append(
                Feature(name, "category", 0) if is_scale else Feature(name, "number", 1)
            )
    return described


def is_filler(name: str, guess: Guess, schema: FileSchema) -> bool:
    """Whether the reader made a column up, as it does after a trailing separator."""
    if schema.is_documents:
        return name == FOLDER
    return guess.reason == first_rows.EMPTY and bool(re.fullmatch(r"column_\d+", name))
