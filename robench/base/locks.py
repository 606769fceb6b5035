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

_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOTSUP)


def acquire(path: Path, *, if_taken: str) -> AbstractContextManager[object]:
    """Lock a file, and return what releases it. If it is taken, raise an error with that text.

    The system releases the lock of a process that is killed. Where the file system has no locks,
    there is only a warning: a file that stood in for the lock would outlive a killed job, and keep
    the job from starting again.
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
    """Asked of the system, because filelock silently falls back on such a file."""
    if sys.platform != "win32":
        import fcntl

        with TemporaryFile(dir=folder) as probe:
            try:
                fcntl.flock(probe, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError as error:
                return error.errno not in _NO_LOCKS
    return True
