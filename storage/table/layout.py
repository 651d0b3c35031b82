"""The role that each of the input's columns has in a stored table."""

import difflib
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol, Self

import pyarrow as pa

from swarmcluster.storage.errors import InputError
from swarmcluster.storage.options import InputOptions
from swarmcluster.storage.readers.names import match_names
from swarmcluster.storage.readers.schema import FileSchema
from swarmcluster.storage.wording import listed

EXCLUDED = "excluded"


class Feature(NamedTuple):
    """A column that is clustered or described, and the form in which the table keeps it.

    A "number", a "vector" or a "sparse" vector is kept in the table's array of features. A
    "category" is kept with the list of its distinct values, and a "raw" column as it was read.
    """

    name: str
    form: str
    width: int  # how many columns of the array of features it takes; 0 if it is not kept there


@dataclass(frozen=True)
class Layout:
    """The roles of the input's columns."""

    features: list[Feature] = field(default_factory=list)
    id: str | None = None
    text: str | None = None
    more_text: list[str] = field(default_factory=list)  # the columns that go on after `text`
    weight: str | None = None
    truth: str | None = None
    truth_separator: str | None = None  # between the classes of one row, if it is text
    # By column, the words such as NA that are classes there, and no gaps.
    words: dict[str, list[str]] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)  # and why
    chosen: bool = False  # the user named the features
    # Columns that are profiled, but no features. Those of `--describe` come first.
    described: list[Feature] = field(default_factory=list)
    # As the `FileSchema` of the first file has them. A prediction has the fitted run's basis.
    steps: list[str] = field(default_factory=list)
    cofactor: float | None = None
    basis: str | None = None
    # The kind of each column whose form does not say it. Storage only keeps these names.
    kinds: dict[str, str] = field(default_factory=dict)
    given: list[str] = field(default_factory=list)  # the features whose kind the user has set
    joined: list[str] = field(default_factory=list)  # the columns that come from `--join`
    # If the rows are a log's entities: how they were made, and the weights of some features.
    recipe: dict[str, Any] | None = None
    weights: dict[str, float] = field(default_factory=dict)
    # For raw features: about how many numbers each becomes, and any order that the file declares.
    raw_widths: dict[str, int] = field(default_factory=dict)
    orders: dict[str, list[str]] = field(default_factory=dict)
    # The decimal mark that the input shows, and that of each raw column which has numbers in it.
    decimal: str | None = None
    decimals: dict[str, str] = field(default_factory=dict)

    @property
    def width(self) -> int:
        """The number of numeric values in a row."""
        return sum(feature.width for feature in self.features)

    @property
    def texts(self) -> list[str]:
        """The columns that make up a document, in their order."""
        return [self.text, *self.more_text] if self.text else []

    def with_texts(self, names: Sequence[str]) -> Self:
        """The layout with these columns as its `texts`."""
        distinct = list(dict.fromkeys(names))
        return replace(self, text=distinct[0] if distinct else None, more_text=distinct[1:])

    @property
    def raw_width(self) -> int:
        """About how many numbers the raw features of a row become."""
        return sum(self.raw_widths.get(name, 1) for name, form, _ in self.features if form == "raw")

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
        """Whether the features are the rows of a sparse matrix."""
        return any(feature.form == "sparse" for feature in self.features)

    @cached_property
    def numeric(self) -> frozenset[str]:
        """The names of the features that are kept as numbers."""
        return frozenset(feature.name for feature in self.features if feature.width)

    @cached_property
    def categories(self) -> list[str]:
        """The names of the features that are categories."""
        return [feature.name for feature in self.features if feature.form == "category"]

    @cached_property
    def described_numbers(self) -> list[str]:
        """The names of the described columns that are numbers."""
        return [column.name for column in self.described if column.form == "number"]

    @cached_property
    def levelled(self) -> list[str]:
        """The columns whose distinct values are stored: the truth, and all categories."""
        described = [column.name for column in self.described if column.form == "category"]
        return [*filter(None, [self.truth]), *self.categories, *described]

    @property
    def needed(self) -> list[str]:
        """The columns that every file must have."""
        roles = self.id, *self.texts, self.weight, self.truth
        return [*filter(None, roles), *(feature.name for feature in self.features)]

    def to_json(self) -> dict[str, Any]:
        """The layout as plain values."""
        return asdict(self)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        """Make the layout that `to_json` gave these values for."""
        layout = cls(**stored)
        features, described = (
            [Feature(*one) for one in its] for its in (layout.features, layout.described)
        )
        return replace(layout, features=features, described=described)


class LayoutRules(Protocol):
    """Decides what the columns mean. Storage keeps them by their form, and decides nothing."""

    @property
    def options(self) -> InputOptions:
        """What the user has said about the input."""

    @property
    def like(self) -> Layout | None:
        """The stored layout whose features the input must have, or None in a fit."""

    def layout(
        self, sample: dict[str, pa.Array], excluded: Sequence[str], schema: FileSchema
    ) -> Layout:
        """The layout for a sample of each column but the `excluded` ones.

        `schema` is the first file's, with the rows of all files as its `n_rows`.
        """


def find_column(name: str, known: Collection[str], flag: str, place: str) -> str:
    """The column that the user means, or an error that suggests one."""
    if name in known:
        return name
    if found := match_names([name], known):
        return found[name]
    close = difflib.get_close_matches(name, list(known), n=1)
    hint = f"Did you mean {close[0]!r}?" if close else f"It has {listed(map(repr, known))}."
    raise InputError(f"{place} has no column {name!r}, which {flag} names. {hint}")
