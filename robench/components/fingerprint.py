"""A hash of a component's code, and of all the code and data that it reaches.

It reads what is loaded: bytecode, closures, the globals that a function names, and weights. Source
files would not do, because a notebook has none, and an imported module may be older than its file.
Installed libraries count by their release.
"""

import hashlib
import inspect
import os
import pickle
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from enum import Enum
from functools import cache, cached_property, partial
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from robench import registry
from robench.components import bytecode
from robench.components.file_hashes import hash_of
from robench.components.libraries import is_framework, is_library, package_of, release_of

_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
_CORE_WITHOUT_EFFECT = {
    "cli",
    "leaderboard",
    "plugin_dev",
    "render",
    "reports",
    "results",
    "testing.py",
    "training",
}
_OWN_CACHES = "_robench_"
_BOOKKEEPING = {"__module__", "__dict__", "__weakref__", "__doc__", "__firstlineno__", "_abc_impl"}
# Compiled libraries open such files without Python, so `recording_reads` does not see them.
_OPENED_NATIVELY = (".h5", ".hdf5", ".mat", ".onnx", ".pcd", ".ply", ".pt", ".safetensors")


class Reach:
    """All that some values reach. The package of `maker` is read even if it is installed.

    Attributes:
        fingerprint: SHA-256 of all of it.
        libraries: The release of each installed package that it uses.
        imports: The user's own packages that its functions may import when they are called.
    """

    def __init__(self, values: tuple[Any, ...], maker: Any = None) -> None:
        module = getattr(getattr(maker, "func", maker), "__module__", None)
        walk = _Walk(package_of(module or ""), with_files=maker is not None)
        walk.add(values)
        self.fingerprint = walk.digest.hexdigest()
        self.libraries, self.imports = walk.libraries, walk.imports


def fingerprint(*values: Any) -> str:
    """SHA-256 of plain values, such as options or weights."""
    return Reach(values).fingerprint


@cache
def core_fingerprint() -> str:
    """SHA-256 of the parts of robench itself that can decide a result, and its weights."""
    root = Path(__file__).parents[1]
    sources = [
        path.read_text(encoding="utf-8")
        for path in sorted(root.rglob("*.py"), key=Path.as_posix)
        if path.relative_to(root).parts[0] not in _CORE_WITHOUT_EFFECT
    ]
    # An attack or a defense may load one, which its code does not show.
    sources += [
        registry.card("checkpoints", name)["sha256"] for name in registry.names("checkpoints")
    ]
    return hashlib.sha256("".join(sources).encode()).hexdigest()


class _Walk:
    """Each `_parts_of` method hashes what is particular to a value, and yields what it holds."""

    def __init__(self, own_package: str, *, with_files: bool) -> None:
        self.digest = hashlib.sha256()
        self.libraries: dict[str, str] = {}
        self.imports: set[str] = set()
        self._own_package, self._with_files = own_package, with_files
        self._is_own = cache(self._is_own_package)
        self._folders = {Path(): None}
        self._file_names: dict[str, None] = {}
        # Holding each object keeps its id from being used again.
        self._seen: dict[int, tuple[int, Any]] = {}

    def add(self, root: Any) -> None:
        """Depth first and without recursion, as a large package leads thousands of levels deep."""
        stack = [self._parts_of(root)]
        while stack:
            for part in stack[-1]:
                stack.append(self._parts_of(part))
                break
            else:
                stack.pop()
        for name in self._file_names if self._with_files else ():
            self._write(*filter(None, (hash_of(folder / name) for folder in self._folders)))

    def _write(self, *tokens: object) -> None:
        self.digest.update(repr(tokens).encode())

    def _is_own_package(self, package: str) -> bool:
        is_makers = package == self._own_package and not is_framework(package)
        return is_makers or not is_library(package)

    def _is_read(self, module_name: str) -> bool:
        return self._is_own(package_of(module_name))

    def _parts_of(self, value: Any) -> Iterator[Any]:
        if isinstance(value, tuple | list | dict | Enum) and self._is_read(type(value).__module__):
            yield type(value)
            if isinstance(value, list | dict) and id(value) not in self._seen:
                attributes = getattr(value, "__dict__", {})
                yield {name: item for name, item in attributes.items() if item is not value}
        if isinstance(value, str | bytes | int | float | complex | Enum | Path | None):
            self._write(value)
            if isinstance(value, str | Path) and str(value).endswith(_OPENED_NATIVELY):
                self._file_names[str(value)] = None
        elif isinstance(value, tuple):
            self._write("tuple", len(value))
            yield from value
        elif isinstance(value, set | frozenset):
            yield tuple(sorted(value, key=repr))
        elif id(value) in self._seen:
            self._write("again", self._seen[id(value)][0])
        else:
            self._seen[id(value)] = len(self._seen), value
            yield from self._parts_of_object(value)

    def _parts_of_object(self, value: Any) -> Iterator[Any]:
        torch = sys.modules.get("torch")
        if torch and isinstance(value, torch.Tensor):
            flat = value.detach().cpu().to_dense().contiguous().view(-1).view(torch.uint8)
            yield str(value.dtype), tuple(value.shape), flat.numpy()
        elif torch and isinstance(value, torch.jit.ScriptModule):
            yield [getattr(part, "code", "") for part in value.modules()], value.state_dict()
        elif torch and isinstance(value, torch.nn.Module):
            yield type(value), _state_of(value)
        elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
            self._write(value.dtype.str, value.shape)
            self.digest.update(np.ascontiguousarray(value).view(np.uint8).data)
        elif isinstance(value, list | np.ndarray):
            yield tuple(value)
        elif value is os.environ:
            return  # The variables that a function names are hashed with that function.
        elif isinstance(value, Mapping):
            yield tuple(value.items())
        elif isinstance(value, partial):
            yield value.func, value.args, value.keywords
        elif isinstance(value, MethodType):
            yield value.__func__, value.__self__
        elif isinstance(value, property):
            yield value.fget
        elif isinstance(value, cached_property):
            yield value.func
        elif isinstance(value, CodeType):
            yield _facts_of_code(value, None)
        elif isinstance(value, ModuleType):
            yield from self._parts_of_module(value)
        elif isinstance(value, FunctionType):
            yield from self._parts_of_function(value)
        elif isinstance(value, type):
            yield from self._parts_of_class(value)
        elif wrapped := inspect.getattr_static(value, "__wrapped__", None):
            yield getattr(value, "__wrapped__", wrapped)
        elif hasattr(value, "__dict__") and self._may_hold_code(value):
            yield type(value), vars(value)
        elif self._is_read(type(value).__module__) and hasattr(value, "__slots__"):
            yield type(value), tuple(getattr(value, slot, None) for slot in value.__slots__)
        else:
            self._add_opaque(value)

    def _add_opaque(self, value: Any) -> None:
        """A library's object, such as a fitted model: its pickle, which is never loaded."""
        owner = value if inspect.isbuiltin(value) else type(value)
        self._add_library(owner.__module__ or "builtins", owner.__qualname__)
        try:
            self.digest.update(pickle.dumps(value))
        except Exception:
            self._write(_ADDRESS.sub("", repr(value)))

    def _may_hold_code(self, value: Any) -> bool:
        """A user's object, a callable or a configuration: these are read attribute by attribute."""
        module = type(value).__module__
        plain = isinstance(value, SimpleNamespace) or package_of(module) in ("argparse", "robench")
        return plain or callable(value) or self._is_read(module)

    def _add_library(self, module_name: str, name: str) -> None:
        package = package_of(module_name)
        if not is_framework(package) and package not in self.libraries:
            self.libraries[package] = release_of(package)
        self._write(package, name, self.libraries.get(package, ""))

    def _parts_of_class(self, cls: type) -> Iterator[Any]:
        if cls.__module__ in sys.modules and not self._is_read(cls.__module__):
            self._add_library(cls.__module__, cls.__qualname__)
            return
        members = {name: value for name, value in vars(cls).items() if name not in _BOOKKEEPING}
        members.pop("__slotnames__", None)  # Copying an instance leaves this behind.
        yield cls.__qualname__, cls.__bases__, members

    def _parts_of_module(self, module: ModuleType) -> Iterator[Any]:
        """Whole, since a module can be handed on, or asked for a name that is only known later."""
        if self._is_read(module.__name__):
            yield _namespace(vars(module))
        else:
            self._add_library(module.__name__, "")

    def _parts_of_function(self, function: FunctionType) -> Iterator[Any]:
        home, code = function.__globals__.get("__name__", ""), function.__code__
        if home in sys.modules and not self._is_read(home):
            self._add_library(home, function.__qualname__)
            # A library's decorator, such as torch.no_grad(), may wrap the user's function.
            if function.__closure__:
                outer = bytecode.outer_values(function)
                yield [value for name, value in outer.items() if name in code.co_freevars]
            return
        folder = Path(code.co_filename).parent
        self._folders[folder] = None
        outer = bytecode.outer_values(function)
        yield _facts_of_code(code, function.__doc__)
        yield _namespace(vars(function))
        yield function.__defaults__, function.__kwdefaults__, outer
        yield tuple(self._imported_by(function))
        names = bytecode.names_used(function)
        if "globals" in names:
            yield _namespace(function.__globals__)
        if names & {"environ", "getenv"}:
            yield _variables_among([*bytecode.constants(function), *outer.values()])
        if names & {"import_module", "__import__"}:
            files = sorted([*folder.glob("*.py"), *folder.glob("*/*.py")])
            self.imports.update(Path(file.relative_to(folder).parts[0]).stem for file in files)
            yield list(map(hash_of, files))

    def _imported_by(self, function: FunctionType) -> Iterator[ModuleType | None]:
        """The user's own modules that a function imports in its body."""
        for each in bytecode.imports(function):
            if not (each.level or self._is_read(each.module)):
                self._add_library(each.module, "")
                continue
            try:
                module = __import__(
                    each.module, function.__globals__, None, each.members or (), each.level
                )
            except ImportError:
                yield None
            else:
                self.imports.add(package_of(module.__name__))
                yield module


def _state_of(network: Any) -> dict[str, Any]:
    """Hooks are keyed by a counter of the process, which says nothing about them."""
    return {
        name: list(value.values()) if "hooks" in name and isinstance(value, dict) else value
        for name, value in vars(network).items()
        if not name.startswith(_OWN_CACHES)
    }


def _namespace(names: dict[str, Any]) -> tuple[Any, ...]:
    return tuple(sorted(item for item in names.items() if not item[0].startswith("__")))


def _facts_of_code(code: CodeType, docstring: str | None) -> tuple[Any, ...]:
    constants = tuple(None if constant is docstring else constant for constant in code.co_consts)
    return code.co_code, code.co_names, code.co_varnames, constants


def _variables_among(values: Iterable[Any]) -> dict[str, str]:
    """The environment variables that any of these values names."""
    texts = {value for value in values if isinstance(value, str)}
    return {name: os.environ[name] for name in sorted(texts & os.environ.keys())}
