"""numba's cache of compiled kernels, keyed on the sources of all of them.

numba looks only at a kernel's own file, but the compiled code holds all that the kernel calls.
"""

import hashlib
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from numba.core.caching import CompileResultCacheImpl, FunctionCache

_HOLDS_COMPILED_CODE = re.compile(rb"^\s*(@kernel|@inlined|(from|import) numba)\b", re.MULTILINE)


@cache
def _sources_key() -> str:
    """A short hash of all source files that hold compiled code."""
    sources = (path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))
    return hashlib.sha256(b"".join(filter(_HOLDS_COMPILED_CODE.search, sources))).hexdigest()[:16]


class _Names(CompileResultCacheImpl):  # type: ignore[misc]
    """Names numba's cache files so that they include the hash of all kernels' sources.

    numba writes an index before its code, so with the key in the index alone, one worker could load
    the old code while another is replacing it.
    """

    def get_filename_base(self, fullname: str, abiflags: str) -> str:
        """numba's base name for a function's cache files, with the sources' hash added."""
        return str(super().get_filename_base(f"{fullname}-{_sources_key()}", abiflags))


class _Cache(FunctionCache):  # type: ignore[misc]
    """numba's cache of one function, keyed on the sources of all kernels."""

    _impl_class = _Names

    def save_overload(self, sig: Any, data: Any) -> None:
        """Save compiled code, and delete the function's cache files from older sources."""
        with suppress(OSError):  # a full disk only costs the next process a compilation
            super().save_overload(sig, data)
            name = self._impl.filename_base.partition("-")[0]
            for path in Path(self.cache_path).glob(f"{name}-*.nb[ic]"):
                if _sources_key() not in path.name:
                    path.unlink()


def keep_compiled(dispatcher: Any, function: Callable[..., Any]) -> None:
    """Cache what numba compiles of a function, if there is a folder that can be written."""
    with suppress(RuntimeError):  # numba's word for there being none
        dispatcher._cache = _Cache(function)
