"""Hashes of files, and a record of the data files that a component's code opens."""

import hashlib
import os
import stat
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache, lru_cache
from pathlib import Path
from traceback import walk_stack
from typing import Any

from robench import registry

FileHashes = dict[str, str]

MISSING = ""

# These modules open only code and compiler caches, which are not a component's data.
_CODE_LOADERS = (
    *("importlib", "linecache", "numba", "triton"),
    *("torch._dynamo", "torch._inductor", "torch.jit.frontend"),
)
_SYSTEM_FOLDERS = ("/proc/", "/sys/", "/dev/")

# Maps a component's fingerprint to the files that it has read in this process. It is kept between
# runs, because a component may cache a file's content and never open the file again.
files_read_by: dict[str, FileHashes] = defaultdict(dict)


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


@dataclass
class _Opened:
    """The absolute path of each file that was read, with the name that it was opened by."""

    read: dict[Path, str] = field(default_factory=dict)
    written: set[Path] = field(default_factory=set)


_opened: ContextVar[_Opened | None] = ContextVar("opened", default=None)


@contextmanager
def recording_reads() -> Iterator[FileHashes]:
    """Yield a dictionary, which afterwards holds the data files that were read and not written.

    A file that was opened by a relative path is named by it, so that a project can be moved.
    """
    _install_audit_hook()
    hashes: FileHashes = {}
    token = _opened.set(opened := _Opened())
    try:
        yield hashes
        _opened.set(None)
        for path, name in opened.read.items():
            if path not in opened.written and (digest := hash_of(path)):
                hashes[name if Path(name).absolute() == path else str(path)] = digest
    finally:
        _opened.reset(token)


def pass_on(hashes: FileHashes) -> None:
    """Add these files to the enclosing `recording_reads`, if there is one."""
    if opened := _opened.get():
        opened.read.update({Path(name).absolute(): name for name in hashes})


@cache
def _install_audit_hook() -> None:
    sys.addaudithook(_on_audit_event)


def _on_audit_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "open" or not (opened := _opened.get()) or isinstance(arguments[0], int):
        return
    name, flags = os.fsdecode(arguments[0]), arguments[2]
    path = Path(name).absolute()
    if flags & (os.O_WRONLY | os.O_RDWR):
        opened.written.add(path)
    elif path not in opened.read and _is_data(path):
        opened.read[path] = name


def _is_data(path: Path) -> bool:
    """Whether a file is data. Installed packages and robench's registry are hashed elsewhere."""
    if str(path).startswith(_SYSTEM_FOLDERS) or {"site-packages", "dist-packages"} & {*path.parts}:
        return False
    callers = (frame.f_globals.get("__name__") or "" for frame, _ in walk_stack(sys._getframe()))
    for module in callers:
        if module.startswith(_CODE_LOADERS):
            return False
        if module.startswith("robench.engine"):
            break
    return not path.is_relative_to(registry.folder("checkpoints").parent)
