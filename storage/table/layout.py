"""The role of each column: the user's choices, and defaults for the rest."""

import difflib
import re
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import pyarrow as pa

from swarmcluster.storage.errors import InputError
from swarmcluster.storage.options import InputOptions
from swarmcluster.storage.readers import values
from swarmcluster.storage.readers.annotated import ANNOTATION
from swarmcluster.storage.readers.channels import SCATTER, VIABILITY
from swarmcluster.storage.readers.documents import FOLDER, TEXT, DocumentReader
from swarmcluster.storage.readers.documents import ID as FILE
from swarmcluster.storage.readers.matrices import COLUMN
from swarmcluster.storage.readers.names import match_names
from swarmcluster.storage.readers.reader import Reader
from swarmcluster.storage.table import column_kinds as kinds
from swarmcluster.storage.table.classes import class_separator, class_words
from swarmcluster.storage.table.column_kinds import Kind, kind_of
from swarmcluster.storage.wording import listed

EXCLUDED = "excluded"
_ROLES = ("id", "truth", "text", "weight")
_PARTITION_KEY = "a partition key"
_DESCRIBING = (None, kinds.LABEL, _PARTITION_KEY, ANNOTATION, SCATTER, VIABILITY)
_MOST_DESCRIBED = 100  # beside those that the user names


class Feature(NamedTuple):
    """A column that is clustered, or described."""

    name: str
    kind: str  # "number", "vector", "sparse" or "category"
    width: int  # how many columns of the table's features it takes; none if it is a category


@dataclass(frozen=True)
class Layout:
    """The roles of the input's columns."""

    features: list[Feature] = field(default_factory=list)
    id: str | None = None
    text: str | None = None
    weight: str | None = None
    truth: str | None = None
    truth_separator: str | None = None  # between the classes of one row, if it is text
    # By column, the words such as NA that are classes there, and no gaps.
    words: dict[str, list[str]] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)  # and why
    chosen: bool = False  # the user named the features
    # Numbers and categories that are profiled, but no features. Those of `--describe` come first.
    described: list[Feature] = field(default_factory=list)
    # As the `Reader` of the first file has them. A prediction has the fitted run's basis.
    steps: list[str] = field(default_factory=list)
    cofactor: float | None = None
    basis: str | None = None

    @property
    def width(self) -> int:
        """The number of numeric values in a row."""
        return sum(feature.width for feature in self.features)

    @property
    def by_words(self) -> bool:
        """Whether the text is what is clustered. Beside features, it only gives keywords."""
        return not self.features

    @property
    def is_cytometry(self) -> bool:
        """Whether the rows are a cytometer's events, and the features its markers."""
        return self.cofactor is not None

    @property
    def sparse(self) -> bool:
        return any(feature.kind == "sparse" for feature in self.features)

    @cached_property
    def numeric(self) -> frozenset[str]:
        return frozenset(feature.name for feature in self.features if feature.width)

    @cached_property
    def categories(self) -> list[str]:
        return [feature.name for feature in self.features if feature.kind == "category"]

    @cached_property
    def described_numbers(self) -> list[str]:
        return [column.name for column in self.described if column.kind == "number"]

    @cached_property
    def levelled(self) -> list[str]:
        """The columns whose distinct values are stored: the truth, and all categories."""
        described = [column.name for column in self.described if column.kind == "category"]
        return [*filter(None, [self.truth]), *self.categories, *described]

    @property
    def needed(self) -> list[str]:
        """The columns that every file must have."""
        roles = self.id, self.text, self.weight, self.truth
        return [*filter(None, roles), *(feature.name for feature in self.features)]

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        layout = cls(**stored)
        features, described = (
            [Feature(*one) for one in its] for its in (layout.features, layout.described)
        )
        return replace(layout, features=features, described=described)


def find_column(name: str, known: Collection[str], flag: str, place: str) -> str:
    """The column that the user means, or an error that suggests one."""
    if name in known:
        return name
    if found := match_names([name], known):
        return found[name]
    close = difflib.get_close_matches(name, list(known), n=1)
    hint = f"Did you mean {close[0]!r}?" if close else f"It has {listed(map(repr, known))}."
    raise InputError(f"{place} has no column {name!r}, which {flag} names. {hint}")


def choose_layout(
    sample: dict[str, pa.Array],
    excluded: Sequence[str],
    reader: Reader,
    options: InputOptions,
    like: Layout | None,
) -> Layout:
    """The layout for a sample of each column but the `excluded` ones.

    `like` is a stored run's, whose features are kept.
    """
    place = reader.file.name
    _check_excluded(excluded, sample, options)
    roles: dict[str, Any] = {
        role: find_column(name, sample, f"--{role}", place)
        for role in (("id", "truth") if like else _ROLES)
        if (name := getattr(options, role)) is not None
    }
    usual = {"id": FILE, "text": TEXT} if isinstance(reader, DocumentReader) else {}
    usual = usual or {"id": reader.id_column or ""}
    roles = {role: name for role, name in usual.items() if name in sample} | roles
    layout = Layout(
        **roles,
        left_out=dict.fromkeys(excluded, EXCLUDED),
        chosen=options.columns is not None,
        steps=reader.steps,
        cofactor=reader.cofactor,
        basis=like.basis if like else reader.basis,
    )
    if layout.truth is not None:
        layout = replace(layout, truth_separator=class_separator(sample[layout.truth]))
    if like:
        return _layout_like(like, layout, sample, reader, options)
    named = [find_column(name, sample, "--describe", place) for name in options.describe]
    known = dict.fromkeys([*sample, *excluded, *reader.unread])
    unwanted = {*named, *(find_column(name, known, "--exclude", place) for name in options.exclude)}
    found = _kinds_of_others(layout, sample, reader)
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
        if name not in used and name != layout.id and not _is_filler(name, kind, reader)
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
    layout: Layout, sample: dict[str, pa.Array], reader: Reader
) -> dict[str, Kind]:
    """The kind of each column that has no role in `layout`, in the input's order."""
    taken = set(layout.needed)
    return {name: _kind(name, one, reader) for name, one in sample.items() if name not in taken}


def _kind(name: str, sample: pa.Array, reader: Reader) -> Kind:
    if reader.sparse_width is not None and values.is_sparse(sample.type):
        return Kind("sparse", None, reader.sparse_width)
    if reader.cofactor is not None and name in reader.reasons:  # whatever its values look like
        return Kind("number", reader.reasons[name])
    kind = kind_of(name, sample)
    if name in reader.categories and kind.use == "number":
        kind = Kind("category")
    if name in reader.reasons:
        return kind._replace(reason=kind.reason or reader.reasons[name])
    if name in reader.file.partition and kind.use:
        return Kind("category", _PARTITION_KEY)
    if name in reader.index_columns and kind.reason not in (kinds.ID, kinds.DATE):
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


def _is_filler(name: str, kind: Kind, reader: Reader) -> bool:
    """Whether the reader made a column up, as it does after a trailing separator."""
    if isinstance(reader, DocumentReader):
        return name == FOLDER
    return kind.reason == kinds.EMPTY and bool(re.fullmatch(r"column_\d+", name))


def _layout_like(
    like: Layout, roles: Layout, sample: dict[str, pa.Array], reader: Reader, options: InputOptions
) -> Layout:
    """A stored run's features, found by name in new files."""
    wanted = [*(feature.name for feature in like.features), *filter(None, [like.text, like.id])]
    here = match_names(wanted, sample)
    if roles.text and like.text:  # documents have one name for their text
        here[like.text] = roles.text
    if like.sparse or (reader.sparse_width is not None and not reader.is_nested):
        if [feature[1:] for feature in like.features] != [("sparse", reader.sparse_width)]:
            form = "sparse" if like.sparse else "dense"
            raise reader.error(f"the run was fitted on {form} rows of {like.width:,} columns.")
    elif [feature.kind for feature in like.features] == ["vector"]:
        vectors = [name for name, column in sample.items() if values.is_list(column.type)]
        if len(vectors) == 1 and COLUMN in (vectors[0], like.features[0].name):
            here[like.features[0].name] = vectors[0]  # an array has no name to match
    optional = {like.id} if like.by_words else {like.id, like.text}
    lacking = [name for name in wanted if name not in here and name not in optional]
    if lacking and reader.fixed_columns:
        raise reader.error(
            f"it lacks {listed(map(repr, lacking))}, which the run was fitted on. "
            f"It has {listed(map(repr, sample))}."
        )
    if not here.keys() - optional:
        raise reader.error(f"it has none of the run's columns: {listed(map(repr, wanted))}.")
    layout = replace(
        roles,
        features=[f._replace(name=here.get(f.name, f.name)) for f in like.features],
        id=roles.id or here.get(like.id or ""),
        text=here.get(like.text or ""),
        chosen=True,
    )
    others = _kinds_of_others(layout, sample, reader)
    layout = replace(layout, id=layout.id or _default_id(others, set()))
    unused = [n for n, kind in others.items() if n != layout.id and not _is_filler(n, kind, reader)]
    described = _described(unused, [*match_names(options.describe, unused).values()], others)
    left_out = dict.fromkeys(unused, "not used by the run") | layout.left_out
    layout = replace(layout, left_out=left_out, described=described)
    fitted = {here.get(name, name): like.words.get(name, []) for name in like.categories}
    return replace(layout, words=class_words(sample, layout.levelled) | fitted)
