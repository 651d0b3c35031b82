"""Private folders in `TMPDIR`, which last as long as they are used, and never outlast a process.

Python's own clean-up does not run when a signal ends the process. So the signals that ask for an
end delete the folders first, and what a killed process leaves is deleted by the next one.
"""

import os
import shutil
import signal
import socket
import tempfile
import threading
import weakref
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType

import psutil

PREFIX = "swarmcluster-"
"""How the folders' names start."""

_ENDING_SIGNALS = [one for one in signal.Signals if one.name in ("SIGTERM", "SIGHUP")]
_TRIES = 3  # to delete a folder in which other threads are still writing
_FOLDERS: weakref.WeakValueDictionary[str, "Folder"] = weakref.WeakValueDictionary()


class Folder:
    """A new temporary folder, which is deleted with the last reference to it."""

    def __init__(self) -> None:
        """Make the folder, and delete those of processes that have died."""
        of_host = f"{PREFIX}{zlib.crc32(f'{socket.gethostname()}{pid_namespace()}'.encode()):x}-"
        for other in Path(tempfile.gettempdir()).glob(f"{of_host}*-*"):
            owner = other.name.removeprefix(of_host).partition("-")[0]
            if owner.isdecimal() and not psutil.pid_exists(int(owner)):
                shutil.rmtree(other, ignore_errors=True)
        if threading.current_thread() is threading.main_thread():  # no other may handle signals
            for number in _ENDING_SIGNALS:
                if signal.getsignal(number) == signal.SIG_DFL:
                    signal.signal(number, _remove_all_and_end)
        self.path = tempfile.mkdtemp(prefix=f"{of_host}{os.getpid()}-")
        self.remove = weakref.finalize(self, _remove, self.path, os.getpid())
        _FOLDERS[self.path] = self


@contextmanager
def folder() -> Iterator[str]:
    """Yield the path of a temporary folder, which is deleted at the end."""
    made = Folder()
    try:
        yield made.path
    finally:
        made.remove()


def folder_of(url: str) -> Folder | None:
    """The temporary folder of this process that holds a location, if one does."""
    if PREFIX not in url:
        return None
    return next(filter(None, (_FOLDERS.get(str(above)) for above in Path(url).parents)), None)


def keep_for(user: object, url: str) -> None:
    """Keep the temporary folder that holds `url`, if one does, for as long as `user` lives."""
    if (held := folder_of(url)) is not None:
        weakref.finalize(user, lambda: held)


def pid_namespace() -> str:
    """The name of this process's PID namespace; "" where there is none.

    Containers can share a host name without seeing each other's processes.
    """
    try:
        return os.readlink("/proc/self/ns/pid")
    except OSError:
        return ""


def _remove(path: str, owner: int) -> None:
    """Delete a folder, unless this process was only forked from its owner."""
    if os.getpid() == owner:
        for _ in range(_TRIES):
            shutil.rmtree(path, ignore_errors=True)


def _remove_all_and_end(number: int, _frame: FrameType | None) -> None:
    """Delete this process's folders, then end it as the signal would have."""
    for one in list(_FOLDERS.values()):
        one.remove()
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    os._exit(128 + number)  # a container's first process is not ended by its own signals
