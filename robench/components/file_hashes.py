"""Hashes of files and folders."""

import hashlib
import stat
from functools import lru_cache
from pathlib import Path

MISSING = ""


def hash_of(path: Path) -> str:
    """SHA-256 of a file's content, or `MISSING` if it is not a regular file."""
    try:
        info = path.stat()
        if not stat.S_ISREG(info.st_mode):
            return MISSING
        return _cached_hash(path.absolute(), info.st_size, info.st_mtime_ns, info.st_ctime_ns)
    except (OSError, ValueError):
        return MISSING


@lru_cache(maxsize=1 << 16)
def _cached_hash(path: Path, *_size_and_times: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def contents_of(path: Path) -> str | list[tuple[str, str]]:
    """The hash of a file, or the name and hash of each file in a folder."""
    if not path.is_dir():
        return hash_of(path)
    files = sorted(file for file in path.rglob("*") if file.is_file())
    return [(file.relative_to(path).as_posix(), hash_of(file)) for file in files]
