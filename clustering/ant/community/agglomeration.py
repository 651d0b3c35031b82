"""Merge neighbouring groups two at a time, the cheapest pair first."""

import heapq
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import TypeVar

from scipy.sparse import csr_array

from swarmcluster.clustering.kernels.jit import Array

Cost = TypeVar("Cost", float, tuple[int, float, float, float])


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

    def merges(self, cost: Callable[[int, int], Cost | None]) -> Iterator[tuple[Cost, int, int]]:
        """Merge the cheapest adjacent pair until none has a `cost(heavier, lighter)`.

        Yields each merge's cost, heavier group and lighter group. The new group takes the next free
        number. Its costs are computed after that, so the caller can first update what `cost` reads.
        """
        weights = self.weights
        # A pair waits in the list of its later group, and only each list's cheapest is on the heap.
        waiting: dict[int, list[tuple[Cost, int, int]]] = {}
        heap: list[tuple[Cost, int, int]] = []

        def list_pairs(group: int) -> None:
            """Find the costs of a group with the bordering groups that have a lower number."""
            others = [other for other in self.borders[group] if other < group]
            pairs = [(group, o) if weights[group] > weights[o] else (o, group) for o in others]
            costed = [(value, a, b) for a, b in pairs if (value := cost(a, b)) is not None]
            waiting[group] = sorted(costed, reverse=True)
            offer(group)

        def offer(group: int) -> None:
            """Put a group's cheapest pair on the heap, passing over those that no longer exist."""
            pairs = waiting.get(group, [])
            while pairs:
                _, a, b = pair = pairs.pop()
                if b in self.borders[a]:
                    heapq.heappush(heap, pair)
                    return

        for group in range(len(weights)):
            list_pairs(group)
        while heap:
            value, heavier, lighter = heapq.heappop(heap)
            if lighter not in self.borders[heavier]:  # one of them is merged already
                offer(max(heavier, lighter))
                continue
            self.join(heavier, lighter)
            del waiting[heavier], waiting[lighter]
            yield value, heavier, lighter
            list_pairs(len(weights) - 1)

    def join(self, a: int, b: int) -> None:
        """Replace groups a and b by a new group that has their weights, flows and borders."""
        new = len(self.weights)
        crossing = self.borders[a].pop(b, 0.0)
        self.borders[b].pop(a, None)
        borders: dict[int, float] = {}
        for old in (a, b):
            for other, flow in self.borders[old].items():
                del self.borders[other][old]
                self.borders[other][new] = borders[other] = borders.get(other, 0.0) + flow
            self.borders[old] = {}
        self.borders.append(borders)
        self.weights.append(self.weights[a] + self.weights[b])
        self.inner.append(self.inner[a] + self.inner[b] + 2 * crossing)
