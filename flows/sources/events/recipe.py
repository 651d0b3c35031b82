"""The recipe that a run keeps of its log, and what the user's options make of its figures."""

from collections.abc import Collection, Iterable
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple, Self

from swarmcluster.flows.job import Job
from swarmcluster.flows.sources.events.figures import Figure
from swarmcluster.flows.sources.events.roles import Roles, clock_and_order
from swarmcluster.storage.errors import InputError
from swarmcluster.storage.options import InputOptions
from swarmcluster.storage.readers.names import find_spelling, match_names
from swarmcluster.storage.table.layout import Layout
from swarmcluster.storage.table.reading import FirstLook
from swarmcluster.storage.wording import listed

_BY_RATIO = ("frequency", "total", "events", "distinct", "per order")


@dataclass(frozen=True)
class Recipe:
    """All that it takes to make the same figures of another day's events."""

    roles: Roles
    order: str | None  # of dates such as 1/2/2024, if the log had such
    earliest: int  # the time of the first event that counted
    latest: int  # from which recency and the window count back
    figures: list[Figure]

    def to_json(self) -> dict[str, Any]:
        """The recipe as plain values."""
        return asdict(self)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        """Make the recipe that `to_json` gave these values for."""
        figures = [Figure(*one) for one in stored["figures"]]
        return replace(cls(**stored), roles=Roles(**stored["roles"]), figures=figures)


def recipe_to_follow(
    earlier: Layout | None, job: Job, look: FirstLook, *, must: bool
) -> Recipe | None:
    """The recipe of an earlier run, if today's log has the columns for that run's features.

    If it lacks some, and the recipe `must` be followed, that is an InputError.
    """
    if earlier is None or earlier.recipe is None:
        return None
    recipe = Recipe.from_json(earlier.recipe)
    roles, features = recipe.roles, {one.name for one in earlier.features}
    if job.time and not find_spelling(clock_and_order(job.time)[0], [roles.clock or ""]):
        raise InputError(f"The run's clock is {roles.clock!r}, so --time cannot name another.")
    used = [one.column for one in recipe.figures if one.name in features and one.column]
    needed = [roles.per, *filter(None, [roles.clock])]
    needed += [name for column in used for name in roles.derived.get(column, [column])]
    here = match_names(dict.fromkeys(needed), look.sample)
    lacking = [name for name in dict.fromkeys(needed) if name not in here]
    if lacking and must:
        raise look.schema.error(
            f"it lacks {listed(map(repr, lacking))}, which the run's log had. "
            f"It has {listed(map(repr, look.sample))}."
        )
    return None if lacking else recipe


class Selection(NamedTuple):
    """The names of the columns to cluster, with the weights of those that do not count in full."""

    columns: list[str]
    weights: dict[str, float]


def select(figures: list[Figure], options: InputOptions, joined: Collection[str]) -> Selection:
    """Choose the figures to cluster. An option may name a figure, or a column of the log."""
    aside = [*options.describe, *filter(None, [options.truth, options.weight])]
    unwanted = {one.name for name in aside for one in figures_named(name, figures)}
    given = list(match_names(options.kinds, joined).values())
    if options.columns is None:
        kinds = [one for name in options.kinds for one in figures_named(name, figures)]
        own = [one for one in kinds if one.name == one.column]
        chosen = [one for one in figures if one.is_default or one in own]
        weights = _weights(chosen)
    else:
        chosen, weights = [], {}
        for name in options.columns:
            found = _foremost(figures_named(name, figures))
            given += [] if found else [name]
            chosen += found
            # What the user names counts in full, and a category's shares do so together.
            total = sum(one.weight for one in found)
            full = [one._replace(weight=one.weight / total if total else 1.0) for one in found]
            weights |= _weights(
                one for one in full if one.measure in ("share", "recency", "tenure")
            )
    columns = [one.name for one in chosen if one.name not in unwanted] + given
    if not columns:
        raise InputError("--describe and --exclude leave no figure of the log to cluster.")
    return Selection(columns, {name: weights[name] for name in columns if name in weights})


def figures_named(name: str, figures: list[Figure]) -> list[Figure]:
    """The figure of this name, or else all those of the log's column of this name."""
    own = match_names([name], [one.name for one in figures]).get(name)
    column = match_names([name], {one.column for one in figures if one.column}).get(name)
    return [one for one in figures if (one.name == own if own else column and one.column == column)]


def _foremost(figures: list[Figure]) -> list[Figure]:
    """Those of a column's figures that stand for it."""
    shares = [one for one in figures if one.measure == "share"]
    return [one for one in figures if one.is_default] or [
        one._replace(weight=1.0) for one in shares or figures[:1]
    ]


def _weights(figures: Iterable[Figure]) -> dict[str, float]:
    """The weights of the figures that are compared by their differences.

    The others are measurements like any, whose skew is evened out. That would make yesterday and
    last week far apart in recency, and move many entities every night.
    """
    return {one.name: one.weight for one in figures if one.weight and one.measure not in _BY_RATIO}
