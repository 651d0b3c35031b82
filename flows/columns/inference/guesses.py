"""Guess the kinds of a file's columns, from what the file says of them and from their values."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from swarmcluster.flows.columns import names
from swarmcluster.flows.columns.encoder import Encoder
from swarmcluster.flows.columns.inference import by_sample
from swarmcluster.flows.columns.inference.by_sample import Guess, guess_kind
from swarmcluster.flows.columns.kinds import encoder_classes
from swarmcluster.flows.columns.ordered import FEWEST_LEVELS, Ordered
from swarmcluster.storage.readers import values
from swarmcluster.storage.readers.annotated import ANNOTATION
from swarmcluster.storage.readers.channels import SCATTER, VIABILITY
from swarmcluster.storage.readers.documents import FOLDER
from swarmcluster.storage.readers.schema import FileSchema
from swarmcluster.storage.table.layout import Feature, Layout

_PARTITION_KEY = "a partition key"
_WORTH_DESCRIBING = (None, by_sample.LABEL, _PARTITION_KEY, ANNOTATION, SCATTER, VIABILITY)
_NEVER_FEATURES = by_sample.ID, by_sample.INDEX, by_sample.LABEL, by_sample.EMPTY
_MOST_DESCRIBED = 100  # beside those that the user names
_MEASURED = "quantity", "duration", "tags"
_Encoders = dict[str, type[Encoder]]


def guess_columns(
    layout: Layout, sample: dict[str, pa.Array], schema: FileSchema
) -> dict[str, Guess]:
    """Guess the kind of each column that has no role in `layout`, in the input's order."""
    taken, encoders = set(layout.needed), encoder_classes()
    return {n: _guess(n, one, encoders, schema) for n, one in sample.items() if n not in taken}


def _guess(name: str, sample: pa.Array, encoders: _Encoders, schema: FileSchema) -> Guess:
    """Guess one column's kind. What the file says outranks what its values look like."""
    if schema.sparse_width is not None and values.is_sparse(sample.type):
        return Guess("sparse", None, schema.sparse_width)
    if schema.cofactor is not None and name in schema.reasons:  # whatever its values look like
        return Guess("number", schema.reasons[name])
    guess = guess_kind(name, sample, schema.n_rows)
    if name in schema.categories and name in schema.reasons:
        guess = Guess("category") if guess.kind == "number" else guess
    elif name in schema.categories:
        guess = _declared_category(name, sample, schema)
    elif guess.kind != "vector" and guess.reason not in _NEVER_FEATURES:
        guess = _recognised(name, sample, guess, encoders)
    if name in schema.reasons:
        guess = guess.plain or guess
        return guess._replace(reason=guess.reason or schema.reasons[name])
    if name in schema.partition_keys and guess.kind:
        return Guess("category", _PARTITION_KEY)
    if name in schema.index_columns and guess.reason not in (by_sample.ID, by_sample.DATE):
        reason = by_sample.INDEX if name.startswith("__") else by_sample.ID
        return guess._replace(reason=reason, is_distinct=True)
    return guess


def _declared_category(name: str, sample: pa.Array, schema: FileSchema) -> Guess:
    """The guess for a column that the file calls a category, whatever its values are."""
    guess = by_sample.guess_category(name, values.as_text(sample).drop_null())
    if name not in schema.orders or guess.reason in _NEVER_FEATURES:
        return guess
    seen = pc.unique(values.as_text(sample).drop_null()).to_pylist()
    order = seen if values.is_numeric(sample.type) else schema.orders[name]
    is_whole = set(seen) <= set(order)  # other files may have other categories
    if not is_whole or len(order) < FEWEST_LEVELS:
        return guess
    return Guess("ordered", None, Ordered.likely_width(sample), plain=guess)


def _recognised(name: str, sample: pa.Array, plain: Guess, encoders: _Encoders) -> Guess:
    """The guess of the first kind that recognises a column, or else the `plain` one."""
    are_numbers = plain.kind == "number" and not plain.has_words and plain.reason != by_sample.CODE
    for kind, encoder in encoders.items():
        if (not are_numbers or encoder.may_be_numbers(name)) and encoder.recognises(name, sample):
            return Guess(kind, None, encoder.likely_width(sample), plain=plain)
    return plain


def default_id(found: dict[str, Guess], unwanted: set[str]) -> str | None:
    """The first ID column that tells rows apart; one that is called an ID goes first."""
    ids = [name for name, one in found.items() if one.reason == by_sample.ID and one.is_distinct]
    wanted = (name for name in ids if name not in unwanted)
    return max(wanted, key=lambda name: names.is_id(name) or names.is_index(name), default=None)


def described_columns(
    unused: list[str], named: list[str], found: dict[str, Guess], sample: dict[str, pa.Array]
) -> list[Feature]:
    """The columns to profile: the `named` ones, then unused ones that are worth it."""
    found = {name: _to_describe(one) for name, one in found.items()}
    others = [name for name in unused if found[name].reason in _WORTH_DESCRIBING]
    first = set(sorted(others)[:_MOST_DESCRIBED])
    described = []
    for name in dict.fromkeys([*named, *(name for name in others if name in first)]):
        # A label is a category, even if it is written as a number.
        if found[name].plain:
            described.append(Feature(name, "raw", 0))
        elif found[name].kind == "category" or found[name].reason == by_sample.LABEL:
            described.append(Feature(name, "category", 0))
        elif found[name].kind == "number":
            is_scale = by_sample.is_scale_with_words(sample[name])
            described.append(
                Feature(name, "category", 0) if is_scale else Feature(name, "number", 1)
            )
    return described


def described_kinds(described: list[Feature], found: dict[str, Guess]) -> dict[str, str]:
    """The kinds of the described columns whose form does not say it."""
    return {name: str(found[name].kind) for name, form, _ in described if form == "raw"}


def _to_describe(guess: Guess) -> Guess:
    """The guess by which a column is profiled. A few words are best shown by their shares."""
    if guess.plain is None:
        return guess
    has_levels = guess.plain.kind == "category" and guess.plain.reason is None
    is_plainer = guess.kind in ("ordered", "bits", "flags") or (
        has_levels and guess.kind not in _MEASURED
    )
    return guess.plain if is_plainer else guess


def is_filler(name: str, guess: Guess, schema: FileSchema) -> bool:
    """Whether the reader made a column up, as it does after a trailing separator."""
    if schema.is_documents:
        return name == FOLDER
    return guess.reason == by_sample.EMPTY and bool(re.fullmatch(r"column_\d+", name))
