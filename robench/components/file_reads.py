"""Recording the files that a component's code reads, looks for or lists while it runs."""

import glob
import hashlib
import os
import sys
import sysconfig
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cache
from importlib.util import source_from_cache
from pathlib import Path
from traceback import walk_stack
from typing import Any

from robench import registry
from robench.components.file_hashes import MISSING, hash_of

# Maps a file's name to its hash. A name that ends in `LISTING` is a glob pattern.
FileHashes = dict[str, str]

LISTING = " (listing)"

# These modules open only code and compiler caches, which are not a component's data.
_COMPILERS = ("linecache", "numba", "triton", "torch._dynamo", "torch._inductor", "torch._sources")
_WRITE_FLAGS = os.O_WRONLY | os.O_TRUNC | os.O_APPEND | os.O_CREAT
# A file's timestamp comes from a coarser clock than `time.time`.
_CLOCK_TICK = 0.02

# The files that have been read in this process, by a component's fingerprint and by the source file
# of each function that took part. It is kept between runs, and shared among the components of one
# source file, because code may cache a file's content and never open the file again.
files_read_by: dict[str, FileHashes] = defaultdict(dict)


@dataclass
class Reads:
    """What one call has read. `hashes` is filled in when the call ends.

    Attributes:
        hashes: A file that was opened by a relative path is named by it. A file that the call
            looked for in vain has the hash `MISSING`. Files that it wrote are left out.
        source_files: The files of the functions that were running when something was read.
    """

    hashes: FileHashes = field(default_factory=dict)
    source_files: set[str] = field(default_factory=set)
    _started: float = field(default_factory=time.time)
    _opened: dict[Path, tuple[str, str, bool]] = field(default_factory=dict)
    _written: set[Path] = field(default_factory=set)

    def note(self, name: str, flags: int = os.O_RDONLY) -> None:
        if name.endswith(".pyc") and "__pycache__" in name and not flags & _WRITE_FLAGS:
            name = source_from_cache(name)
        path = Path(name).absolute()
        if flags & _WRITE_FLAGS:
            self._written.add(path)
        elif path not in self._opened and not _is_installed(str(path)) and self._note_callers(name):
            self._opened[path] = name, MISSING, False  # Hashing opens the file again.
            if self._is_scratch(name):
                self._written.add(path)
            else:
                self._opened[path] = name, hash_of(path), bool(flags & os.O_RDWR)

    def finish(self) -> None:
        for path, (name, digest, is_writable) in self._opened.items():
            name = name if Path(name).absolute() == path else str(path)
            was_created = digest == MISSING and path.exists()
            was_edited = is_writable and hash_of(path) != digest
            if not (path in self._written or was_created or was_edited):
                self.hashes[name] = current_hash(name) if name.endswith(LISTING) else digest

    def _is_scratch(self, name: str) -> bool:
        """Whether this call wrote a new file through compiled code, as `torch.save` does."""
        if not (path := Path(name)).is_file():
            return False
        is_known = any(name in hashes for hashes in files_read_by.values())
        return not is_known and path.stat().st_ctime > self._started - _CLOCK_TICK

    def _note_callers(self, name: str) -> bool:
        """False if the reader is a compiler, a library's import, or the search for a module."""
        files = set()
        for frame, _ in walk_stack(sys._getframe()):
            module, code = frame.f_globals.get("__name__") or "", frame.f_code
            if module.startswith("robench.engine"):
                break
            if (
                module.startswith(_COMPILERS)
                or (module.startswith("importlib") and name.endswith(LISTING))
                or (code.co_name == "<module>" and _is_installed(code.co_filename))
            ):
                return False
            files.add(code.co_filename)
        self.source_files |= files
        return True


_current: Reads | None = None


def current_hash(name: str) -> str:
    """The hash that a name in `FileHashes` has now."""
    if not name.endswith(LISTING):
        return hash_of(Path(name))
    matches = glob.glob(name.removesuffix(LISTING), recursive=True)  # noqa: PTH207
    return hashlib.sha256(ascii(sorted(Path(each).name for each in matches)).encode()).hexdigest()


@contextmanager
def recording_reads(*, only_python: bool = False) -> Iterator[Reads]:
    """Record a call's reads, in all threads. `only_python` is quicker, and wraps no library."""
    global _current
    _install_audit_hook()
    _installed_folders()  # Computing them opens files, so it must not happen inside the hook.
    outer, reads = _current, Reads()
    try:
        with ExitStack() as stack:
            if outer is None and not only_python:
                stack.enter_context(_wrapping_unaudited_functions())
            _current = reads
            yield reads
        _current = None
        reads.finish()
    finally:
        _current = outer


def pass_on(hashes: FileHashes) -> None:
    """Add these files to the enclosing `recording_reads`, if there is one."""
    if _current:
        _current.hashes.update(hashes)


@cache
def _install_audit_hook() -> None:
    sys.addaudithook(_on_audit_event)


def _on_audit_event(event: str, arguments: tuple[Any, ...]) -> None:
    if _current is None:
        return
    if event == "open":
        file, mode, flags = arguments
        # `os.open`, which gives no mode, also opens folders, as when a temporary one is removed.
        if mode or flags & _WRITE_FLAGS or Path(str(file)).is_file():
            _note(file, flags)
    elif event == "glob.glob":
        _note(arguments[0], suffix=LISTING)
    elif event == "os.listdir":
        _note(arguments[0] or ".", suffix=f"/*{LISTING}")
    elif event in ("pathlib.Path.glob", "pathlib.Path.rglob"):
        _note(arguments[0], suffix=f"/{'**/' * event.endswith('rglob')}{arguments[1]}{LISTING}")


def _note(file: object, flags: int = os.O_RDONLY, suffix: str = "") -> None:
    if _current and isinstance(file, str | bytes | os.PathLike):
        _current.note(os.fsdecode(file) + suffix, flags)


def _before_hdf5(_self: object, name: object = None, mode: str = "r", *_: Any, **__: Any) -> None:
    _note(name, {"r": os.O_RDONLY, "r+": os.O_RDWR}.get(mode, os.O_WRONLY))


def _before_safetensors(filename: object = None, *_: Any, **__: Any) -> None:
    _note(filename)


def _before_torchscript(_unit: object, name: object = None, *_: Any, **__: Any) -> None:
    _note(name)


def _before_existence_check(path: object = None, *_: Any, **__: Any) -> None:
    """An optional file counts from the day that it appears."""
    is_users_check = not _is_installed(sys._getframe(2).f_code.co_filename)
    if is_users_check and isinstance(path, str | os.PathLike) and not os.path.lexists(path):
        _note(path)


@contextmanager
def _wrapping_unaudited_functions() -> Iterator[None]:
    """These reach files through compiled code, and so raise no audit event."""
    module = sys.modules.get
    wrapped: list[tuple[Any, str, Callable[..., None]]] = [
        (getattr(module("h5py"), "File", None), "__init__", _before_hdf5),
        (module("safetensors"), "safe_open", _before_safetensors),
        (module("safetensors.numpy"), "safe_open", _before_safetensors),
        (module("safetensors.torch"), "safe_open", _before_safetensors),
        (module("torch._C"), "import_ir_module", _before_torchscript),
        (os.path, "exists", _before_existence_check),
        (os.path, "isfile", _before_existence_check),
        (Path, "exists", _before_existence_check),
        (Path, "is_file", _before_existence_check),
    ]
    with ExitStack() as stack:
        for owner, name, before in wrapped:
            if owner is not None:
                stack.callback(setattr, owner, name, original := getattr(owner, name))
                setattr(owner, name, _preceded_by(before, original))
        yield


def _preceded_by(before: Callable[..., None], function: Callable[..., Any]) -> Callable[..., Any]:
    def wrapper(*arguments: Any, **options: Any) -> Any:
        before(*arguments, **options)
        return function(*arguments, **options)

    return wrapper


def _is_installed(path: str) -> bool:
    """Whether a path is the system's, Python's, a library's or robench's, which count elsewhere."""
    return (
        path.startswith(_installed_folders()) or "site-packages" in path or "dist-packages" in path
    )


@cache
def _installed_folders() -> tuple[str, ...]:
    own = Path(__file__).parents[1], registry.folder("checkpoints").parent
    folders = "/proc", "/sys", "/dev", sysconfig.get_path("stdlib"), *own
    return "<frozen ", *(f"{folder}{os.sep}" for folder in folders)
