"""Keeping two commands from writing the same files."""

import errno
import logging
import sys
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from tempfile import TemporaryFile

from filelock import FileLock, Timeout

from robench.base.errors import RobenchError

logger = logging.getLogger("robench")

_LOCKS_UNSUPPORTED = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOTSUP)


def acquire(path: Path, *, if_taken: str) -> AbstractContextManager[object]:
    """Lock a file and return a context manager that releases it.

    If another process holds the lock, raise an error with the text `if_taken`. The operating system
    releases the lock of a killed process. A file system without locks only gets a warning, because
    a marker file would outlive a killed job and block its restart.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    if not _has_locks(path.parent):
        logger.warning(
            "%s is on a file system without locks: do not start a second command with this --out",
            path.parent,
        )
        return nullcontext()
    try:
        return FileLock(path).acquire(blocking=False)
    except Timeout:
        raise RobenchError(if_taken) from None


def _has_locks(folder: Path) -> bool:
    """Test `flock` directly, because filelock would silently fall back on a marker file."""
    if sys.platform != "win32":
        import fcntl

        with TemporaryFile(dir=folder) as probe:
            try:
                fcntl.flock(probe, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError as error:
                return error.errno not in _LOCKS_UNSUPPORTED
    return True
