"""Column names, which files and users spell in many ways."""

import re
import unicodedata
from collections.abc import Collection, Iterable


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


def excluded_among(names: list[str], exclude: list[str], *, nested: bool) -> dict[str, str]:
    """The columns that `--exclude` takes, each with the name that it is reported by.

    If columns are `nested`, the name `outer` also takes `outer.inner`.
    """
    if not exclude:
        return {}
    found = match_names(exclude, names)
    taken = {name: name for name in found.values()}
    if nested:
        outer = {name_key(given): found.get(given, given) for given in exclude}
        for name in names:
            for dot in re.finditer(r"\.", name):
                if (key := name_key(name[: dot.start()])) in outer:
                    taken[name] = outer[key]
    return taken
