"""The base of all steps. A step changes encoded rows on their way to being clustered."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from enum import IntEnum, auto
from typing import Any, ClassVar, Self

from swarmcluster.flows.columns.encoder import Content
from swarmcluster.flows.columns.encoding import Encoding


class Phase(IntEnum):
    """When a step is taken. Those up to SCALE change each column by itself, where it is."""

    COMPRESS = auto()
    STRAYS = auto()
    SCALE = auto()
    RESHAPE = auto()
    REDUCE = auto()


@dataclass(frozen=True)
class Step(ABC):
    """A frozen dataclass whose fields are what `fit` has learnt. They are stored with the run."""

    phase: ClassVar[Phase]
    applies_to: ClassVar[tuple[Content, ...]] = (Content.TABLE,)

    @classmethod
    @abstractmethod
    def fit(cls, fitting: Any) -> Self | None:
        """Learn the step from a `Fitting`. Returns None if the rows do not need it."""

    @abstractmethod
    def transform(self, x: Any) -> Any:
        """Change one block of rows, as the steps before have left them."""

    @abstractmethod
    def describe(self, encoding: Encoding) -> list[str]:
        """What was done, as phrases for the summary."""

    def width_after(self, width: int) -> int:
        """How many columns it makes of so many."""
        return width
