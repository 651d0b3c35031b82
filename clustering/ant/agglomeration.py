"""Merge neighbouring groups two at a time, the cheapest pair first."""

import heapq
import math
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

from scipy.sparse import csr_array

from swarmcluster.clustering.kernels.jit import Array


class MergedPair(NamedTuple):
    """Two groups that became a new one, which takes the next free number."""

    cost: float
    heavier: int
    lighter: int


class Groups:
    """Groups of nodes by number, with their weights and the flow within and between them."""

    def __init__(self, flows: csr_array, weights: Array) -> None:
        """Make one group for each row of the symmetric `flows`, with its weight.

        The stored entries of `flows`, zeros included, say which groups border each other.
        """
        self.weights: list[float] = weights.tolist()
        others = flows.indices.tolist()
        values = flows.data.tolist()
        starts = flows.indptr.tolist()
        self.borders: list[dict[int, float]] = [
            dict(zip(others[start:stop], values[start:stop], strict=True))
            for start, stop in pairwise(starts)
        ]
        self.inner = [borders.pop(group, 0.0) for group, borders in enumerate(self.borders)]

    def merges(self, cost: Callable[[int, int], float]) -> Iterator[MergedPair]:
        """Merge the cheapest adjacent pair until none has a finite `cost(heavier, lighter)`.

        The costs of a new group are computed after its merge has been yielded, so the caller can
        first update what `cost` reads.
        """
        heap: list[tuple[float, int, int]] = []  # plain tuples, since there are very many
        weights = self.weights

        def push_pairs(group: int) -> None:
            """Queue the merge of a group with each bordering group that has a lower number."""
            for other in self.borders[group]:
                if other < group:
                    a, b = (group, other) if weights[group] > weights[other] else (other, group)
                    if (value := cost(a, b)) < math.inf:
                        heapq.heappush(heap, (value, a, b))

        for group in range(len(weights)):
            push_pairs(group)
        while heap:
            value, heavier, lighter = heapq.heappop(heap)
            if lighter in self.borders[heavier]:  # or else one is merged already
                self._join(heavier, lighter)
                yield MergedPair(value, heavier, lighter)
                push_pairs(len(weights) - 1)

    def _join(self, a: int, b: int) -> None:
        """Replace groups a and b by a new group that has their weights, flows and borders."""
        new = len(self.weights)
        crossing = self.borders[a].pop(b)
        del self.borders[b][a]
        borders: dict[int, float] = {}
        for old in (a, b):
            for other, flow in self.borders[old].items():
                del self.borders[other][old]
                self.borders[other][new] = borders[other] = borders.get(other, 0.0) + flow
            self.borders[old] = {}
        self.borders.append(borders)
        self.weights.append(self.weights[a] + self.weights[b])
        self.inner.append(self.inner[a] + self.inner[b] + 2 * crossing)
