"""Column names, which files and users spell in many ways."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from functools import lru_cache

_REMEMBERED_NAMES = 2**17  # more than a table may have, since every batch asks for them all


def distinct_names(names: Iterable[str]) -> list[str]:
    """Names without surrounding space; a blank one is called by its place, a repeat is numbered."""
    made: dict[str, None] = {}
    for place, given in enumerate(names, 1):
        name = " ".join(given.split()) or f"column_{place}"
        while name in made:
            name = f"{name}_{place}"
        made[name] = None
    return list(made)


def name_key(name: str) -> str:
    """What is left of a name without its case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFKC", name).casefold()).strip() or name


@lru_cache(maxsize=_REMEMBERED_NAMES)
def bare_name(name: str) -> str:
    """A name as `name_key` has it, with words run together, so that HealthStatus is health_status.

    Numbers stay apart, since q1_1 is not q11.
    """
    words = re.sub(r"[ ./]+", " ", name_key(name)).strip()
    return re.sub(r"(?<!\d) | (?!\d)", "", words) or name


def find_spelling(name: str | None, known: Collection[str]) -> str | None:
    """A name if it is `known`, or else the first with the same `bare_name`, or else None."""
    if name is None or name in known:
        return name
    return next((one for one in known if bare_name(one) == bare_name(name)), None)


def match_names(names: Iterable[str], known: Collection[str]) -> dict[str, str]:
    """For each name that has one, its counterpart among `known`. An exact match comes first."""
    names = list(names)
    known = dict.fromkeys(known)
    matched = {name: name for name in names if name in known}
    if len(matched) < len(names):
        free = {name_key(name): name for name in reversed(known) if name not in matched}
        for name in names:
            if name not in matched and name_key(name) in free:
                matched[name] = free.pop(name_key(name))
    return matched
