"""Choose the role of each column: the user's choices, and defaults for the rest."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from swarmcluster.flows.columns import infer as kinds
from swarmcluster.flows.columns.classes import class_separator, class_words
from swarmcluster.flows.columns.infer import Kind, kind_of
from swarmcluster.storage.errors import InputError
from swarmcluster.storage.options import InputOptions
from swarmcluster.storage.readers import values
from swarmcluster.storage.readers.annotated import ANNOTATION
from swarmcluster.storage.readers.channels import SCATTER, VIABILITY
from swarmcluster.storage.readers.documents import FOLDER, TEXT
from swarmcluster.storage.readers.documents import ID as FILE
from swarmcluster.storage.readers.matrices import COLUMN
from swarmcluster.storage.readers.names import match_names
from swarmcluster.storage.readers.schema import FileSchema
from swarmcluster.storage.table.layout import EXCLUDED, Feature, Layout, find_column
from swarmcluster.storage.wording import listed

_ROLES = ("id", "truth", "text", "weight")
_PARTITION_KEY = "a partition key"
_DESCRIBING = (None, kinds.LABEL, _PARTITION_KEY, ANNOTATION, SCATTER, VIABILITY)
_MOST_DESCRIBED = 100  # beside those that the user names


@dataclass(frozen=True)
class ColumnRules:
    """The `LayoutRules` for a user's options. `like` is a stored run's layout."""

    options: InputOptions
    like: Layout | None = None

    def layout(
        self, sample: dict[str, pa.Array], excluded: Sequence[str], schema: FileSchema
    ) -> Layout:
        return choose_layout(sample, excluded, schema, self.options, self.like)

    def with_late_columns(self, layout: Layout, late: dict[str, pa.Array]) -> Layout:
        reasons = dict(layout.left_out)
        for name, column in sorted(late.items()):
            if reasons.get(name, kinds.EMPTY) == kinds.EMPTY:
                reasons[name] = kind_of(name, column).reason or "mostly empty"
        return replace(layout, left_out=reasons)


def choose_layout(
    sample: dict[str, pa.Array],
    excluded: Sequence[str],
    schema: FileSchema,
    options: InputOptions,
    like: Layout | None,
) -> Layout:
    """The layout for a sample of each column but the `excluded` ones.

    `like` is a stored run's, whose features are kept.
    """
    place = schema.name
    _check_excluded(excluded, sample, options)
    roles: dict[str, Any] = {
        role: find_column(name, sample, f"--{role}", place)
        for role in (("id", "truth") if like else _ROLES)
        if (name := getattr(options, role)) is not None
    }
    usual = {"id": FILE, "text": TEXT} if schema.is_documents else {}
    usual = usual or {"id": schema.id_column or ""}
    roles = {role: name for role, name in usual.items() if name in sample} | roles
    layout = Layout(
        **roles,
        left_out=dict.fromkeys(excluded, EXCLUDED),
        chosen=options.columns is not None,
        steps=list(schema.steps),
        cofactor=schema.cofactor,
        basis=like.basis if like else schema.basis,
    )
    if layout.truth is not None:
        layout = replace(layout, truth_separator=class_separator(sample[layout.truth]))
    if like:
        return _layout_like(like, layout, sample, schema, options)
    named = [find_column(name, sample, "--describe", place) for name in options.describe]
    known = dict.fromkeys([*sample, *excluded, *schema.unread])
    unwanted = {*named, *(find_column(name, known, "--exclude", place) for name in options.exclude)}
    found = _kinds_of_others(layout, sample, schema)
    if layout.id is None:
        layout = replace(layout, id=_default_id(found, unwanted))
    _check_described(named, found, layout)
    if options.columns is not None:
        names = [find_column(name, known, "--columns", place) for name in options.columns]
        used = _named_features([name for name in names if name not in unwanted], found, layout)
        layout = replace(layout, id=None if layout.id in used else layout.id)
    else:
        used = {} if layout.text else _default_features(found, unwanted)
    features = [_feature(name, found[name]) for name in used]
    left_out = {
        name: _reason_left_out(name, kind, layout, named)
        for name, kind in found.items()
        if name not in used and name != layout.id and not _is_filler(name, kind, schema)
    } | layout.left_out
    if not features and not layout.text:
        causes = listed(f"{name!r} ({why})" for name, why in left_out.items())
        raise InputError(
            f"{place} has no column to cluster{causes and '. Left out: '}{causes}. "
            "Give --text COLUMN for documents, or --columns to use such columns all the same."
        )
    described = _described([name for name in left_out if name in found], named, found)
    layout = replace(layout, features=features, left_out=left_out, described=described)
    return replace(layout, words=class_words(sample, layout.levelled))


def _check_excluded(excluded: Sequence[str], kept: Collection[str], options: InputOptions) -> None:
    uses = [(role, getattr(options, role)) for role in _ROLES]
    for flag, name in [*uses, *(("describe", name) for name in options.describe)]:
        if name is not None and name not in kept and match_names([name], excluded):
            raise InputError(
                f"{name!r} is named by --exclude, so it cannot be in --{flag} too. "
                f"--{flag} alone keeps it from being a feature."
            )


def _check_described(named: list[str], found: dict[str, Kind], layout: Layout) -> None:
    for name in named:
        if name not in found:
            role = next(one for one in _ROLES if getattr(layout, one) == name)
            raise InputError(f"{name!r} is named by --{role}, so it cannot be in --describe too.")


def _described(unused: list[str], named: list[str], found: dict[str, Kind]) -> list[Feature]:
    """The named columns, then the others that are numbers or categories, but no IDs or dates."""
    others = [name for name in unused if found[name].reason in _DESCRIBING]
    uses = {name: found[name].use for name in [*named, *others[:_MOST_DESCRIBED]]}
    # A label is a category, even if it is written as a number.
    uses |= {name: "category" for name in uses if found[name].reason == kinds.LABEL}
    return [
        Feature(name, use, int(use == "number"))
        for name, use in uses.items()
        if use in ("number", "category")
    ]


def _kinds_of_others(
    layout: Layout, sample: dict[str, pa.Array], schema: FileSchema
) -> dict[str, Kind]:
    """The kind of each column that has no role in `layout`, in the input's order."""
    taken = set(layout.needed)
    return {name: _kind(name, one, schema) for name, one in sample.items() if name not in taken}


def _kind(name: str, sample: pa.Array, schema: FileSchema) -> Kind:
    if schema.sparse_width is not None and values.is_sparse(sample.type):
        return Kind("sparse", None, schema.sparse_width)
    if schema.cofactor is not None and name in schema.reasons:  # whatever its values look like
        return Kind("number", schema.reasons[name])
    kind = kind_of(name, sample)
    if name in schema.categories and kind.use == "number":
        kind = Kind("category")
    if name in schema.reasons:
        return kind._replace(reason=kind.reason or schema.reasons[name])
    if name in schema.partition_keys and kind.use:
        return Kind("category", _PARTITION_KEY)
    if name in schema.index_columns and kind.reason not in (kinds.ID, kinds.DATE):
        reason = kinds.INDEX if name.startswith("__") else kinds.ID
        return kind._replace(reason=reason, distinct=True)
    return kind


def _default_id(found: dict[str, Kind], unwanted: set[str]) -> str | None:
    """The first ID column that tells rows apart; one that is called an ID goes first."""
    ids = [n for n, kind in found.items() if kind.reason == kinds.ID and kind.distinct]
    return max((n for n in ids if n not in unwanted), key=kinds.is_named_as_id, default=None)


def _default_features(found: dict[str, Kind], unwanted: set[str]) -> dict[str, None]:
    usable = {n: kind for n, kind in found.items() if kind.reason is None and n not in unwanted}
    if sparse := [name for name, kind in usable.items() if kind.use == "sparse"]:
        return dict.fromkeys(sparse)
    vectors = {n: kind.width for n, kind in usable.items() if kind.use == "vector"}
    # The few numbers beside an embedding describe its row, and in their own units would swamp it.
    return dict.fromkeys(vectors if sum(vectors.values()) > len(usable) else usable)


def _named_features(names: list[str], found: dict[str, Kind], layout: Layout) -> dict[str, None]:
    names = [name for name in names if name != layout.text]
    for name in names:
        if name not in found:
            role = next((r for r in ("id", "truth", "weight") if getattr(layout, r) == name), None)
            if role is None:  # a matrix is read only under its exact name
                raise InputError(f"Write {name!r} in --columns exactly so.")
            raise InputError(f"{name!r} is the --{role} column, so it cannot be in --columns too.")
        if found[name].use is None:
            raise InputError(
                f"{name!r} is {found[name].reason}, which cannot be clustered. "
                "Derive numbers from it, or take it out of --columns."
            )
        if found[name].use == "sparse" and len(set(names)) > 1:
            raise InputError(f"The sparse {name} cannot be clustered with others.")
    return dict.fromkeys(names)


def _feature(name: str, kind: Kind) -> Feature:
    return Feature(name, str(kind.use), 0 if kind.use == "category" else kind.width)


def _reason_left_out(name: str, kind: Kind, layout: Layout, named: list[str]) -> str:
    if name in named:
        return "only described"
    if layout.chosen:
        return "not in --columns"
    return kind.reason or ("beside the text" if layout.text else "beside a vector")


def _is_filler(name: str, kind: Kind, schema: FileSchema) -> bool:
    """Whether the schema made a column up, as it does after a trailing separator."""
    if schema.is_documents:
        return name == FOLDER
    return kind.reason == kinds.EMPTY and bool(re.fullmatch(r"column_\d+", name))


def _layout_like(
    like: Layout,
    roles: Layout,
    sample: dict[str, pa.Array],
    schema: FileSchema,
    options: InputOptions,
) -> Layout:
    """A stored run's features, found by name in new files."""
    wanted = [*(feature.name for feature in like.features), *filter(None, [like.text, like.id])]
    here = match_names(wanted, sample)
    if roles.text and like.text:  # documents have one name for their text
        here[like.text] = roles.text
    if like.sparse or (schema.sparse_width is not None and not schema.is_nested):
        if [feature[1:] for feature in like.features] != [("sparse", schema.sparse_width)]:
            form = "sparse" if like.sparse else "dense"
            raise schema.error(f"the run was fitted on {form} rows of {like.width:,} columns.")
    elif [feature.form for feature in like.features] == ["vector"]:
        vectors = [name for name, column in sample.items() if values.is_list(column.type)]
        if len(vectors) == 1 and COLUMN in (vectors[0], like.features[0].name):
            here[like.features[0].name] = vectors[0]  # an array has no name to match
    optional = {like.id} if like.by_words else {like.id, like.text}
    lacking = [name for name in wanted if name not in here and name not in optional]
    if lacking and schema.fixed_columns:
        raise schema.error(
            f"it lacks {listed(map(repr, lacking))}, which the run was fitted on. "
            f"It has {listed(map(repr, sample))}."
        )
    if not here.keys() - optional:
        raise schema.error(f"it has none of the run's columns: {listed(map(repr, wanted))}.")
    layout = replace(
        roles,
        features=[f._replace(name=here.get(f.name, f.name)) for f in like.features],
        id=roles.id or here.get(like.id or ""),
        text=here.get(like.text or ""),
        chosen=True,
    )
    others = _kinds_of_others(layout, sample, schema)
    layout = replace(layout, id=layout.id or _default_id(others, set()))
    unused = [n for n, kind in others.items() if n != layout.id and not _is_filler(n, kind, schema)]
    described = _described(unused, [*match_names(options.describe, unused).values()], others)
    left_out = dict.fromkeys(unused, "not used by the run") | layout.left_out
    layout = replace(layout, left_out=left_out, described=described)
    fitted = {here.get(name, name): like.words.get(name, []) for name in like.categories}
    return replace(layout, words=class_words(sample, layout.levelled) | fitted)
