"""Running kernels in parallel, on torch's own threads where that is possible.

After each operation torch's OpenMP threads spin for a while, and would slow any second pool,
Numba's included. So kernels release the GIL, and are run on torch's OpenMP threads.
"""

import ctypes
import os
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import torch

# More chunks than threads, so that one slow thread does not delay the whole call.
_CHUNKS_PER_THREAD = 6
_TeamTask = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


def run(
    kernel: Callable[..., None],
    tasks: int,
    *args: Any,
    scratch: Callable[[], tuple[Any, ...]] = tuple,
) -> None:
    """Call `kernel(*args, *scratch(), start, stop)` over all tasks. Scratch is per thread."""
    threads = min(torch.get_num_threads(), tasks)
    # The first call compiles or loads the kernel, which Ctrl-C should be able to interrupt.
    if not getattr(kernel, "overloads", True):
        kernel(*args, *scratch(), 0, 0)
    if threads <= 1:
        kernel(*args, *scratch(), 0, tasks)
        return
    length = -(-tasks // (threads * _CHUNKS_PER_THREAD))
    starts = iter(range(0, tasks, length))
    errors: deque[BaseException] = deque()

    def work(_: object) -> None:
        try:
            own = scratch()
            for start in starts:
                kernel(*args, *own, start, min(start + length, tasks))
        except BaseException as error:  # It cannot cross OpenMP's C frames.
            errors.append(error)

    if team := _openmp_team():
        team(_TeamTask(work), None, torch.get_num_threads(), 0)
    else:
        list(_pool(threads, os.getpid()).map(work, range(threads)))
    if errors:
        raise errors[0]


@cache
def _openmp_team() -> Callable[..., None] | None:
    """The entry to the OpenMP runtime that torch is linked to, if it has the GNU interface."""
    try:
        start = ctypes.CDLL(torch._C.__file__).GOMP_parallel
    except (AttributeError, OSError):
        return None
    start.argtypes = [_TeamTask, ctypes.c_void_p, ctypes.c_uint, ctypes.c_uint]
    start.restype = None
    return start


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """One for each process, since threads do not survive a fork."""
    return ThreadPoolExecutor(threads, thread_name_prefix="robench-kernel")
