"""One version of a Delta table, as `deltalake` finds it in the table's log.

A location that ends in `@v7` names version 7. `deltalake` is only shown a log on a disk, so every
request to an object store is fsspec's, with the same credentials as for any other input.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from swarmcluster.storage import files, temporary
from swarmcluster.storage.errors import InputError
from swarmcluster.storage.extras import import_extra
from swarmcluster.storage.readers import stamps, urls
from swarmcluster.storage.store.arrays import Array

LOG = "_delta_log"

_VERSIONED = re.compile(r"(.*)@v(\d+)")
_LAST_CHECKPOINT = "_last_checkpoint"
_DIGITS = 20  # of the version with which a log's file starts
_HONOURED = {
    *("columnMapping", "deletionVectors", "timestampNtz", "typeWidening", "typeWidening-preview"),
    *("v2Checkpoint", "vacuumProtocolCheck", "variantType", "variantType-preview"),
}


@dataclass(frozen=True)
class LiveFile:
    """A Parquet file that has live rows of a table."""

    path: str  # within the table
    size: int
    partition: dict[str, pa.Scalar]
    deleted: Array  # the places of its other rows, in order


@dataclass(frozen=True)
class Snapshot:
    """A table at one version."""

    url: str
    identity: str  # differs for a table that is made anew in the same place
    version: int
    schema: pa.Schema
    is_mapped: bool  # whether the files have other names for the columns
    files: list[LiveFile]  # the oldest first


def snapshot_at(location: str) -> Snapshot | None:
    """The table whose top folder a location names, at its given or latest version; else None."""
    if urls.is_web(location):
        return None
    url, version = location, None
    if (given := _VERSIONED.fullmatch(urls.own_part(location))) and not _exists(location):
        url, version = urls.without(location, f"@v{given[2]}"), int(given[2])
    if not _exists(urls.inside(url, LOG)):
        return None
    return _load(url, version, _log_files(url, version))


def pinned(location: str) -> str:
    """The location of a table with its present version, so that later commits do not count."""
    snapshot = snapshot_at(location)
    if snapshot is None:
        return location
    own = urls.own_part(snapshot.url)
    return snapshot.url.replace(own, f"{own}@v{snapshot.version}", 1)


def _exists(url: str) -> bool:
    """Whether there is a file or a folder at a location."""
    fs, path = files.filesystem(url)
    return bool(fs.exists(path))


def _log_files(url: str, version: int | None) -> tuple[tuple[str, str], ...]:
    """The name and stamp of each file that the log needs for a version, from a checkpoint on."""
    last = files.get_json(urls.inside(url, f"{LOG}/{_LAST_CHECKPOINT}"))
    start = last["version"] if last and (version is None or last["version"] <= version) else 0
    fs, path = files.filesystem(urls.inside(url, LOG))
    needed = []
    for found, info in sorted(fs.find(path, detail=True).items()):
        name = found.removeprefix(f"{path}/")
        number = int(name[:_DIGITS]) if name[:_DIGITS].isdigit() else None
        is_wanted = (
            number is not None and start <= number and (version is None or number <= version)
        )
        if is_wanted or name.startswith("_sidecars/"):
            needed.append((f"{LOG}/{name}", stamps.stamp(info)))
    return tuple(needed)


@lru_cache(maxsize=2)  # a run asks several times
def _load(url: str, version: int | None, log: tuple[tuple[str, str], ...]) -> Snapshot:
    """Read a version from the files of a `log`. Refuses a table that cannot be read rightly."""
    deltalake = import_extra("deltalake", "delta", f"The Delta table {url}")
    with _on_disk(url, [name for name, _ in log]) as folder:
        try:
            table = deltalake.DeltaTable(folder, version)
            mapping = table.metadata().configuration.get("delta.columnMapping.mode", "none")
            added = pa.table(table.get_add_actions()).sort_by(
                [("modification_time", "ascending"), ("path", "ascending")]
            )
            _check_features(url, table.protocol().reader_features or [], mapping, added)
            live = _live_files(added, _deleted_rows(url, folder, table, added))
        except deltalake.exceptions.DeltaError as error:
            cause = str(error).strip().partition("\n")[0].replace(folder, url)
            raise InputError(f"The Delta table {url} cannot be read: {cause}") from error
        schema = pa.schema(table.schema().to_arrow())
        return Snapshot(url, table.metadata().id, table.version(), schema, mapping == "name", live)


@contextmanager
def _on_disk(url: str, names: list[str]) -> Iterator[str]:
    """Yield a local table's folder, or a temporary one with some files of a remote table."""
    if files.is_local(url):
        yield url
        return
    with temporary.folder() as folder:
        _fetch(url, names, folder)
        yield folder


def _fetch(url: str, names: list[str], folder: str) -> None:
    """Copy some of a table's files into a local folder."""

    def copy(name: str) -> None:
        """Copy one file."""
        files.put(f"{folder}/{name}", files.get(urls.inside(url, name)) or b"")

    list(files.each(url, copy, names))


def _check_features(url: str, features: list[str], mapping: str, added: pa.Table) -> None:
    """Refuse a table by the name of a feature that is not honoured."""
    refused = [f"the reader feature {name}" for name in sorted(set(features) - _HONOURED)]
    if mapping not in ("none", "name"):
        refused.append(f"column mapping by {mapping}")
    is_outside = any(re.match(r"/|\.\./|\w+:/", path) for path in added["path"].to_pylist())
    if is_outside or any(one["storageType"] == "p" for one in _vectors(added).values()):
        refused.append("files outside its folder, as a shallow clone does")
    if refused:
        raise InputError(
            f"The Delta table {url} uses {refused[0]}, which is not supported. "
            "Export its current version as Parquet, to another folder."
        )


def _vectors(added: pa.Table) -> dict[str, dict[str, Any]]:
    """What the log says of each deletion vector, by the path of its file."""
    if "deletion_vector" not in added.column_names:
        return {}
    pairs = zip(added["path"].to_pylist(), added["deletion_vector"].to_pylist(), strict=True)
    return {unquote(path): vector for path, vector in pairs if vector}


def _deleted_rows(url: str, folder: str, table: Any, added: pa.Table) -> dict[str, Array]:
    """The rows that deletion vectors mark, by the path of their file."""
    if not (vectors := _vectors(added)):
        return {}
    if folder != url:
        _fetch(url, [name for name in files.files_under(url) if name.endswith(".bin")], folder)
    top = unquote(table.table_uri).rstrip("/")
    deleted = {}
    for batch in pa.RecordBatchReader.from_stream(table.deletion_vectors()):
        for uri, is_live in zip(batch["filepath"], batch["selection_vector"], strict=True):
            path = unquote(uri.as_py()).removeprefix(f"{top}/")
            deleted[path] = np.flatnonzero(~is_live.values.to_numpy(zero_copy_only=False))
    for path, vector in vectors.items():
        if len(deleted.get(path, ())) != vector["cardinality"]:
            raise InputError(f"The Delta table {url} has a damaged deletion vector.")
    return deleted


def _live_files(added: pa.Table, deleted: dict[str, Array]) -> list[LiveFile]:
    """The files that have been `added` and not removed, less those without a live row."""
    partitions = added["partition"] if "partition" in added.column_names else [{}] * len(added)
    facts = added.select(["path", "size_bytes", "num_records"]).to_pylist()
    live = []
    for one, partition in zip(facts, partitions, strict=True):
        path = unquote(one["path"])
        rows = deleted.get(path, np.zeros(0, np.int64))
        if one["num_records"] != len(rows):
            values = {" ".join(name.split()): value for name, value in partition.items()}
            live.append(LiveFile(path, one["size_bytes"], values, rows))
    return live
