"""Building a user's network, with the arguments that make it fit."""

import ast
import inspect
import re
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator, Mapping
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass
from itertools import count
from typing import Any

from torch import nn

from robench.base.errors import RobenchError
from robench.models.sources import located

# For each misfit: the network's size and the wanted one, or None where a whole tensor is missing.
Gaps = Callable[[nn.Module], list[tuple[int | None, int | None]]]

_SETTINGS = ("args", "cfg", "conf", "config", "hparams", "opt", "options", "opts", "params")
_WORDS = {"true": True, "false": False, "none": None}
# Switches that do more than shape the network are not for trying out.
_NOT_TRIED = re.compile("pretrain|load|cuda|gpu")


class _Settings(Namespace):
    """Stands for parsed arguments, or for a dictionary of them."""

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)

    def get(self, name: str, default: Any = None) -> Any:
        return getattr(self, name, default)


@dataclass(frozen=True)
class Constructor:
    """A class, or a function that returns a network."""

    function: Callable[..., Any]
    name: str

    @property
    def _all(self) -> list[inspect.Parameter]:
        function = self.function
        # The signature of torch's own __init__ promises arguments that it refuses.
        if (
            isinstance(function, type)
            and inspect.getattr_static(function, "__init__") is nn.Module.__init__
        ):
            return []
        return list(inspect.signature(function).parameters.values())

    @property
    def parameters(self) -> dict[str, inspect.Parameter]:
        """Those that can be given by name."""
        return {p.name: p for p in self._all if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}

    @property
    def _settings(self) -> str | None:
        """The parameter that takes a script's parsed arguments."""
        required = (name for name, p in self.parameters.items() if p.default is p.empty)
        return next(filter(_SETTINGS.__contains__, required), None)

    def accepts(self, name: str) -> bool:
        open_ended = self._settings or any(each.kind is each.VAR_KEYWORD for each in self._all)
        return name in self.parameters or bool(open_ended)

    def read(self, name: str, value: Any) -> Any:
        """An argument's value from its text: a Python literal, or else the text itself."""
        parameter = self.parameters.get(name)
        if not isinstance(value, str) or (parameter and parameter.annotation in (str, "str")):
            return value
        try:
            return _WORDS[value.lower()] if value.lower() in _WORDS else ast.literal_eval(value)
        except (ValueError, TypeError, SyntaxError):
            return value

    def build(self, arguments: Mapping[str, Any]) -> nn.Module:
        named, settings = dict(arguments), None
        if self._settings and self._settings not in arguments:
            settings = _Settings(**arguments)
            named = {key: value for key, value in named.items() if key in self.parameters}
            named[self._settings] = settings
        try:
            with redirect_stdout(sys.stderr):
                network = self.function(**named)
        except (Exception, SystemExit) as error:
            if isinstance(error, AttributeError) and settings is not None and error.obj is settings:
                problem = f"reads {self._settings}.{error.name}; add ,{error.name}=..."
                raise RobenchError(f"{self.name} {problem}") from None
            raise RobenchError(f"{self.name} cannot be built: {located(error)}") from None
        if not isinstance(network, nn.Module):
            raise RobenchError(f"{self.name} returned {type(network).__name__}, not a nn.Module")
        return network

    def fitted(self, given: Mapping[str, Any], gaps: Gaps) -> tuple[nn.Module, dict[str, Any]]:
        """The network and its arguments. Those not given change for as long as that closes gaps."""
        free = {
            name: parameter.default
            for name, parameter in self.parameters.items()
            if name not in given and name != self._settings
        }
        required = [name for name, value in free.items() if value is inspect.Parameter.empty]
        # Sizes that no network has by chance, so that the gaps show where each one ends up.
        marks = dict(zip(required, count(56, 48), strict=False))
        arguments = {**given, **marks}
        try:
            left = gaps(network := self.build(arguments))
        except RobenchError as error:
            raise self._needs(required, f" ({error})") if required else error from None
        while better := next(self._improved(arguments, free, gaps, left), None):
            network, arguments, left = better
        if unknown := [name for name, mark in marks.items() if arguments[name] == mark]:
            raise self._needs(unknown)
        return network, arguments

    def _improved(
        self, arguments: dict[str, Any], free: dict[str, Any], gaps: Gaps, left: list[Any]
    ) -> Iterator[tuple[nn.Module, dict[str, Any], list[Any]]]:
        values = {name: arguments.get(name, default) for name, default in free.items()}
        sizes = [
            (name, wanted)
            for name, value in values.items()
            for size, wanted in dict.fromkeys(left)
            if type(value) is int and value == size
        ]
        switches = [
            (name, not value)
            for name, value in values.items()
            if left and type(value) is bool and not _NOT_TRIED.search(name)
        ]
        for name, value in sizes + switches:
            with suppress(RobenchError):
                tried = arguments | {name: value}
                if len(still := gaps(network := self.build(tried))) < len(left):
                    yield network, tried, still

    def _needs(self, names: list[str], detail: str = "") -> RobenchError:
        wanted = "".join(f",{name}=..." for name in names)
        return RobenchError(f"{self.name} needs arguments; add {wanted}{detail}")
