"""Who may read a local file, and new files that nobody else may read.

The umask is never changed, since threads share it. It still applies on top.
"""

import os
import stat
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from swarmcluster.storage import files
from swarmcluster.storage.temporary import PREFIX

_ALL = 0o777
_GROUP = 0o770
_OWNER = 0o700


@dataclass(frozen=True)
class Permissions:
    """Who may read new files: everyone, the owner and one `group`, or the owner alone."""

    bits: int = _ALL
    group: int | None = None

    def __and__(self, other: "Permissions") -> "Permissions":
        """The permissions of those whom both admit."""
        if self == other or other == EVERYONE:
            return self
        return other if self == EVERYONE else OWNER

    def make_folder(self, url: str) -> None:
        """Make a folder, unless it is there. What `files.put` writes into it takes after it."""
        if files.is_local(url) and not os.path.isdir(url):
            with files.explained("write", url):
                os.makedirs(url, self.bits, exist_ok=True)
                if self.group is not None:
                    self._set(url, os.stat(url).st_mode)

    def make_file(self, path: str, mode: int | None = None) -> None:
        """Make an empty file, with at most this `mode`, or else the usual one."""
        os.close(os.open(path, os.O_CREAT | os.O_EXCL, self.bits & 0o666))
        mode = os.stat(path).st_mode if mode is None else mode
        if self.group is not None:  # it had another group, whose members may have opened it
            os.remove(path)
            os.close(os.open(path, os.O_CREAT | os.O_EXCL, _OWNER & 0o666))
        self._set(path, mode)

    def restrict(self, url: str) -> None:
        """Shut all others out of a folder, and let nobody new in."""
        if files.is_local(url) and (fewer := self & _of_one(url)) != _of_one(url):
            fewer._set(url, os.stat(url).st_mode)

    def _set(self, path: str, mode: int) -> None:
        """Give a path the group, and those bits of `mode` that these permissions allow."""
        bits = self.bits if self.group is None or self._gave_group(path) else _OWNER
        passes_group_on = stat.S_ISGID if bits == _GROUP and os.path.isdir(path) else 0
        with suppress(OSError):  # it is another user's, or the disk has no permissions
            os.chmod(path, mode & bits | passes_group_on)

    def _gave_group(self, path: str) -> bool:
        """Try to give a path the group, and return whether its group bits are then safe to set."""
        assert self.group is not None
        try:
            os.chown(path, -1, self.group)
        except OSError:  # the user is no member
            return False
        return not _has_access_list(path)


EVERYONE = Permissions()
OWNER = Permissions(_OWNER)


def permissions_of(sources: Iterable[str], target: str) -> Permissions:
    """The permissions of those who can read all of the sources, which are files or folders.

    The folders above a source guard it too, unless they also guard `target`. URLs set no limit.
    """
    found = EVERYONE
    passed = set(Path(os.path.realpath(target)).parents)
    temporary = Path(os.path.realpath(tempfile.gettempdir()))
    for source in map(os.path.realpath, filter(files.is_local, sources)):
        above = set(Path(source).parents) - passed
        passed |= above
        # Our temporary folders are private, whoever may read what they hold.
        guards = [f for f in above if not (f.parent == temporary and f.name.startswith(PREFIX))]
        for path in (*map(str, guards), source, *_inside(source)):
            if (found := found & _of_one(path)) == OWNER:
                return OWNER
    return found


def _inside(path: str) -> Iterator[str]:
    """The paths of all files and folders under a path."""
    for folder, folders, names in os.walk(path):
        yield from (os.path.join(folder, name) for name in (*folders, *names))


def _of_one(path: str) -> Permissions:
    """Who may read one file or enter one folder; everyone if it is not there."""
    try:
        found = os.stat(path)
    except OSError:
        return EVERYONE
    is_folder = stat.S_ISDIR(found.st_mode)
    group, others = (stat.S_IXGRP, stat.S_IXOTH) if is_folder else (stat.S_IRGRP, stat.S_IROTH)
    if not found.st_mode & group:
        return OWNER
    if found.st_mode & others:
        return EVERYONE
    return OWNER if _has_access_list(path) else Permissions(_GROUP, found.st_gid)


def _has_access_list(path: str) -> bool:
    """Whether a path has an ACL, so that its group bits say nothing about who may read."""
    with suppress(AttributeError, OSError):  # only Linux has the call
        return "system.posix_acl_access" in os.listxattr(path)
    return False
