"""Which columns `--exclude` takes: a name in all its spellings, with its repeats and its parts."""

import re
from collections.abc import Collection, Iterable
from urllib.parse import unquote

import pyarrow as pa

from swarmcluster.storage.options import InputOptions
from swarmcluster.storage.readers.names import bare_name, distinct_names, match_names

# What pandas, R and polars append to a heading that is repeated.
_REPEAT = re.compile(r"(\.+|_duplicated_)\d+$")
_JOINED = re.compile(r"(?i)^\s*joined[\s_./-]*(?=[^\s_./-])")


def is_excluded(name: str, exclude: Iterable[str]) -> bool:
    """Whether a heading is a spelling or a repeat of one of the names in `exclude`."""
    own = {bare_name(name), bare_name(_REPEAT.sub("", name))}
    return any(bare_name(given) in own for given in exclude)


def in_joined_file(exclude: Iterable[str]) -> list[str]:
    """The names to exclude from the file of `--join`, in which `joined_note` is `note`."""
    return list(dict.fromkeys(one for name in exclude for one in (name, _JOINED.sub("", name))))


def excluded_among(
    names: Collection[str], options: InputOptions, *, nested: bool
) -> dict[str, str]:
    """The columns that `--exclude` takes, each with the name that it is reported by.

    If columns are `nested`, the name `outer` also takes `outer.inner`. Of columns as alike as `T`
    and `t`, one stays if another option names it exactly and `--exclude` names the other.
    """
    if not (exclude := options.exclude):
        return {}
    found = match_names(exclude, names)
    outer = {bare_name(given): found.get(given, given) for given in exclude}
    present = {bare_name(given) for given in found}
    spared = set(options.named_columns) - set(found.values())
    taken = {}
    for name in names:
        if own := outer.keys() & {bare_name(name), bare_name(_REPEAT.sub("", name))}:
            if not (name in spared and own <= present):
                taken[name] = name
        elif nested:
            for dot in re.finditer(r"\.", name):
                if (key := bare_name(name[: dot.start()])) in outer:
                    taken[name] = outer[key]
    return taken


def excluded_fields(fields: pa.Schema, options: InputOptions) -> dict[str, str]:
    """`excluded_among` an Arrow table's columns, also by the names that pandas had for them.

    pandas saves an index that is named like a column as `__index_level_0__`.
    """
    described = (fields.pandas_metadata or {}).get("columns", []) if options.exclude else []
    own = {name: name for name in fields.names}
    for column in described:
        if column.get("field_name") in own and column["name"] is not None:
            own[column["field_name"]] = str(column["name"])
    taken = excluded_among([*own, *own.values()], options, nested=True)
    return {field: taken[n] for field, name in own.items() for n in (field, name) if n in taken}


def distinct_headings(headings: Iterable[str], exclude: Collection[str]) -> list[str]:
    """`distinct_names`, under which the repeats of an excluded heading are excluded too."""
    headings = list(headings)
    names = distinct_names(headings)
    for place, heading in enumerate(headings):
        if exclude and is_excluded(heading, exclude) and not is_excluded(names[place], exclude):
            names[place] = f"{heading.strip()}...{place + 1}"
    return names


def without_excluded_keys(text: str, exclude: Collection[str]) -> str:
    """Paths with `key=*` for the folders that hold an excluded column's values."""

    def shown(folder: re.Match[str]) -> str:
        """A key=value folder, with its value hidden if the key is excluded."""
        return f"{folder[1]}=*" if is_excluded(unquote(folder[1]), exclude) else folder[0]

    return re.sub(r"([^/=]+)=(?:[^/]*(?=/)|(?:(?!: )[^/])*)", shown, text) if exclude else text
