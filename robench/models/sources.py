"""Finding what `my_model.py:Net` or `package.module:Net` names."""

import hashlib
import importlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from functools import reduce
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from torch import nn

from robench.base.errors import RobenchError, did_you_mean
from robench.base.tracebacks import one_line, plugins_frames

_TORCH = Path(torch.__file__).parent
_folders_used: set[Path] = set()


def find(source: Path | str, attribute: str | None) -> Any:
    """The class, function or network of this name in a file or in an importable module."""
    if isinstance(source, Path) and not source.is_file():
        raise RobenchError(f"model file {source} does not exist")
    try:
        module = _run_file(source.resolve()) if isinstance(source, Path) else _import(source)
    except (Exception, SystemExit) as error:
        raise RobenchError(f"{source} cannot be imported: {error_with_location(error)}") from None
    classes = [
        name
        for name, value in vars(module).items()
        if isinstance(value, type)
        and issubclass(value, nn.Module)
        and value.__module__ == module.__name__
    ]
    if attribute is None:
        raise RobenchError(f"name the network, as in {source}:Net {did_you_mean('', classes)}")
    try:
        found = reduce(getattr, attribute.split("."), module)
    except AttributeError:
        hint = did_you_mean(attribute, classes)
        raise RobenchError(f"{source} has nothing called '{attribute}' {hint}") from None
    if not callable(found):
        raise RobenchError(f"{source}: {attribute} is a {type(found).__name__}, not a network")
    return found


def error_with_location(error: BaseException) -> str:
    """An error in one line, with the place in the user's code that led to it."""
    frames = [each for each in plugins_frames(error) if _TORCH not in Path(each.filename).parents]
    where = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else ""
    return one_line(error) + where


def _import(name: str) -> ModuleType:
    with _as_a_script(Path.cwd()):
        return importlib.import_module(name)


def _run_file(path: Path) -> ModuleType:
    """As part of a package made of its folder, so that relative imports work too."""
    package = f"robench_model_{hashlib.sha256(bytes(path.parent)).hexdigest()[:12]}"
    folder = ModuleSpec(package, None, is_package=True)
    folder.submodule_search_locations = [str(path.parent)]
    sys.modules.setdefault(package, module_from_spec(folder))
    spec = ModuleSpec(f"{package}.{path.stem.replace('.', '_')}", None, origin=str(path))
    module = sys.modules[spec.name] = module_from_spec(spec)
    module.__file__ = str(path)
    with _as_a_script(path.parent, Path.cwd(), path.parent.parent):
        # From source: cached bytecode misses an edit that keeps the size within one second.
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    return module


@contextmanager
def _as_a_script(*folders: Path) -> Iterator[None]:
    """Research code imports from beside and above itself, prints, and parses the command line."""
    _unload_conflicting_modules(folders[0])
    places, arguments = list(map(str, folders)), sys.argv
    sys.path[:0], sys.argv = places, arguments[:1]
    importlib.invalidate_caches()
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.argv = arguments
        # The folders stay for imports inside functions, but last, so that they shadow nothing.
        for place in filter(sys.path.__contains__, places):
            sys.path.remove(place)
        sys.path += [place for place in dict.fromkeys(places) if place not in sys.path]


def _unload_conflicting_modules(folder: Path) -> None:
    """Two repositories may each have a `utils`, and the second must not import the first's."""
    names = {entry.stem for entry in folder.iterdir() if entry.suffix in ("", ".py")} - {"robench"}
    for name, module in list(sys.modules.items()):
        if (top := name.partition(".")[0]) in names:
            places = [getattr(module, "__file__", None) or "", *getattr(module, "__path__", ())]
            other_folders = [other / top for other in _folders_used - {folder}]
            if any(
                Path(p.removesuffix(".py")).is_relative_to(h) for p in places for h in other_folders
            ):
                del sys.modules[name]
    _folders_used.add(folder)
