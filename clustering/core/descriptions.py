"""What a method tells the pipeline about itself, so that no stage needs to know its name."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypedDict


class Cost(NamedTuple):
    """Upper estimates of the bytes that some work needs, beyond Python and its libraries."""

    task: int  # the memory of the largest task
    driver: int  # the memory of the submitting process
    disk: int  # the workspace and the stored model


class BroaderCluster(TypedDict):
    """A node of the hierarchy above a model's clusters."""

    node: int  # its place in a bottom-up list
    children: list[dict[str, int]]  # each is {"cluster": label} or {"node": place}
    clusters: list[int]  # all labels below it
    similarity: float  # of its children


@dataclass(frozen=True)
class Chart:
    """A plot that a method offers for the report, as plain numbers and captions."""

    kind: Literal["lines", "bars", "stack"]
    title: str
    caption: str  # how to read it
    x_label: str
    y_label: str
    x: list[float]
    series: dict[str, list[float]]
    marks: list[float] = field(default_factory=list)  # places along x to point out, such as cuts
