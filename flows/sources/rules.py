"""The rules for a table whose rows have figures or joined columns, on top of the usual ones."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import pyarrow as pa

from swarmcluster.flows.columns import names
from swarmcluster.flows.columns.inference.by_sample import LABEL, is_scale_with_words
from swarmcluster.flows.columns.inference.guesses import guess_columns
from swarmcluster.flows.columns.inference.layout import ColumnRules
from swarmcluster.flows.sources.events.recipe import Recipe, figures_named, select
from swarmcluster.flows.sources.events.roles import NUMBER
from swarmcluster.flows.sources.join import Join
from swarmcluster.storage.options import InputOptions
from swarmcluster.storage.readers.exclusion import is_excluded
from swarmcluster.storage.readers.names import find_spelling, match_names
from swarmcluster.storage.readers.schema import FileSchema
from swarmcluster.storage.table.layout import Feature, Layout

_NO_FIGURE = "gives no figure"


@dataclass(frozen=True)
class SourceRules:
    """The `LayoutRules` that cluster a log's chosen figures, and describe the joined columns."""

    columns: ColumnRules
    settings: dict[str, Any] = field(default_factory=dict)  # that replace the user's options
    known: dict[str, Any] = field(default_factory=dict)  # fields of the layout
    reasons: dict[str, str] = field(default_factory=dict)  # for `left_out`; "" takes one out
    excluded: Sequence[str] = ()  # of the joined file
    undescribed: Sequence[str] = ()  # joined names, dates and the like
    as_categories: Sequence[str] = ()  # described numbers that are labels
    orders: dict[str, list[str]] = field(default_factory=dict)  # that the joined file declares

    @property
    def options(self) -> InputOptions:
        """What the user has said about the input."""
        return self.columns.options

    @property
    def like(self) -> Layout | None:
        """The stored layout whose features the input must have, or None in a fit."""
        return self.columns.like

    def with_figures(self, recipe: Recipe, of_log: Sequence[str], joined: Sequence[str]) -> Self:
        """The rules for the entities of a log that has the columns `of_log`."""
        options, roles = self.options, recipe.roles
        figures = [one for one in recipe.figures if not is_excluded(one.name, options.exclude)]
        own = [one.name for one in figures]
        columns, weights = select(figures, options, joined)
        asked = [
            name
            for name in options.describe
            if not figures_named(name, figures) and not find_spelling(name, of_log)
        ]
        others = filter(None, [options.truth, options.weight])
        taken = match_names([*columns, *others], own).values()
        kinds = {
            name: NUMBER if find_spelling(name, roles.units) else kind  # it has been read by now
            for name, kind in options.kinds.items()
            if find_spelling(name, columns) or not find_spelling(name, of_log)
        }
        settings = {"id": roles.per, "columns": columns, "kinds": kinds}
        settings["describe"] = asked + [name for name in own if name not in taken]

        used = [roles.per, *(one.column for one in figures if one.column)]
        used += [name for pair in roles.derived.values() for name in pair]
        reasons = {name: _NO_FIGURE for name in of_log if not find_spelling(name, used)}
        reasons |= {name: "" for name in own if name not in of_log}
        return replace(
            self,
            settings=settings,
            known={"recipe": recipe.to_json(), "weights": weights},
            reasons=reasons,
            as_categories=[one.name for one in figures if one.measure == "commonest"],
        )

    def with_joined(self, join: Join) -> Self:
        """The rules for the same rows with joined columns."""
        options, sample = self.options.model_copy(update=self.settings), join.sample()
        named = match_names(options.named_columns, sample).values()
        free = [name for name in sample if name not in named]
        labels = [name for name in free if names.is_code(name)]
        orders = {name: join.orders[name] for name in sample if name in join.orders}
        schema = FileSchema(join.name, len(join.lookup.table), categories=[*orders], orders=orders)
        guesses = guess_columns(Layout(), sample, schema)
        # In a sample sheet even a name is a category, which all rows of a file share.
        undescribed = [
            name
            for name in free
            if join.lookup.key and name not in labels
            if guesses[name].reason not in (None, LABEL)
        ]
        clustered = match_names(options.columns or [], sample).values()
        numbers = [name for name in clustered if guesses[name].kind == "number"]
        scales = {name: "category" for name in numbers if is_scale_with_words(sample[name])}
        more = {"describe": options.describe + free, "kinds": scales | options.kinds}
        return replace(
            self,
            settings=self.settings | more,
            known=self.known | {"joined": [*sample]},
            reasons=self.reasons | dict.fromkeys(undescribed, "joined"),
            excluded=join.excluded,
            undescribed=undescribed,
            orders=orders,
            as_categories=[*self.as_categories, *labels],
        )

    def layout(
        self, sample: dict[str, pa.Array], excluded: Sequence[str], schema: FileSchema
    ) -> Layout:
        """The layout for a sample of each column but the `excluded` ones."""
        rules = replace(self.columns, options=self.options.model_copy(update=self.settings))
        categories, orders = [*schema.categories, *self.orders], {**schema.orders, **self.orders}
        schema = replace(schema, categories=categories, orders=orders)
        layout = rules.layout(sample, [*excluded, *self.excluded], schema)
        described = [
            Feature(one.name, "category", 0)
            if one.name in self.as_categories and one.form == "number"
            else one
            for one in layout.described
            if one.name not in self.undescribed
        ]
        reasons = layout.left_out | self.reasons
        left_out = {name: why for name, why in reasons.items() if why and name not in layout.needed}
        kinds = {name: its for name, its in layout.kinds.items() if name not in self.undescribed}
        return replace(layout, described=described, kinds=kinds, left_out=left_out, **self.known)
