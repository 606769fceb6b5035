"""Building a user's network, with the arguments that match its checkpoint or its classes."""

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
from robench.models.sources import error_with_location

# For each mismatch: the network's size and the required one, or None if a whole tensor is missing.
FindMismatches = Callable[[nn.Module], list[tuple[int | None, int | None]]]

_CONFIG_NAMES = ("args", "cfg", "conf", "config", "hparams", "opt", "options", "opts", "params")
_LITERALS = {"true": True, "false": False, "none": None}
# These flags are never toggled, as they do more than change the architecture.
_FLAGS_WITH_SIDE_EFFECTS = re.compile("pretrain|load|cuda|gpu")


class _Config(Namespace):
    """Acts as an `argparse.Namespace` and as a dictionary, whichever the constructor expects."""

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
    def _all_parameters(self) -> list[inspect.Parameter]:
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
        return {
            p.name: p
            for p in self._all_parameters
            if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)
        }

    @property
    def _config_parameter(self) -> str | None:
        """The parameter that takes a script's parsed arguments."""
        required = (name for name, p in self.parameters.items() if p.default is p.empty)
        return next(filter(_CONFIG_NAMES.__contains__, required), None)

    def accepts(self, name: str) -> bool:
        open_ended = self._config_parameter or any(
            each.kind is each.VAR_KEYWORD for each in self._all_parameters
        )
        return name in self.parameters or bool(open_ended)

    def parse_argument(self, name: str, value: Any) -> Any:
        """An argument's value from its text: a Python literal, or else the text itself."""
        parameter = self.parameters.get(name)
        if not isinstance(value, str) or (parameter and parameter.annotation in (str, "str")):
            return value
        try:
            return (
                _LITERALS[value.lower()] if value.lower() in _LITERALS else ast.literal_eval(value)
            )
        except (ValueError, TypeError, SyntaxError):
            return value

    def build(self, arguments: Mapping[str, Any]) -> nn.Module:
        named, config = dict(arguments), None
        if self._config_parameter and self._config_parameter not in arguments:
            config = _Config(**arguments)
            named = {key: value for key, value in named.items() if key in self.parameters}
            named[self._config_parameter] = config
        try:
            with redirect_stdout(sys.stderr):
                network = self.function(**named)
        except (Exception, SystemExit) as error:
            if isinstance(error, AttributeError) and config is not None and error.obj is config:
                problem = f"reads {self._config_parameter}.{error.name}; add ,{error.name}=..."
                raise RobenchError(f"{self.name} {problem}") from None
            raise RobenchError(
                f"{self.name} cannot be built: {error_with_location(error)}"
            ) from None
        if not isinstance(network, nn.Module):
            raise RobenchError(f"{self.name} returned {type(network).__name__}, not a nn.Module")
        return network

    def build_to_match(
        self, given: Mapping[str, Any], find_mismatches: FindMismatches
    ) -> tuple[nn.Module, dict[str, Any]]:
        """Build the network, and return it with its arguments.

        Integer and boolean arguments that were not given are changed, one at a time, for as long as
        that reduces the number of mismatches.
        """
        free = {
            name: parameter.default
            for name, parameter in self.parameters.items()
            if name not in given and name != self._config_parameter
        }
        required = [name for name, value in free.items() if value is inspect.Parameter.empty]
        # Required arguments start at unusual sizes, so a mismatch shows which one caused it.
        placeholders = dict(zip(required, count(56, 48), strict=False))
        arguments = {**given, **placeholders}
        try:
            mismatches = find_mismatches(network := self.build(arguments))
        except RobenchError as error:
            raise self._missing_arguments(required, f" ({error})") if required else error from None
        while better := next(
            self._improvements(arguments, free, find_mismatches, mismatches), None
        ):
            network, arguments, mismatches = better
        if unknown := [
            name for name, placeholder in placeholders.items() if arguments[name] == placeholder
        ]:
            raise self._missing_arguments(unknown)
        return network, arguments

    def _improvements(
        self,
        arguments: dict[str, Any],
        free: dict[str, Any],
        find_mismatches: FindMismatches,
        mismatches: list[Any],
    ) -> Iterator[tuple[nn.Module, dict[str, Any], list[Any]]]:
        values = {name: arguments.get(name, default) for name, default in free.items()}
        sizes = [
            (name, wanted)
            for name, value in values.items()
            for size, wanted in dict.fromkeys(mismatches)
            if type(value) is int and value == size
        ]
        flags = [
            (name, not value)
            for name, value in values.items()
            if mismatches and type(value) is bool and not _FLAGS_WITH_SIDE_EFFECTS.search(name)
        ]
        for name, value in sizes + flags:
            with suppress(RobenchError):
                tried = arguments | {name: value}
                if len(remaining := find_mismatches(network := self.build(tried))) < len(
                    mismatches
                ):
                    yield network, tried, remaining

    def _missing_arguments(self, names: list[str], detail: str = "") -> RobenchError:
        wanted = "".join(f",{name}=..." for name in names)
        return RobenchError(f"{self.name} needs arguments; add {wanted}{detail}")
