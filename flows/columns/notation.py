"""How the values of a column are written for a reader, if they are no plain numbers."""

from typing import TypedDict


class Notation(TypedDict, total=False):
    """What an encoder says of its column's values. It is stored with the clusters' profiles."""

    before: str  # a currency
    after: str  # a unit, with any space before it
    labels: list[str]  # the names of the whole values from `first` on
    first: int
    period: float  # of a circle, which is encoded as a cosine and a sine
    is_clock: bool  # whether the values are hours of the day
