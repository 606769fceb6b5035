"""Locking a run folder, so that only one command at a time writes to it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from robench.base import locks
from robench.base.errors import RobenchError
from robench.store.manifest import FILE_NAME, Manifest


@contextmanager
def claimed(folder: Path) -> Iterator[Manifest]:
    """Create the folder if necessary, lock it, and yield its current manifest."""
    try:
        taken = f"another run is working in {folder}; choose another --out"
        lock = locks.acquire(folder / ".lock", if_taken=taken)
    except OSError as error:
        raise RobenchError(f"cannot keep a run in {folder}: {error.strerror}") from None
    with lock:
        yield manifest_in(folder)


def manifest_in(folder: Path) -> Manifest:
    """Read the folder's manifest, or return an empty one if the folder holds no run yet."""
    return Manifest.read(folder) if (folder / FILE_NAME).exists() else Manifest()
