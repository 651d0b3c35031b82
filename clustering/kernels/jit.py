"""Compiler options for every kernel, in one place."""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar, cast

import numba
from numpy.typing import NDArray

from swarmcluster.clustering.kernels.cache import keep_compiled

Array: TypeAlias = NDArray[Any]
F = TypeVar("F", bound=Callable[..., Any])

# Sums may be reordered so that they vectorise, but infinities keep their meaning: searches start
# from an infinite distance.
_OPTIONS = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "nsz", "arcp"},
    "no_cfunc_wrapper": True,
}


def kernel(function: F) -> F:
    """Decorate a function so that numba compiles it on its first call, and caches it.

    Kernels start no threads: Dask supplies the parallelism.
    """
    return _compiled(function)


def inlined(function: F) -> F:
    """Decorate a small function so that numba compiles it into each kernel that calls it."""
    return _compiled(function, forceinline=True)


def _compiled(function: F, **options: Any) -> F:
    """Wrap a function with `numba.njit`, our compiler options and our cache on disk."""
    dispatcher = numba.njit(**_OPTIONS, **options)(function)
    keep_compiled(dispatcher, function)
    return cast(F, dispatcher)
