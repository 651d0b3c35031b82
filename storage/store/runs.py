"""The run store: a Zarr group whose root points to the one generation that is whole.

Object stores have no rename, so an attempt writes a generation of its own, and moving the pointer
publishes it. A *series* is a group of dated runs, whose root points to the latest.
"""

import json
import os
import re
import secrets
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from swarmcluster.storage import files, temporary
from swarmcluster.storage.errors import DamageError, InputError, StoreError
from swarmcluster.storage.permissions import EVERYONE, Permissions, permissions_of
from swarmcluster.storage.store import arrays, lease, nested
from swarmcluster.storage.store.lease import Lease
from swarmcluster.storage.store.migrations.steps import (
    ADDED_IN,
    FORMAT_VERSION,
    migrate_part,
    migrate_record,
    stored_name,
    version_of_finished,
)
from swarmcluster.storage.store.workspace import CHECKPOINTS, StoreWorkspace, clear_workspaces

RUN = "run"
SERIES = "series"

TABLE = "table"
ROWS = "rows"
_NOT_NESTED = (TABLE, ROWS, nested.PIECES, CHECKPOINTS)
_MARK = "swarmcluster"
_GENERATION = re.compile(r"g-[0-9a-f]{12}")
_OF_ZARR = re.compile(r"/(zarr\.json|c(\.\d+)+)$")
_CHUNKS_AT_ONCE = 4
DATED = re.compile(r"\d{4}-\d\d-\d\dT\d{6}\.\d{3}Z\.zarr")
"""The name of a run in a series."""


@dataclass(frozen=True)
class Generation:
    """One attempt at a run. Its record, in its attributes, says which stages are finished.

    One of an earlier format is migrated as it is read. What is stored stays as it is.
    """

    url: str
    format_version: int = field(default=FORMAT_VERSION, compare=False)
    # What has been read or saved. Only the holder of the lease writes, and a published part stays.
    _outlines: dict[str, nested.Outline] = field(default_factory=dict, compare=False, repr=False)

    def __post_init__(self) -> None:
        """Keep its files for as long as it lives, if they are temporary."""
        temporary.keep_for(self, self.url)

    def __getstate__(self) -> dict[str, Any]:
        """Leave out what has been read. It grows with the rows, and would go with every task."""
        return self.__dict__ | {"_outlines": {}}

    @property
    def name(self) -> str:
        """The name of its folder, which is unique, and kept when the run is moved."""
        return self.url.rpartition("/")[2]

    def record(self) -> dict[str, Any]:
        """The settings, the fingerprint, the versions and each finished stage's seconds."""
        return migrate_record(arrays.read_attributes(self.url), self.format_version)

    def finish_stage(self, name: str, seconds: float) -> None:
        """Write a stage's completion record, after all else that the stage writes."""
        record = self.record()
        record["stages"][name] = round(seconds, 3)
        arrays.create_group(self.url, record)

    def workspace(self, scope: str = "") -> StoreWorkspace:
        """Room for blocks and checkpoints, cleared when the run is published."""
        return StoreWorkspace(self.url, scope)

    def save(self, name: str, value: Any) -> None:
        """Keep a nested value, and the pieces that it holds, as a part of the run."""
        self._outlines[name] = json.loads(
            json.dumps(nested.save_nested(f"{self.url}/{name}", value, self.url))
        )

    def load(self, name: str, only: Collection[str] | None = None) -> Any:
        """The value that `save` kept, or `only` some members of a dictionary."""
        value = None
        if self.format_version >= ADDED_IN.get(name, 1):
            stored = stored_name(name, self.format_version)
            outline = self._outline(stored)
            if only is not None:
                outline = outline | {"tree": {key: outline["tree"][key] for key in only}}
            value = nested.decode(outline, f"{self.url}/{stored}", self.url)
        return migrate_part(name, value, self.record, self.format_version)

    def _outline(self, name: str) -> nested.Outline:
        """A part's outline, read once. Raises DamageError if the part is missing."""
        if name not in self._outlines:
            if (outline := nested.read_outline(f"{self.url}/{name}")) is None:
                raise DamageError(f"{self.url}/{name}/{arrays.METADATA}")
            self._outlines[name] = outline
        return self._outlines[name]

    def check_whole(self) -> None:
        """Read every chunk, and raise DamageError for a file that is missing or damaged."""
        present = {f"{self.url}/{name}" for name in files.files_under(self.url)}
        held = {url.rpartition("/")[0] for url in present if _OF_ZARR.search(url)}
        for folder in sorted(held):
            metadata = files.get_json(url := f"{folder}/{arrays.METADATA}")
            if metadata is None:
                raise DamageError(url)
            if not isinstance(metadata, dict) or metadata.get("node_type") != "group":
                array = arrays.open_array(folder)
                for start in range(0, len(array), step := _CHUNKS_AT_ONCE * array.chunk_rows):
                    array[start : start + step]
        for outline in self._part_outlines():
            for piece in nested.pieces_in(outline["tree"], self.url):
                if piece.url not in held:
                    raise DamageError(piece.url)

    def is_finished(self) -> bool:
        """Whether it has got as far as being published, to judge by itself alone."""
        with suppress(DamageError):
            return "score" in self.record()["stages"] and CHECKPOINTS not in files.names(self.url)
        return False

    def _part_outlines(self) -> list[nested.Outline]:
        """The outlines of all parts that are nested values."""
        names = [name for name in files.names(self.url) if "." not in name]
        return [self._outline(name) for name in names if name not in _NOT_NESTED]

    def clear_workspace(self) -> None:
        """Delete the checkpoints, and the pieces that no part refers to."""
        outlines = self._part_outlines()
        pieces = {piece for one in outlines for piece in nested.pieces_in(one["tree"], self.url)}
        clear_workspaces(self.url, pieces, {name for one in outlines for name in one["pieces"]})


def read_root(url: str) -> dict[str, Any] | None:
    """The root attributes of a run or a series; None if `url` holds neither."""
    root = _stored_root(url)
    if root == {}:
        root = _recovered_root(url)
    if root is None:
        return None
    if root["format_version"] > FORMAT_VERSION:
        raise StoreError(
            f"{url} has format version {root['format_version']}, and this swarmcluster knows "
            f"versions up to {FORMAT_VERSION}. Upgrade swarmcluster to use it."
        )
    return root


def _stored_root(url: str) -> dict[str, Any] | None:
    """The root's attributes as they are stored.

    None if there is no root or it is not ours, and {} if it is blank, as after a power cut.
    """
    if files.is_local(url) and os.path.isdir(f"{url}/{arrays.METADATA}"):
        return None
    try:
        metadata = files.get_json(f"{url}/{arrays.METADATA}")
    except DamageError:
        return {}
    root = metadata.get("attributes") if isinstance(metadata, dict) else None
    if isinstance(root, dict) and _MARK in root:
        return root if {"format_version", "current"} <= root.keys() else {}
    return {} if metadata == {} else None


def _recovered_root(url: str) -> dict[str, Any] | None:
    """Rebuild the attributes of a blank root from the generations or runs beside it."""
    names = [name for name in files.names(url) if name != arrays.METADATA]
    root = {_MARK: RUN, "format_version": FORMAT_VERSION, "current": None}
    if dated := [name for name in names if DATED.fullmatch(name)]:
        whole = (name for name in reversed(dated) if published(f"{url}/{name}"))
        return root | {_MARK: SERIES, "current": next(whole, None)}
    if not (generations := _generations(url)):
        return None
    if finished := [one for one in generations if one.is_finished()]:
        last = max(finished, key=lambda one: one.record()["created"])
        root |= {"format_version": version_of_finished(last.record()), "current": last.name}
    return root


def mend_root(url: str) -> None:
    """Write a run's root again if it is blank."""
    if _stored_root(url) == {}:
        with writing(url):
            pass


def published(url: str) -> Generation | None:
    """The whole generation of a run, or of the latest run of a series, if there is one."""
    root = read_root(url)
    if root is None or root["current"] is None:
        return None
    target = f"{url}/{root['current']}"
    if root[_MARK] == SERIES:
        return published(target)
    return Generation(target, root["format_version"])


def open_generation(url: str) -> Generation:
    """The published generation at `url`. Raises an InputError that says why there is none."""
    if (generation := published(url)) is not None:
        return generation
    if read_root(url) is None:
        raise InputError(f"There is no swarmcluster run at {url}.")
    raise InputError(f"The run at {url} is not finished. Run its command again to finish it.")


def check_published(generation: Generation) -> None:
    """Raise StoreError if a generation is no longer its run's."""
    url = generation.url.rpartition("/")[0]
    if published(url) != generation:
        raise StoreError(
            f"The run at {url} has been replaced, moved or deleted since it was opened. "
            "Open it again."
        )


def unfinished(url: str, key: str) -> Generation | None:
    """The generation that an interrupted attempt at the same work left."""
    current = published(url)
    for generation in _generations(url):
        with suppress(DamageError):  # killed before its record was written
            if generation != current and generation.record()["key"] == key:
                return generation
    return None


def _generations(url: str) -> list[Generation]:
    """All generations in a run's folder, whole or not."""
    return [Generation(f"{url}/{name}") for name in files.names(url) if _GENERATION.fullmatch(name)]


def check_output(url: str, kind: str = RUN) -> None:
    """Raise InputError unless `url` is free, or already ours and of this kind."""
    root = read_root(url)
    if root is not None and root[_MARK] != kind:
        raise InputError(f"{url} holds a {root[_MARK]}, not a {kind}. Choose another output.")
    if root is None and (_is_file(url) or not _is_free(url)):
        raise InputError(
            f"{url} holds something that is not a swarmcluster {kind}, and will not be replaced. "
            "Choose another output."
        )


def _is_free(url: str) -> bool:
    """Whether a folder holds nothing but what a killed writer may leave."""
    held = [name for name in files.names(url) if not _is_leftover(name)]
    return not held or (held == [arrays.METADATA] and _stored_root(url) == {})


def _is_file(url: str) -> bool:
    """Whether a URL is a file, and so cannot be a run's folder."""
    if files.is_local(url):
        return os.path.lexists(url) and not os.path.isdir(url)
    with files.explained("read", url):
        fs, path = files.filesystem(url)
        return bool(fs.isfile(path))


def _is_leftover(name: str) -> bool:
    """Whether a name is a lease or a draft of the root, which a killed writer may leave."""
    return bool(re.fullmatch(rf"{lease.PREFIX}[0-9a-f]{{16}}|zarr\.json\..*\.partial", name))


@dataclass(frozen=True)
class Writer:
    """Begins, publishes and drops the generations of a run or a series, under its lease."""

    url: str
    kind: str
    lease: Lease
    permissions: Permissions

    def begin(self, record: Mapping[str, Any]) -> Generation:
        """Make a new generation with this record."""
        generation = Generation(f"{self.url}/g-{secrets.token_hex(6)}")
        self.enter(generation)
        arrays.create_group(generation.url, record)
        return generation

    def enter(self, generation: Generation) -> None:
        """Make a generation's folder if it is new, and limit it to the writer's permissions."""
        self.permissions.make_folder(generation.url)
        self.permissions.restrict(generation.url)

    def publish(self, generation: Generation) -> None:
        """Make a generation the run, and only then delete the others."""
        self.lease.check()
        generation.clear_workspace()
        if replaces := published(self.url) is not None:
            files.flush(generation.url)
        self.permissions.restrict(self.url)
        self.point_to(generation.name, generation.format_version)
        if replaces:
            files.flush(self.url, only=[arrays.METADATA])
        for other in _generations(self.url):
            if other != generation:
                self.drop(other)

    def drop(self, generation: Generation) -> None:
        """Delete a generation, its record first, so that half of it is never resumed."""
        self.lease.check()
        files.remove(f"{generation.url}/{arrays.METADATA}")
        files.remove(generation.url)

    def point_to(self, name: str | None, format_version: int = FORMAT_VERSION) -> None:
        """Set the root's pointer."""
        self.lease.check()
        root = {_MARK: self.kind, "format_version": format_version, "current": name}
        arrays.create_group(self.url, root)


@contextmanager
def writing(url: str, kind: str = RUN, permissions: Permissions = EVERYONE) -> Iterator[Writer]:
    """Take the lease on an output. If it is still empty at the end, it is removed again.

    What is written is for the `permissions`, as far as that can read the run that it replaces.
    """
    check_output(url, kind)
    if kind == RUN and files.is_local(url) and (replaced := published(url)) is not None:
        permissions &= permissions_of([replaced.url], url)
    made = files.missing_folders(url) if files.is_local(url) else []
    try:
        permissions.make_folder(url)
        with Lease(url) as held:
            writer = Writer(url, kind, held, permissions)
            if not _stored_root(url):
                root = read_root(url) or {"current": None, "format_version": FORMAT_VERSION}
                writer.point_to(root["current"], root["format_version"])
            try:
                yield writer
            finally:
                with suppress(StoreError):
                    inside = [name for name in files.names(url) if not _is_leftover(name)]
                    if inside == [arrays.METADATA] and held.is_held():
                        files.remove(f"{url}/{arrays.METADATA}")
    finally:
        with suppress(OSError):  # as soon as one is not empty
            for folder in made:
                os.rmdir(folder)


def copy_run(
    source: Generation,
    url: str,
    permissions: Permissions,
    amend: Callable[[Generation], None],
    *,
    overwrite: bool,
) -> Generation:
    """Publish a copy of a run's generation at `url`, once `amend` has had it."""
    with writing(url, RUN, permissions) as writer:
        if (current := published(url)) is not None and current.name == source.name:
            return current
        if current is not None and not overwrite:
            raise InputError(f"{url} holds another run. Pass overwrite=True to replace it.")
        copied = Generation(f"{url}/{source.name}", source.format_version)
        writer.enter(copied)
        files.copy(source.url, copied.url)
        check_published(source)  # or only a part of it may have been copied
        amend(copied)
        writer.publish(copied)
        return copied
