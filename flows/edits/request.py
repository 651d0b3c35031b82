"""The edits that a user asks for, and what is wrong with them."""

import operator
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from swarmcluster.storage.errors import InputError
from swarmcluster.storage.wording import listed

_LONGEST_NAME = 200
_MOST_PARTS = 1000


@dataclass(frozen=True)
class Request:
    """Merges, then splits, then names. Each refers to the numbers that those before it leave."""

    merges: list[list[int]] = field(default_factory=list)
    splits: list[tuple[int, int | None]] = field(default_factory=list)  # a cluster, and its parts
    names: dict[int, str] = field(default_factory=dict)  # "" takes a name away

    @classmethod
    def of(
        cls,
        merges: Any = (),
        splits: Any = (),
        names: Any = (),
    ) -> "Request":
        """Make a request from a list of each kind of edit, or raise InputError.

        A merge is some numbers, a split a number or a number and k, and a name a number and its
        text. Each may also be written as its flag takes it: "1,2", "3" or "3=2", and "4=Students".
        """
        request = cls([*map(_merge, _listed(merges))], [*map(_split, _listed(splits))])
        if any(len(clusters) < 2 for clusters in request.merges):
            raise InputError("A merge takes two or more different clusters.")
        if any(k is not None and not 2 <= k <= _MOST_PARTS for _, k in request.splits):
            raise InputError(f"A cluster can be split into 2 to {_MOST_PARTS:,} parts.")
        for cluster, name in map(_name, _listed(names)):
            if not isinstance(name, str) or len(name) > _LONGEST_NAME:
                raise InputError(f"A name is text of up to {_LONGEST_NAME} characters.")
            if request.names.setdefault(_whole(cluster), name.strip()) != name.strip():
                raise InputError(f"Cluster {cluster} is given two names.")
        if request == cls():
            raise InputError("There is nothing to edit. Give a name, a merge or a split.")
        return request

    def check(self, numbers: Collection[int], names: Mapping[int, str], next_number: int) -> None:
        """Refuse what can be seen to fail on a run with these clusters, before any work is done."""
        known, names = set(numbers), dict(names)
        for clusters in self.merges:
            check_known(clusters, known)
            known -= set(clusters[1:])
            names = merged_names(names, clusters)
        for cluster, k in self.splits:
            check_known([cluster], known)
            if k is None:
                return  # the numbers that follow are not known yet
            known |= set(range(next_number, next_number + k - 1))
            next_number += k - 1
        self.renamed(names, known)

    def renamed(self, names: Mapping[int, str], numbers: Collection[int]) -> dict[int, str]:
        """Add the request's names to the clusters' own. Refuses one name for two clusters."""
        check_known(self.names, numbers)
        named = {number: name for number, name in ({**names} | self.names).items() if name}
        first: dict[str, int] = {}
        for number, name in sorted(named.items()):
            if (other := first.setdefault(name.casefold(), number)) != number:
                raise InputError(f"Clusters {other} and {number} cannot both be named {name!r}.")
        return named


def merged_names(names: Mapping[int, str], clusters: list[int]) -> dict[int, str]:
    """The names after a merge, which takes that of its lowest number that has one."""
    kept = {number: name for number, name in names.items() if number not in clusters}
    given = [names[number] for number in sorted(clusters) if number in names]
    return kept | ({min(clusters): given[0]} if given else {})


def check_known(clusters: Iterable[int], numbers: Collection[int]) -> None:
    """Raise InputError for a cluster that is not among the numbers."""
    for cluster in clusters:
        if cluster not in numbers:
            raise InputError(
                f"There is no cluster {cluster}. There are: {listed(sorted(numbers))}."
            )


def _listed(given: Any) -> list[Any]:
    """The edits of one kind as a list. One text or number is one edit; a dictionary has pairs."""
    if isinstance(given, Mapping):
        return list(given.items())
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def _merge(given: Any) -> list[int]:
    """The rising, distinct numbers of one merge."""
    return sorted(set(map(_whole, given.split(",") if isinstance(given, str) else _listed(given))))


def _split(given: Any) -> tuple[int, int | None]:
    """The cluster of one split, and its number of parts if that is given."""
    parts = given.split("=", 1) if isinstance(given, str) else _listed(given)
    if len(parts) not in (1, 2):
        raise InputError(f"A split takes a cluster, and perhaps its parts, not {given!r}.")
    return _whole(parts[0]), None if len(parts) == 1 or parts[1] is None else _whole(parts[1])


def _name(given: Any) -> list[Any]:
    """The cluster of one name, and its text."""
    parts = given.split("=", 1) if isinstance(given, str) else _listed(given)
    if len(parts) != 2:
        raise InputError(f"--name takes N=TEXT, not {given!r}.")
    return parts


def _whole(value: Any) -> int:
    """A whole number, or its digits, as an int."""
    try:
        return int(value) if isinstance(value, str) else operator.index(value)
    except (TypeError, ValueError):
        raise InputError(f"Clusters and parts are whole numbers, unlike {value!r}.") from None
