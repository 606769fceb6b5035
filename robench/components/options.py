"""A component's options, which are the keyword-only parameters of its function."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import docstring_parser
from pydantic import ConfigDict, TypeAdapter, ValidationError

from robench.base.errors import RobenchError, did_you_mean, first_problem

REQUIRED = inspect.Parameter.empty

_VALIDATION = ConfigDict(allow_inf_nan=False, arbitrary_types_allowed=True)


@dataclass(frozen=True)
class Option:
    """One keyword-only parameter."""

    name: str
    annotation: Any
    default: Any
    help: str

    @property
    def type_name(self) -> str:
        return _type_name(self.annotation)

    def convert(self, value: Any, owner: str) -> Any:
        """Turn text, or a Python value, into a valid value."""
        if isinstance(value, str) and value.lower() == "none" and self._takes_none():
            return None
        # Literal[1, 2] would not take "1".
        value = {str(choice): choice for choice in _choices(self.annotation)}.get(str(value), value)
        try:
            value = TypeAdapter(tuple[self.annotation], config=_VALIDATION).validate_python(  # type: ignore[name-defined]
                (value,)
            )[0]
        except ValidationError as error:
            choices = [str(choice) for choice in _choices(self.annotation)]
            problem = first_problem(error)[1]
            if choices:
                problem = f"unknown value {did_you_mean(str(value), choices)}"
            raise RobenchError(f"{owner}: {self.name}={value}: {problem}") from None
        return value.expanduser() if isinstance(value, Path) else value

    def _takes_none(self) -> bool:
        return self.default is None or NoneType in get_args(self.annotation)


def options_of(function: Callable[..., Any]) -> dict[str, Option]:
    """The options of a function, with the help from its docstring."""
    described = docstring_parser.parse(inspect.getdoc(function) or "").params
    helps = {entry.arg_name: " ".join((entry.description or "").split()) for entry in described}
    return {
        name: _option(
            name, _annotation(function, parameter), parameter.default, helps.get(name, "")
        )
        for name, parameter in inspect.signature(function).parameters.items()
        if parameter.kind is parameter.KEYWORD_ONLY
    }


def convert_all(options: Mapping[str, Option], given: Mapping[str, Any], owner: str) -> dict:
    """Every option's value: the given ones converted, the others at their defaults."""
    for name in given:
        if name not in options:
            hint = (
                did_you_mean(name, options)
                if options
                else "(options come after a * in its signature)"
            )
            raise RobenchError(f"{owner}: unknown option '{name}' {hint}")
    for name, option in options.items():
        if name not in given and option.default is REQUIRED:
            raise RobenchError(f"{owner}: needs the option '{name}', as in {owner}:{name}=...")
    return {
        name: option.convert(given[name], owner) if name in given else option.default
        for name, option in options.items()
    }


def show_value(value: Any) -> str:
    """Write a value as on the command line. A path shows only its last part, which is portable."""
    if isinstance(value, bool | NoneType):
        return str(value).lower()
    if isinstance(value, Path):
        return value.name
    if isinstance(value, str | int | float | tuple | list | dict):
        return str(value)
    return getattr(value, "__name__", type(value).__name__)


def _option(name: str, annotation: Any, default: Any, text: str) -> Option:
    if isinstance(default, str) and Path in (annotation, *get_args(annotation)):
        default = Path(default)
    return Option(name, annotation, default, text)


def _annotation(function: Callable[..., Any], parameter: inspect.Parameter) -> Any:
    annotation = parameter.annotation
    if annotation is parameter.empty:
        if type(parameter.default) is int:
            return int | float
        if isinstance(parameter.default, Path):
            return Path
        return type(parameter.default) if isinstance(parameter.default, bool | float | str) else Any
    if isinstance(annotation, str):
        # Evaluate only this annotation: the types of other parameters may not exist at run time.
        plain = inspect.unwrap(getattr(function, "func", function))
        namespace = getattr(plain, "__globals__", None) or vars(inspect.getmodule(plain))
        try:
            return eval(annotation, namespace)
        except NameError as error:
            raise RobenchError(f"the type of the option '{parameter.name}': {error}") from None
    return annotation


def _choices(annotation: Any) -> list[Any]:
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [choice for part in get_args(annotation) for choice in _choices(part)]


def _type_name(annotation: Any) -> str:
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _type_name(parts[0])
    if origin is Literal:
        return "|".join(map(str, parts))
    if origin in (Union, UnionType):
        return "|".join(_type_name(part) for part in parts if part is not NoneType)
    return getattr(annotation, "__name__", str(annotation)).lower()
