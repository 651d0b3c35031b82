"""The fitted transform, which takes a block of the table to the rows that are clustered."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from swarmcluster.clustering.core.rows import Block, Rows
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.text.tfidf import Vocabulary
from swarmcluster.flows.columns.encoding import Encoding
from swarmcluster.flows.columns.words import Words
from swarmcluster.flows.preparation.filling import Filling, not_finite
from swarmcluster.flows.preparation.step import Phase, Step
from swarmcluster.storage.table.stored import Table

S = TypeVar("S", bound=Step)


@dataclass(frozen=True)
class Transform:
    """Encodes a table's columns, fills their gaps, and takes its steps in their order."""

    encoding: Encoding
    metric: str
    filling: Filling | None = None
    steps: list[Step] = field(default_factory=list)
    offset: Array = field(default_factory=lambda: np.zeros(0))  # is subtracted after all steps
    keywords: Vocabulary | None = None  # of a text that is not compared by its words

    @property
    def width(self) -> int:
        """The number of columns after all steps."""
        width = self.encoding.width
        for step in self.steps:
            width = step.width_after(width)
        return width

    @property
    def vocabulary(self) -> Vocabulary | None:
        """The terms from which clusters get their keywords; None without text."""
        first = self.encoding.encoders[0]
        return first.embedding["vocabulary"] if isinstance(first, Words) else self.keywords

    def step(self, of_type: type[S]) -> S | None:
        """Its step of this type, if it has one."""
        return next((step for step in self.steps if isinstance(step, of_type)), None)

    def with_step(self, new: Step) -> "Transform":
        """The transform with a step added in its phase, in place of any of the same type."""
        others = [step for step in self.steps if type(step) is not type(new)]
        return replace(self, steps=sorted([*others, new], key=lambda step: step.phase))

    def before(self, phase: Phase) -> "Transform":
        """The transform with only the steps of earlier phases."""
        return replace(self, steps=[step for step in self.steps if step.phase < phase])

    def filled(self, x: Any) -> Any:
        """Encoded rows with their gaps filled, as far as the transform does that."""
        if self.filling is None:
            return x
        return self.filling.transform(x, self.encoding, self.before(Phase.REDUCE).coordinates)

    def coordinates(self, x: Any) -> Any:
        """Encoded rows after all steps."""
        for step in self.steps:
            x = step.transform(x)
        return x

    def usable(self, block: Block) -> Block:
        """A filled block. A row that will be set aside stays, but is zero and has no weight."""
        x: Any = self.filled(block.x)
        missing, infinite = not_finite(x, block.w)
        unusable = missing | infinite
        if unusable.any():
            x = x.copy()
            if isinstance(x, np.ndarray):
                x[unusable] = 0
            else:
                x.data[np.repeat(unusable, np.diff(x.indptr))] = 0
        return block._replace(x=x, w=np.where(unusable, 0.0, block.w))

    def usable_rows(self, table: Table) -> Rows:
        """All of a table's rows as `usable` gives them, after all steps."""
        return self.encoding.rows(table).viewed(partial(_usable_coordinates, self), self.width)

    def describe(self) -> list[str]:
        """What it does, as phrases for the summary."""
        phrases = self.encoding.describe()
        for one in filter(None, [self.filling, *self.steps]):
            phrases += one.describe(self.encoding)
        return phrases


def _usable_coordinates(transform: Transform, block: Block) -> Block:
    """Fill an encoded block, and take it through a transform's steps."""
    block = transform.usable(block)
    return block._replace(x=transform.coordinates(block.x))
