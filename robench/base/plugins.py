"""Loading plugins. `robench --help` imports this module, so it must import quickly."""

import logging
import sys
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, redirect_stdout
from contextvars import ContextVar
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Any

import pluggy

from robench.base import hookspecs
from robench.base.crashes import running, skippable
from robench.base.errors import RobenchError, did_you_mean
from robench.base.tracebacks import one_line, plugins_frames, plugins_traceback
from robench.base.working_folder import chosen_by, importing

GROUP = "robench"

# The `--plugin` files of the command line. Every `Plugins` that the command creates loads them.
named_files: ContextVar[tuple[Path, ...]] = ContextVar("named_files", default=())

logger = logging.getLogger("robench")


class Plugins:
    """The installed plugins, and those in the given files.

    An installed plugin that fails is reported in one line and skipped. A file was asked for by
    name, so its failure is an error.
    """

    def __init__(self, files: Iterable[Path | str] | Path = ()) -> None:
        files = [files] if isinstance(files, str | Path) else files
        self._manager = pluggy.PluginManager(GROUP)
        self._manager.add_hookspecs(hookspecs)
        self._origins: dict[str, str] = {}
        self._files: set[str] = set()
        for entry in entry_points(group=GROUP):
            origin = entry.dist.name if entry.dist else entry.name
            try:
                with (
                    _stdout_to_stderr(),
                    importing(origin),
                    skippable(f"the import of the plugin {entry.value}"),
                ):
                    self._register(entry.load(), entry.value, origin)
            except (Exception, SystemExit) as error:
                report_once(
                    f"plugin {entry.value} ({origin}) failed: {_error_with_location(error)}"
                )
        paths = (Path(file).expanduser().resolve() for file in (*named_files.get(), *files))
        for path in dict.fromkeys(paths):
            self._files.add(str(path))
            self._register(_import_file(path), str(path), path.name)

    def _register(self, plugin: object, name: str, origin: str) -> None:
        hooks = [hook for hook in vars(hookspecs) if hook.startswith(f"{GROUP}_")]
        marked = [
            attribute
            for attribute in dir(plugin)
            if self._manager.parse_hookimpl_opts(plugin, attribute) is not None
        ]
        for hook in marked:
            if hook not in hooks:
                raise RobenchError(f"{origin}: unknown hook '{hook}' {did_you_mean(hook, hooks)}")
        if not marked:
            raise RobenchError(f"{origin}: no function is marked with @robench.hookimpl")
        try:
            self._manager.register(plugin, name)
        except pluggy.PluginValidationError as error:
            raise RobenchError(f"{origin}: {error}") from None
        self._origins[name] = origin

    def working_folder_of(self, origin: str) -> Path | None:
        """The folder that a plugin changed to when it was imported, if any."""
        files = (Path(name) for name in self._files if self._origins[name] == origin)
        return chosen_by(next(files, origin))

    def offers(self, hook: str) -> Iterator[tuple[str, Any, str]]:
        """Call a hook of every plugin, and yield each component as (name, function, origin)."""
        for implementation in getattr(self._manager.hook, hook).get_hookimpls():
            origin = self._origins[implementation.plugin_name]
            try:
                with _stdout_to_stderr(), skippable(f"{hook} of {implementation.plugin_name}"):
                    offered = implementation.function()
                if not hasattr(offered, "items") or not all(map(callable, offered.values())):
                    raise RobenchError("it must return a mapping from names to functions")
            except (Exception, SystemExit) as error:
                problem = f"{hook} of {origin} failed: {_error_with_location(error)}"
                if implementation.plugin_name in self._files:
                    raise RobenchError(problem + plugins_traceback(error)) from None
                report_once(problem)
                continue
            yield from ((str(name), value, origin) for name, value in offered.items())


@cache
def report_once(problem: str) -> None:
    """Log a warning only once, however often the plugins are loaded."""
    logger.warning(problem)


def _error_with_location(error: BaseException) -> str:
    """The error, and the line of the plugin that it came from."""
    frames = plugins_frames(error)
    where = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else ""
    return one_line(error) + where


def _stdout_to_stderr() -> AbstractContextManager[object]:
    """What a plugin prints as it loads must not end up in a command's result."""
    return redirect_stdout(sys.stderr)


def _import_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise RobenchError(f"plugin file {path} does not exist")
    with (
        _stdout_to_stderr(),
        running(f"the import of the plugin {path.name}"),
    ):
        return _import_source(path, path.read_bytes())


@cache
def _import_source(path: Path, source: bytes) -> ModuleType:
    """Execute a plugin file. The cache makes it run again only after it has been edited."""
    module = ModuleType(f"robench_plugin_{path.stem}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    # A script may parse the command line as it is imported.
    arguments, sys.argv = sys.argv, sys.argv[:1]
    try:
        # Compile the source: Python's cached bytecode can miss an edit made within one second.
        with importing(path):
            exec(compile(source, path, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        problem = f"plugin {path.name} failed to load: {one_line(error)}"
        raise RobenchError(problem + plugins_traceback(error)) from None
    finally:
        sys.argv = arguments
    return module
