"""A hash of a component's code, and of all the code and data that it reaches.

It reads what is loaded, not the files: bytecode, closures, the globals that a function names,
weights. So an edit to one function of a plugin changes only the components that use it, and a
comment changes nothing. Installed libraries count by name and version.
"""

import hashlib
import importlib.util
import inspect
import pickle
import re
import site
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from enum import Enum
from functools import cache, cached_property, partial
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from robench import registry
from robench.components import bytecode

_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
_LIBRARY_FOLDERS = tuple(
    {sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()}
)
# Machines that share a run differ in these, and the manifest records them.
_UNVERSIONED = {"torch", "numpy", "numba", "scipy", "pydantic", "robench"}
_CORE_WITHOUT_EFFECT = {
    "checking",
    "cli",
    "leaderboard",
    "reports",
    "scaffold",
    "testing.py",
    "training",
}
_OWN_CACHES = "_robench_"
_BOOKKEEPING = {"__module__", "__dict__", "__weakref__", "__doc__", "__firstlineno__", "_abc_impl"}


def fingerprint(*values: Any, maker: Any = None) -> str:
    """SHA-256 of the values. The package of `maker` (or of the first) is read even if installed."""
    maker = values[0] if maker is None else maker
    module = getattr(getattr(maker, "func", maker), "__module__", None)
    walk = _Walk(own_package=_package(module or ""))
    walk.add(values)
    return walk.digest.hexdigest()


def contents_of(path: Path) -> object:
    """What stands for a file's content, or for that of a folder's files."""
    if path.is_dir():
        files = sorted(file for file in path.rglob("*") if file.is_file())
        return [(file.relative_to(path).as_posix(), contents_of(file)) for file in files]
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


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


def is_library(module_name: str, own_package: str = "") -> bool:
    """Whether a module is installed, and so neither the user's own code nor in `own_package`."""
    package = _package(module_name)
    if package in sys.stdlib_module_names or package in _UNVERSIONED:
        return True
    if package in (own_package, "__main__"):
        return False
    module = sys.modules.get(package)
    spec = getattr(module, "__spec__", None) if module else importlib.util.find_spec(package)
    if spec is None:
        return module is None
    places = [spec.origin] if spec.origin else spec.submodule_search_locations or []
    return any(place.startswith(_LIBRARY_FOLDERS) for place in places)


def _package(module_name: str) -> str:
    return module_name.partition(".")[0]


class _Walk:
    def __init__(self, own_package: str) -> None:
        self.digest = hashlib.sha256()
        self._own_package = own_package
        # Holding each object keeps its id from being used again.
        self._seen: dict[int, tuple[int, Any]] = {}

    def _write(self, *tokens: object) -> None:
        self.digest.update(repr(tokens).encode())

    def add(self, value: Any) -> None:
        torch = sys.modules.get("torch")
        if isinstance(value, tuple | list | dict | Enum) and self._is_read(type(value).__module__):
            self.add(type(value))
            if isinstance(value, list | dict) and id(value) not in self._seen:
                self.add(
                    {
                        name: item
                        for name, item in getattr(value, "__dict__", {}).items()
                        if item is not value
                    }
                )
        if isinstance(value, str | bytes | int | float | complex | Enum | Path | None):
            self._write(value)
        elif isinstance(value, tuple):
            self._write("tuple", len(value))
            for item in value:
                self.add(item)
        elif isinstance(value, set | frozenset):
            self.add(tuple(sorted(value, key=repr)))
        elif id(value) in self._seen:
            self._write("again", self._seen[id(value)][0])
        else:
            self._seen[id(value)] = len(self._seen), value
            if torch and isinstance(value, torch.Tensor):
                flat = value.detach().cpu().to_dense().contiguous().view(-1).view(torch.uint8)
                self.add((str(value.dtype), tuple(value.shape), flat.numpy()))
            elif torch and isinstance(value, torch.nn.Module):
                self._add_network(value)
            else:
                self._add_object(value)

    def _add_network(self, network: Any) -> None:
        if isinstance(network, sys.modules["torch"].jit.ScriptModule):
            codes = [getattr(part, "code", "") for part in network.modules()]
            self.add((codes, network.state_dict()))
            return
        # Hooks are keyed by a counter of the process, which says nothing about them.
        state = {
            name: list(value.values()) if "hooks" in name and isinstance(value, dict) else value
            for name, value in vars(network).items()
            if not name.startswith(_OWN_CACHES)
        }
        self.add((type(network), state))

    def _add_object(self, value: Any) -> None:
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            self._write(value.dtype.str, value.shape)
            self.digest.update(np.ascontiguousarray(value).view(np.uint8).data)
        elif isinstance(value, list | np.ndarray):
            self.add(tuple(value))
        elif isinstance(value, Mapping):
            self.add(tuple(value.items()))
        elif isinstance(value, partial):
            self.add((value.func, value.args, value.keywords))
        elif isinstance(value, MethodType):
            self.add((value.__func__, value.__self__))
        elif isinstance(value, property):
            self.add(value.fget)
        elif isinstance(value, cached_property):
            self.add(value.func)
        elif isinstance(value, CodeType):
            self._add_code(value, None)
        elif isinstance(value, ModuleType):
            self._add_module(value)
        elif isinstance(value, FunctionType):
            self._add_function(value)
        elif isinstance(value, type):
            self._add_class(value)
        elif wrapped := inspect.getattr_static(value, "__wrapped__", None):
            self.add(getattr(value, "__wrapped__", wrapped))
        elif hasattr(value, "__dict__") and self._may_hold_code(value):
            self.add((type(value), vars(value)))
        elif self._is_read(type(value).__module__) and hasattr(value, "__slots__"):
            self.add((type(value), tuple(getattr(value, slot, None) for slot in value.__slots__)))
        else:
            self._add_opaque(value)

    def _add_opaque(self, value: Any) -> None:
        """A library's object, such as a fitted model: its pickle, which is never loaded."""
        try:
            self.digest.update(pickle.dumps(value))
        except Exception:
            self._write(_ADDRESS.sub("", repr(value)))

    def _may_hold_code(self, value: Any) -> bool:
        """A user's object, a callable or a configuration: these are read attribute by attribute."""
        module = type(value).__module__
        plain = isinstance(value, SimpleNamespace) or _package(module) in ("argparse", "robench")
        return plain or callable(value) or self._is_read(module)

    def _is_read(self, module_name: str) -> bool:
        return not is_library(module_name, self._own_package)

    def _add_library(self, module_name: str, name: str) -> None:
        package = _package(module_name)
        versioned = package not in _UNVERSIONED and package not in sys.stdlib_module_names
        version = getattr(sys.modules.get(package), "__version__", "") if versioned else ""
        self._write(package, name, str(version))

    def _add_class(self, cls: type) -> None:
        if cls.__module__ in sys.modules and not self._is_read(cls.__module__):
            self._add_library(cls.__module__, cls.__qualname__)
            return
        members = {name: value for name, value in vars(cls).items() if name not in _BOOKKEEPING}
        members.pop("__slotnames__", None)  # Copying an instance leaves this behind.
        self.add((cls.__qualname__, cls.__bases__, members))

    def _add_module(self, module: ModuleType) -> None:
        """Whole, since a module can be handed on, or asked for a name that is only known later."""
        if self._is_read(module.__name__):
            self._add_namespace(vars(module))
        else:
            self._add_library(module.__name__, "")

    def _add_namespace(self, names: dict[str, Any]) -> None:
        self.add(tuple(sorted(item for item in names.items() if not item[0].startswith("__"))))

    def _add_code(self, code: CodeType, docstring: str | None) -> None:
        constants = tuple(
            None if constant is docstring else constant for constant in code.co_consts
        )
        self.add((code.co_code, code.co_names, code.co_varnames, constants))

    def _add_function(self, function: FunctionType) -> None:
        home = function.__globals__.get("__name__", "")
        if home in sys.modules and not self._is_read(home):
            self._add_library(home, function.__qualname__)
            # A library's decorator, such as torch.no_grad(), may wrap the user's function.
            if function.__closure__:
                enclosed = function.__code__.co_freevars
                self.add(
                    [v for name, v in bytecode.outer_values(function).items() if name in enclosed]
                )
            return
        self._add_code(function.__code__, function.__doc__)
        self._add_namespace(vars(function))
        self.add((function.__defaults__, function.__kwdefaults__, bytecode.outer_values(function)))
        self.add(tuple(self._imported_by(function)))
        names = bytecode.names_used(function)
        if "globals" in names:
            self._add_namespace(function.__globals__)
        if names & {"import_module", "__import__"}:
            folder = Path(function.__code__.co_filename).parent
            sources = sorted([*folder.glob("*.py"), *folder.glob("*/*.py")])
            self.add([contents_of(source) for source in sources])

    def _imported_by(self, function: FunctionType) -> Iterator[ModuleType | None]:
        """The user's own modules that a function imports in its body."""
        for each in bytecode.imports(function):
            if each.level or self._is_read(each.module):
                try:
                    yield __import__(
                        each.module, function.__globals__, None, each.members or (), each.level
                    )
                except ImportError:
                    yield None
