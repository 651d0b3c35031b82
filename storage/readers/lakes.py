"""Recognise the files of Delta, Iceberg and Hudi tables, which hold deleted rows beside live ones.

Only the table's top folder tells, and a user may name any part of it, so each file's folders are
looked at up to the root.
"""

import re
from collections.abc import Sequence
from contextlib import suppress

from swarmcluster.storage import files
from swarmcluster.storage.errors import InputError, StoreError
from swarmcluster.storage.readers import urls
from swarmcluster.storage.readers.delta_log import LOG

_LOGS = {LOG: "a Delta", ".hoodie": "a Hudi"}
_ICEBERG_VERSION = re.compile(r"(v\d+|\d+-[-0-9a-f]+)(\.gz)?\.metadata\.json(\.gz)?")
_MOST_PARTITIONS = 16  # past so many, key=value folders are not worth a request each


def check_not_in_lake(found: Sequence[str]) -> None:
    """Raise InputError if any of these files belongs to such a table."""
    linked = [files.resolved(url) for url in found if files.is_local(url)]
    folders: dict[str, None] = {}
    for url in dict.fromkeys([*found, *linked]):
        for folder in () if urls.is_web(url) else urls.folders_above(url):
            if folder in folders:
                break
            folders[folder] = None
    partitions = [folder for folder in folders if "=" in urls.name_of(folder)]
    for folder in partitions[_MOST_PARTITIONS:]:
        if not files.is_local(folder):
            del folders[folder]
    kinds = files.each(found[0], _kind, [*folders]) if found else ()
    for folder, kind in zip(folders, kinds, strict=True):
        if kind:
            advice = "Export its current version as Parquet, to another folder."
            if kind == _LOGS[LOG]:
                advice = "Name that folder itself, and its live rows are read."
            raise InputError(
                f"{folder} is {kind} table, whose files also hold deleted rows. {advice}"
            )


def _kind(folder: str) -> str | None:
    """Which kind of table has its top in a folder, as in "a Delta"; None if there is none."""
    fs, path = files.filesystem(folder)
    for log, kind in _LOGS.items():
        if fs.exists(f"{path}/{log}"):
            return kind
    with suppress(StoreError):  # a folder above the input need not be open to the user
        if fs.exists(f"{path}/metadata") and any(
            map(_ICEBERG_VERSION.fullmatch, files.names(urls.inside(folder, "metadata")))
        ):
            return "an Iceberg"
    return None
