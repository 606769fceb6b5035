"""Numba kernels. They check no bounds: their callers check shapes and indices.

Each fills its outputs for the tasks `start` to `stop`, with the same result for any split.
"""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numpy.typing import NDArray

Array = NDArray[Any]

# Kernels allocate nothing, so they can do without reference counts, which threads contend for.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_SHARED = ("__init__", "distances", "lanes", "tiles")
_SHARED_CODE = zlib.crc32(b"".join(Path(__file__).with_stem(name).read_bytes() for name in _SHARED))


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that Python calls, on first use, and cache it on disk."""
    # Numba's cache watches only a kernel's own file, so the code it shares goes into its name.
    function.__qualname__ += f"_{_SHARED_CODE:08x}"
    try:
        return numba.njit(function, cache=True, nogil=True, **_OPTIONS)
    except RuntimeError:  # There is nowhere to write a cache.
        return numba.njit(function, nogil=True, **_OPTIONS)


def helper(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that only kernels call."""
    return numba.njit(function, no_cpython_wrapper=True, **_OPTIONS)
