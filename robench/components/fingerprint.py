"""Fingerprints: hashes that show whether a component has changed since its results were stored.

A fingerprint covers the objects in memory: bytecode, closures, the globals that a function uses,
and weights. Hashing source files would not be enough, because a notebook has none, and an imported
module may be older than its file. An installed library is represented by its release.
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
_NO_EFFECT_ON_RESULTS = {
    "cli",
    "leaderboard",
    "plugin_dev",
    "render",
    "results",
    "testing.py",
    "training",
}
_CACHE_ATTRIBUTE_PREFIX = "_robench_"
_IGNORED_CLASS_ATTRIBUTES = {
    "__module__",
    "__dict__",
    "__weakref__",
    "__doc__",
    "__firstlineno__",
    "_abc_impl",
}
# Compiled libraries open such files in ways that `recording_reads` may not see.
_OPENED_NATIVELY = (".onnx", ".pcd", ".ply", ".safetensors")


class Reach:
    """The hash and the dependencies of some values, and of everything that they refer to.

    `maker` is the component's function. The code of its package is hashed object by object, even if
    the package is installed like a library.

    Attributes:
        fingerprint: The SHA-256 hash.
        libraries: The release of each installed package that it uses.
        imports: The user's own packages that its functions may import when they are called.
        source_files: The files that define its functions.
    """

    def __init__(self, values: tuple[Any, ...], maker: Any = None) -> None:
        module = getattr(getattr(maker, "func", maker), "__module__", None)
        hasher = _Hasher(package_of(module or ""), with_files=maker is not None)
        hasher.add(values)
        self.fingerprint = hasher.digest.hexdigest()
        self.libraries, self.imports = hasher.libraries, hasher.imports
        self.source_files = hasher.source_files


def fingerprint(*values: Any) -> str:
    """SHA-256 of plain values, such as options or weights."""
    return Reach(values).fingerprint


@cache
def core_fingerprint() -> str:
    """SHA-256 of the source files of robench that can affect a result, and of its checkpoints."""
    root = Path(__file__).parents[1]
    sources = [
        path.read_text(encoding="utf-8")
        for path in sorted(root.rglob("*.py"), key=Path.as_posix)
        if path.relative_to(root).parts[0] not in _NO_EFFECT_ON_RESULTS
    ]
    # An attack or a defense may load a shipped checkpoint, which its own hash does not cover.
    sources += [
        registry.card("checkpoints", name)["sha256"] for name in registry.names("checkpoints")
    ]
    return hashlib.sha256("".join(sources).encode()).hexdigest()


class _Hasher:
    """Traverses an object graph. Each `_parts_of` method hashes a value and yields its children."""

    def __init__(self, own_package: str, *, with_files: bool) -> None:
        self.digest = hashlib.sha256()
        self.libraries: dict[str, str] = {}
        self.imports: set[str] = set()
        self.source_files: set[str] = set()
        self._own_package, self._with_files = own_package, with_files
        self._is_user_package = cache(self._check_user_package)
        self._folders = {Path(): None}
        self._file_names: dict[str, None] = {}
        # Holding each object keeps its id from being used again.
        self._seen: dict[int, tuple[int, Any]] = {}

    def add(self, root: Any) -> None:
        """Hash `root` depth first. A stack replaces recursion, as the depth can reach thousands."""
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

    def _check_user_package(self, package: str) -> bool:
        is_components_package = package == self._own_package and not is_framework(package)
        return is_components_package or not is_library(package)

    def _is_user_module(self, module_name: str) -> bool:
        return self._is_user_package(package_of(module_name))

    def _parts_of(self, value: Any) -> Iterator[Any]:
        if isinstance(value, tuple | list | dict | Enum) and self._is_user_module(
            type(value).__module__
        ):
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
            yield _code_without_docstring(value, None)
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
        elif self._is_user_module(type(value).__module__) and hasattr(value, "__slots__"):
            yield type(value), tuple(getattr(value, slot, None) for slot in value.__slots__)
        else:
            self._add_opaque(value)

    def _add_opaque(self, value: Any) -> None:
        """Hash a library's object, such as a fitted model, by its pickle, which is never loaded."""
        owner = value if inspect.isbuiltin(value) else type(value)
        self._add_library(owner.__module__ or "builtins", owner.__qualname__)
        try:
            self.digest.update(pickle.dumps(value))
        except Exception:
            self._write(_ADDRESS.sub("", repr(value)))

    def _may_hold_code(self, value: Any) -> bool:
        """Whether to hash each attribute, as for a user's object, a callable or a configuration."""
        module = type(value).__module__
        plain = isinstance(value, SimpleNamespace) or package_of(module) in ("argparse", "robench")
        return plain or callable(value) or self._is_user_module(module)

    def _add_library(self, module_name: str, name: str) -> None:
        package = package_of(module_name)
        if not is_framework(package) and package not in self.libraries:
            self.libraries[package] = release_of(package)
        self._write(package, name, self.libraries.get(package, ""))

    def _parts_of_class(self, cls: type) -> Iterator[Any]:
        if cls.__module__ in sys.modules and not self._is_user_module(cls.__module__):
            self._add_library(cls.__module__, cls.__qualname__)
            return
        members = {
            name: value
            for name, value in vars(cls).items()
            if name not in _IGNORED_CLASS_ATTRIBUTES
        }
        members.pop("__slotnames__", None)  # Copying an instance leaves this behind.
        yield cls.__qualname__, cls.__bases__, members

    def _parts_of_module(self, module: ModuleType) -> Iterator[Any]:
        """Hash all of a user's module, since its attributes may be looked up at run time."""
        if self._is_user_module(module.__name__):
            yield _namespace(vars(module))
        else:
            self._add_library(module.__name__, "")

    def _parts_of_function(self, function: FunctionType) -> Iterator[Any]:
        module_name, code = function.__globals__.get("__name__", ""), function.__code__
        if module_name in sys.modules and not self._is_user_module(module_name):
            self._add_library(module_name, function.__qualname__)
            # A library's decorator, such as torch.no_grad(), may wrap the user's function.
            if function.__closure__:
                outer = bytecode.outer_values(function)
                yield [value for name, value in outer.items() if name in code.co_freevars]
            return
        folder = Path(code.co_filename).parent
        self._folders[folder] = None
        self.source_files.add(code.co_filename)
        outer = bytecode.outer_values(function)
        yield _code_without_docstring(code, function.__doc__)
        yield _namespace(vars(function))
        yield function.__defaults__, function.__kwdefaults__, outer
        yield tuple(self._imported_by(function))
        names = bytecode.names_used(function)
        if "globals" in names:
            yield _namespace(function.__globals__)
        if names & {"environ", "getenv", "expandvars"}:
            yield _environment_variables([*bytecode.constants(function), *outer.values()])
        if names & {"import_module", "__import__"}:
            files = sorted([*folder.glob("*.py"), *folder.glob("*/*.py")])
            self.imports.update(Path(file.relative_to(folder).parts[0]).stem for file in files)
            yield list(map(hash_of, files))

    def _imported_by(self, function: FunctionType) -> Iterator[ModuleType | None]:
        """The user's own modules that a function imports in its body."""
        for each in bytecode.imports(function):
            if not (each.level or self._is_user_module(each.module)):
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
    """A torch module's attributes, without the ids of its hooks, which differ between processes."""
    return {
        name: list(value.values()) if "hooks" in name and isinstance(value, dict) else value
        for name, value in vars(network).items()
        if not name.startswith(_CACHE_ATTRIBUTE_PREFIX)
    }


def _namespace(names: dict[str, Any]) -> tuple[Any, ...]:
    return tuple(sorted(item for item in names.items() if not item[0].startswith("__")))


def _code_without_docstring(code: CodeType, docstring: str | None) -> tuple[Any, ...]:
    constants = tuple(None if constant is docstring else constant for constant in code.co_consts)
    return code.co_code, code.co_names, code.co_varnames, constants


def _environment_variables(values: Iterable[Any]) -> dict[str, str]:
    """The environment variables that any of these values names."""
    texts = {w for value in values if isinstance(value, str) for w in re.findall(r"\w+", value)}
    return {name: os.environ[name] for name in sorted(texts & os.environ.keys())}
