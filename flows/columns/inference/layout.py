"""Give each column its role in the table: as the user chooses, and by default for the rest."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from swarmcluster.flows.columns.inference.by_sample import Guess
from swarmcluster.flows.columns.inference.classes import class_separator, class_words
from swarmcluster.flows.columns.inference.decimal_marks import with_decimal_marks
from swarmcluster.flows.columns.inference.guesses import (
    default_id,
    described_columns,
    described_kinds,
    guess_columns,
    is_filler,
)
from swarmcluster.flows.columns.inference.stored_layout import layout_like
from swarmcluster.flows.columns.kinds import encoder_classes
from swarmcluster.storage.errors import InputError
from swarmcluster.storage.options import InputOptions
from swarmcluster.storage.readers.documents import ID as FILE
from swarmcluster.storage.readers.documents import TEXT
from swarmcluster.storage.readers.exclusion import is_excluded
from swarmcluster.storage.readers.names import find_spelling, match_names
from swarmcluster.storage.readers.schema import FileSchema
from swarmcluster.storage.table.layout import EXCLUDED, Feature, Layout, find_column
from swarmcluster.storage.wording import listed

_ROLES = ("id", "truth", "text", "weight")
_VECTORS = "vector", "bits"
_Sample = dict[str, pa.Array]


@dataclass(frozen=True)
class ColumnRules:
    """The `LayoutRules` for a user's options. `like` is a stored run's layout, which is kept."""

    options: InputOptions
    like: Layout | None = None
    # What a refit's previous run had. Today's input may lack these columns.
    earlier_id: str | None = None
    earlier_exclude: Sequence[str] = ()

    def layout(self, sample: _Sample, excluded: Sequence[str], schema: FileSchema) -> Layout:
        """Choose the layout for a sample of each column but the `excluded` ones."""
        _check_excluded(excluded, sample, self.options)
        layout = self._roles(sample, excluded, schema)
        if self.like is not None:
            layout = layout_like(self.like, layout, sample, schema, self.options)
        else:
            layout = _with_features(layout, sample, schema, self)
        return with_decimal_marks(layout, sample, schema, self.options.decimal, self.like)

    def _roles(self, sample: _Sample, excluded: Sequence[str], schema: FileSchema) -> Layout:
        """A layout without features: the ID, truth, text and weight, and what the file says."""
        usual = {"id": FILE, "text": TEXT} if schema.is_documents else {"id": schema.id_column}
        roles: dict[str, Any] = {role: name for role, name in usual.items() if name in sample}
        for role in ("id", "truth") if self.like else ("id", "truth", "weight"):
            if (name := getattr(self.options, role)) is not None:
                roles[role] = find_column(name, sample, f"--{role}", schema.name)
        if self.options.text is not None and not self.like:
            roles["text"], *roles["more_text"] = _text_columns(self.options, sample, schema.name)
        return Layout(
            **roles,
            truth_separator=class_separator(sample[roles["truth"]]) if "truth" in roles else None,
            left_out=dict.fromkeys(excluded, EXCLUDED),
            chosen=self.options.columns is not None,
            steps=list(schema.steps),
            cofactor=schema.cofactor,
            basis=self.like.basis if self.like else schema.basis,
        )


def _text_columns(options: InputOptions, known: Collection[str], file: str) -> list[str]:
    """The columns that `--text` names: the one with that whole name, or else each of a list."""
    whole = [options.text] if isinstance(options.text, str) else []
    names = match_names(whole, known) or options.text_columns
    return list(dict.fromkeys(find_column(name, known, "--text", file) for name in names))


def _with_features(
    layout: Layout, sample: _Sample, schema: FileSchema, rules: ColumnRules
) -> Layout:
    """Choose which of the other columns are clustered, which are described and which left out."""
    options = rules.options
    file = schema.name
    known = dict.fromkeys([*sample, *layout.left_out, *schema.unread])
    named = [find_column(name, sample, "--describe", file) for name in options.describe]
    unwanted = {*named, *match_names(options.exclude, known).values()}
    for name in options.exclude:
        is_met = any(is_excluded(column, [name]) for column in layout.left_out)
        if not is_met and name not in rules.earlier_exclude:
            find_column(name, known, "--exclude", file)
    given = {find_column(name, known, "--kind", file): kind for name, kind in options.kinds.items()}
    found = guess_columns(layout, sample, schema)
    _check_free(named, "--describe", found, layout)
    _check_free(given, "--kind", found, layout)
    found |= {
        name: _as_given(name, kind, found[name], sample[name]) for name, kind in given.items()
    }
    if layout.id is None:
        free = [name for name in found if name not in unwanted and name not in given]
        same = find_spelling(rules.earlier_id, free)
        layout = replace(layout, id=same or default_id(found, unwanted))

    if options.columns is not None:
        chosen = [find_column(name, known, "--columns", file) for name in options.columns]
        used = _named_features([name for name in chosen if name not in unwanted], found, layout)
        layout = replace(layout, id=None if layout.id in used else layout.id)
    else:
        used = [] if layout.text else _default_features(found, unwanted | {layout.id}, given)
    used_names = set(used)
    reasons = {
        name: _why_left_out(name, guess, layout, named)
        for name, guess in found.items()
        if name not in used_names and name != layout.id and not is_filler(name, guess, schema)
    }
    for name in sorted(given.keys() & reasons.keys()):
        raise InputError(
            f"{name!r} has a --kind, but is not clustered: it is {reasons[name]}. "
            "Name it in --columns and not in --describe, or give it no kind."
        )
    left_out = reasons | layout.left_out
    if not used and not layout.text:
        causes = listed(f"{name!r} ({why})" for name, why in left_out.items())
        raise InputError(
            f"{file} has no column to cluster{causes and '. Left out: '}{causes}. "
            "Give --text COLUMN for documents, or --columns to use such columns all the same."
        )

    features, kinds = _features({name: found[name] for name in used})
    layout = replace(layout, features=features, kinds=kinds, given=[*given], left_out=left_out)
    raw = [feature.name for feature in features if feature.form == "raw"]
    orders = {name: schema.orders[name] for name in raw if name in schema.orders}
    layout = replace(layout, raw_widths={name: found[name].width for name in raw}, orders=orders)
    described = described_columns([*reasons], named, found, sample)
    layout = replace(layout, described=described, kinds=kinds | described_kinds(described, found))
    return replace(layout, words=class_words(sample, layout.levelled))


def _check_excluded(excluded: Sequence[str], kept: Collection[str], options: InputOptions) -> None:
    """Refuse a column that `--exclude` and another option both name."""
    uses = [(role, getattr(options, role)) for role in _ROLES if role != "text"]
    uses += [("text", name) for name in options.text_names]
    for flag, name in [*uses, *(("describe", name) for name in options.describe)]:
        if name is not None and name not in kept and is_excluded(name, excluded):
            raise InputError(
                f"{name!r} is named by --exclude, so it cannot be in --{flag} too. "
                f"--{flag} alone keeps it from being a feature."
            )


def _check_free(named: Collection[str], flag: str, found: dict[str, Guess], layout: Layout) -> None:
    """Refuse a column that `flag` names if it is excluded or has a role, such as the ID."""
    for name in named:
        if name not in found:
            unread = "exclude" if name in layout.left_out else "columns"
            unread = "text" if name in layout.more_text else unread
            role = next((one for one in _ROLES if getattr(layout, one) == name), unread)
            raise InputError(f"{name!r} is named by --{role}, so it cannot be in {flag} too.")


def _as_given(name: str, kind: str, guess: Guess, sample: pa.Array) -> Guess:
    """Replace a guess by the kind that the user gives, or refuse one that the column cannot be."""
    possible = [one for one, encoder in encoder_classes().items() if encoder.can_be_given]
    if kind not in possible:
        raise InputError(
            f"The kind of {name!r} can be {listed(possible, len(possible))}, not {kind!r}."
        )
    holds_vectors = guess.kind in ("vector", "sparse")
    if kind == "vector" and guess.kind in ("bits", "flags"):
        return guess._replace(kind="bits")
    if kind == "vector" and not holds_vectors:
        raise InputError(f"{name!r} cannot be a vector: its cells are no lists of numbers.")
    if holds_vectors and kind not in ("vector", "tags"):
        raise InputError(f"{name!r} cannot be a {kind}: its cells are lists of numbers.")
    if kind == "vector":
        return Guess(guess.kind, None, guess.width)
    if kind == "number" and guess.kind in ("quantity", "duration"):
        kind = guess.kind
    width = encoder_classes()[kind].likely_width(sample)
    return Guess(kind, None, width, plain=guess.plain or guess)


def _default_features(
    found: dict[str, Guess], unwanted: Collection[str | None], given: Collection[str]
) -> list[str]:
    """The columns that are clustered when `--columns` names none."""
    usable = {n: one for n, one in found.items() if one.reason is None and n not in unwanted}
    if sparse := [name for name, guess in usable.items() if guess.kind == "sparse"]:
        return sparse
    vectors = {name: guess.width for name, guess in usable.items() if guess.kind in _VECTORS}
    # The few numbers beside an embedding describe its row, and in their own units would swamp it.
    if sum(vectors.values()) > len(usable):
        return [name for name in usable if name in vectors or name in given]
    return [*usable]


def _named_features(chosen: list[str], found: dict[str, Guess], layout: Layout) -> list[str]:
    """The columns that `--columns` names, once each. Refuses one that cannot be clustered."""
    chosen = [name for name in dict.fromkeys(chosen) if name not in layout.texts]
    for name in chosen:
        if name not in found:
            role = next((r for r in ("id", "truth", "weight") if getattr(layout, r) == name), None)
            if role is None:  # a matrix is read only under its exact name
                raise InputError(f"Write {name!r} in --columns exactly so.")
            raise InputError(f"{name!r} is the --{role} column, so it cannot be in --columns too.")
        if found[name].kind is None:
            raise InputError(
                f"{name!r} is {found[name].reason}, which cannot be clustered. "
                "Derive numbers from it, or take it out of --columns."
            )
        if found[name].kind == "sparse" and len(chosen) > 1:
            raise InputError(f"The sparse {name} cannot be clustered with others.")
    return chosen


def _features(used: dict[str, Guess]) -> tuple[list[Feature], dict[str, str]]:
    """The features for some columns, and the kinds of those whose form does not say it."""
    encoders = encoder_classes()
    widths = {"category": 0, "raw": 0, "number": 1}
    features, kinds = [], {}
    for name, guess in used.items():
        encoder = encoders[str(guess.kind)]
        form = "number" if encoder.keeps_numbers and _are_numbers(guess) else encoder.form
        features.append(Feature(name, form, widths.get(form, guess.width)))
        if guess.kind != form:
            kinds[name] = str(guess.kind)
    return features, kinds


def _are_numbers(guess: Guess) -> bool:
    """Whether a column of a recognised or given kind holds nothing but numbers."""
    return guess.plain is not None and guess.plain.kind == "number" and not guess.plain.has_words


def _why_left_out(name: str, guess: Guess, layout: Layout, described: list[str]) -> str:
    """The reason that the summary gives for a column that is not clustered."""
    if name in described:
        return "only described"
    if layout.chosen:
        return "not in --columns"
    return guess.reason or ("beside the text" if layout.text else "beside a vector")
