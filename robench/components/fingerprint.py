"""A hash of a component's code, and of all the code and data that it reaches.

It reads what is loaded, not the files: bytecode, closures, the globals that a function names,
weights. So an edit to one function of a plugin changes only the components that use it, and a
comment changes nothing. Installed libraries count by name and version.
"""

import dis
import hashlib
import importlib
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

_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
_LIBRARY_FOLDERS = tuple(
    {sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()}
)
# Machines that share a run differ in these, and the manifest records them.
_UNVERSIONED = {"torch", "numpy", "numba", "scipy", "pydantic", "robench"}
_CORE_WITHOUT_EFFECT = {"cli", "reports"}
_BOOKKEEPING = {"__module__", "__dict__", "__weakref__", "__doc__", "__firstlineno__", "_abc_impl"}


def fingerprint(*values: Any) -> str:
    """SHA-256 of the values. The first one's package is read even if it is installed."""
    first = getattr(values[0], "func", values[0])
    walk = _Walk(own_package=_package(getattr(first, "__module__", None) or ""))
    walk.add(values)
    return walk.digest.hexdigest()


@cache
def core_fingerprint() -> str:
    """SHA-256 of the parts of robench itself that can decide a result."""
    root = Path(__file__).parents[1]
    sources = [
        path.read_text(encoding="utf-8")
        for path in sorted(root.rglob("*.py"), key=Path.as_posix)
        if path.relative_to(root).parts[0] not in _CORE_WITHOUT_EFFECT
    ]
    return hashlib.sha256("".join(sources).encode()).hexdigest()


def _package(module_name: str) -> str:
    return module_name.partition(".")[0]


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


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
        if isinstance(value, str | bytes | int | float | complex | Enum | None):
            self._write(value)
        elif isinstance(value, tuple):
            self._write("tuple", len(value))
            for item in value:
                self.add(item)
        elif isinstance(value, set | frozenset):
            self.add(tuple(sorted(value, key=repr)))
        elif isinstance(value, Path):
            self._add_path(value)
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

    def _add_path(self, path: Path) -> None:
        if path.is_file():
            with path.open("rb") as file:
                self._write(hashlib.file_digest(file, "sha256").hexdigest())
        else:
            self._write(str(path))

    def _add_network(self, network: Any) -> None:
        # Hooks are keyed by a counter of the process, which says nothing about them.
        state = {
            name: list(value.values()) if "hooks" in name and isinstance(value, dict) else value
            for name, value in vars(network).items()
        }
        self.add((type(network), state, network.state_dict() if _is_script(network) else None))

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
            self.add((value.co_code, value.co_names, value.co_varnames, value.co_consts))
        elif isinstance(value, ModuleType):
            self._add_library(value.__name__, "")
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
        package = _package(module_name)
        if package in sys.stdlib_module_names or package in _UNVERSIONED:
            return False
        if package in (self._own_package, "__main__"):
            return True
        module = sys.modules.get(package)
        spec = getattr(module, "__spec__", None) if module else importlib.util.find_spec(package)
        if spec is None:
            return module is not None
        places = [spec.origin] if spec.origin else spec.submodule_search_locations or []
        return not any(place.startswith(_LIBRARY_FOLDERS) for place in places)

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

    def _add_function(self, function: FunctionType) -> None:
        cells = [cell.cell_contents for cell in function.__closure__ or () if _is_bound(cell)]
        home = function.__globals__.get("__name__", "")
        if home in sys.modules and not self._is_read(home):
            self._add_library(home, function.__qualname__)
            # A library's decorator, such as torch.no_grad(), may wrap the user's function.
            self.add(tuple(cells) if "<locals>" in function.__code__.co_qualname else ())
            return
        codes = list(_nested(function.__code__))
        names = sorted({name for code in codes for name in code.co_names})
        reached = [function.__globals__[name] for name in names if name in function.__globals__]
        reached += [*cells, *self._imported_by(function, codes)]
        self.add((function.__code__, function.__defaults__, function.__kwdefaults__, *reached))
        self._add_attributes(reached, names, set())

    def _add_attributes(self, values: list[Any], names: list[str], done: set[str]) -> None:
        """What `module.name` may reach, for the user's own modules among the values."""
        for module in values:
            if isinstance(module, ModuleType) and module.__name__ not in done:
                done.add(module.__name__)
                if self._is_read(module.__name__):
                    found = [vars(module)[name] for name in names if name in vars(module)]
                    self.add(tuple(found))
                    self._add_attributes(found, names, done)

    def _imported_by(self, function: FunctionType, codes: list[CodeType]) -> Iterator[ModuleType]:
        """The user's own modules that a function imports in its body."""
        for code in codes:
            steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
            for level, members, step in zip(steps, steps[1:], steps[2:], strict=False):
                if step.opname != "IMPORT_NAME" or not (level.argval or self._is_read(step.argval)):
                    continue
                try:
                    yield __import__(
                        step.argval, function.__globals__, None, members.argval, level.argval
                    )
                except ImportError:
                    self._write("missing", step.argval)


def _is_script(network: Any) -> bool:
    """TorchScript keeps its weights outside the instance's attributes."""
    return isinstance(network, sys.modules["torch"].jit.ScriptModule)


def _is_bound(cell: Any) -> bool:
    try:
        _ = cell.cell_contents
    except ValueError:
        return False
    return True
