"""Pickling jobs for another process, which may see none of the user's files."""

import io
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from types import ModuleType, SimpleNamespace
from typing import Any

import cloudpickle
import torch
from torch import nn

from robench.components.component import Configured
from robench.components.libraries import is_library, package_of
from robench.engine.environment import plugin_packages
from robench.engine.plan import Job
from robench.engine.referee import Referee
from robench.tensors.devices import host_of, place

_CACHED_FUNCTION = type(cache(len))


def pack(jobs: Sequence[Job], *, with_files: bool) -> bytes:
    """The jobs with their victims and the user's own code, but not their data.

    `with_files` adds the files and folders that the components' options name.
    """
    pickler = _PicklerWithFiles if with_files else _Pickler
    packed = io.BytesIO()
    imported_later = {name for job in jobs for reach in job.reaches for name in reach.imports}
    with _own_code_by_value():
        # An import inside a function must find the module that the key was computed from.
        sent = imported_later & cloudpickle.list_registry_pickle_by_value()
        modules = {name: each for name, each in sys.modules.items() if package_of(name) in sent}
        # Through torch, which lets the reader choose each tensor's device.
        module: Any = SimpleNamespace(Pickler=pickler, __name__=cloudpickle.__name__)
        torch.save((jobs, modules), packed, pickle_module=module, pickle_protocol=5)
    return packed.getvalue()


def unpack(packed: bytes, device: torch.device) -> list[Job]:
    """The jobs, on this device. Their referees come with each task."""
    host = host_of(device)

    def located(storage: Any, origin: str) -> Any:
        return storage if origin == "cpu" else storage.to(device=host)

    jobs: list[Job]
    jobs, modules = torch.load(io.BytesIO(packed), map_location=located, weights_only=False)
    sys.modules.update(modules)
    pipelines = [cell.pipeline for job in jobs for cell in job.cells]
    for victim in {job.attacked_model.victim for job in jobs} | {each.victim for each in pipelines}:
        place(victim.network, device)
    for each in {job.attack for job in jobs} | {each.defense for each in pipelines}:
        if isinstance(each.component.function, nn.Module):
            each.component.function.to(host)
    return jobs


@contextmanager
def _own_code_by_value() -> Iterator[None]:
    """Pickle uninstalled modules by value: their files may be missing there, or edited since."""
    modules = dict(sys.modules)
    compiled = {
        package_of(name)
        for name, module in modules.items()
        if str(getattr(module, "__dict__", {}).get("__file__")).endswith(tuple(EXTENSION_SUFFIXES))
    }
    by_name = {*compiled, *plugin_packages(), *cloudpickle.list_registry_pickle_by_value()}
    with ExitStack() as stack:
        for name, module in modules.items():
            is_package = "." not in name and name not in by_name
            if is_package and not is_library(name) and getattr(module, "__name__", "") == name:
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
        yield


def _goes_by_value(module_name: str) -> bool:
    return package_of(module_name) in cloudpickle.list_registry_pickle_by_value()


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Referee):
            return type(None), ()
        if isinstance(value, ModuleType) and _goes_by_value(value.__name__):
            # As state, which unlike cloudpickle's arguments may lead back to the module.
            names = {name: each for name, each in vars(value).items() if name != "__builtins__"}
            return ModuleType, (value.__name__,), names
        # Pickle stores a cached function by name, which only finds what is installed.
        if isinstance(value, _CACHED_FUNCTION) and not is_library(value.__module__):
            return _cached, (value.__wrapped__, value.cache_parameters())
        return super().reducer_override(value)


class _PicklerWithFiles(_Pickler):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._files: dict[Path, _Files] = {}

    def reducer_override(self, value: Any) -> Any:
        if not isinstance(value, Configured):
            return super().reducer_override(value)
        options = {
            name: self._files.setdefault(given, _Files(given))
            if isinstance(given, Path) and given.exists()
            else given
            for name, given in value.options.items()
        }
        return object.__new__, (type(value),), vars(value) | {"options": options}


@dataclass(frozen=True)
class _Files:
    """A file or folder, which arrives as the path of a copy."""

    path: Path

    def __reduce__(self) -> tuple[Any, ...]:
        inside = [file for file in self.path.rglob("*") if file.is_file()]
        files = inside if self.path.is_dir() else [self.path]
        contents = {file.relative_to(self.path).as_posix(): file.read_bytes() for file in files}
        return _copied, (self.path.absolute().name, contents)


def _cached(function: Any, parameters: dict[str, Any]) -> Any:
    return lru_cache(**parameters)(function)


def _copied(name: str, contents: dict[str, bytes]) -> Path:
    root = Path(mkdtemp(dir=_scratch().name), "files" if name in ("", "..") else name)
    if "." not in contents:
        root.mkdir()
    for relative, content in contents.items():
        (root / relative).parent.mkdir(parents=True, exist_ok=True)
        (root / relative).write_bytes(content)
    return root


@cache
def _scratch() -> TemporaryDirectory[str]:
    """It is removed as the worker ends."""
    return TemporaryDirectory(prefix="robench-")
