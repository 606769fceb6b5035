"""A victim, attack, defense or other component, with or without its options."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import docstring_parser

from robench.components.about import About, declared_about
from robench.components.fingerprint import contents_of, fingerprint
from robench.components.options import Option, convert_all, options_of, show_value
from robench.errors import RobenchError

Kind = Literal["victim", "attack", "defense", "metric", "dataset", "ranking"]

FROM_PYTHON = "python"

# The referee does the shuffling, so every victim has this option without naming it.
SHUFFLE = Option(
    "shuffle",
    bool | None,
    None,
    "Shuffle the points before each call. By default, on if their order matters to the victim.",
)


@dataclass(frozen=True, eq=False)
class Component:
    """A named function, and the plugin that brought it."""

    kind: Kind
    name: str
    function: Callable[..., Any]
    origin: str

    @property
    def about(self) -> About:
        return declared_about(getattr(self.function, "func", self.function))

    @property
    def signed(self) -> Callable[..., Any]:
        """What has its signature: a torch module's is that of `forward`."""
        return getattr(self.function, "forward", self.function)

    @cached_property
    def parameters(self) -> frozenset[str]:
        return frozenset(inspect.signature(self.signed).parameters)

    @cached_property
    def options(self) -> dict[str, Option]:
        try:
            own = options_of(self.signed)
        except RobenchError as error:
            raise RobenchError(f"{self.name}: {error}") from None
        return own | {SHUFFLE.name: SHUFFLE} if self.kind == "victim" else own

    @cached_property
    def paragraphs(self) -> list[str]:
        """Its docstring, without the part about the options."""
        text = docstring_parser.parse(inspect.getdoc(self.function) or "").description or ""
        return [" ".join(paragraph.split()) for paragraph in text.split("\n\n")]

    @property
    def summary(self) -> str:
        return self.paragraphs[0]

    @property
    def facts(self) -> dict[str, str]:
        """The declarations that matter for its kind."""
        about = self.about
        facts = {"citation": about.citation}
        if self.kind == "attack":
            facts |= {
                "access": about.access,
                "changes": ", ".join(about.changes),
                "goal": about.goal,
                "aims": "untargeted, targeted" if about.targeted else "untargeted",
            }
        if self.kind == "metric":
            facts["summary"] = about.summary
        return {name: text for name, text in facts.items() if text}

    def configure(self, given: Mapping[str, Any]) -> "Configured":
        return Configured(self, convert_all(self.options, given, self.name))


@dataclass(frozen=True, eq=False)
class Configured:
    """A component with a valid value for every option."""

    component: Component
    options: dict[str, Any]

    @property
    def about(self) -> About:
        return self.component.about

    @property
    def shown_options(self) -> dict[str, str]:
        """Every option's value, as it is typed."""
        return {
            name: value.label if isinstance(value, Configured) else show_value(value)
            for name, value in self.options.items()
        }

    @cached_property
    def label(self) -> str:
        """The name, and the options that are not at their defaults."""
        changed = [
            f"{name}={text}"
            for name, text in self.shown_options.items()
            if isinstance(value := self.options[name], Configured)
            or fingerprint(value) != fingerprint(self.component.options[name].default)
        ]
        return ":".join([self.component.name, ",".join(changed)]).removesuffix(":")

    @cached_property
    def fingerprint(self) -> str:
        """A hash of its code, declarations and options."""
        options = {name: _content(value) for name, value in self.options.items()}
        return fingerprint(
            self.component.function, options, self.about.access, self.about.stops_early
        )

    @cached_property
    def source(self) -> str:
        """A hash of how it was asked for, which editing a plugin's code or files leaves alone."""
        if self.component.origin == FROM_PYTHON:
            return self.fingerprint
        paths = [value.resolve() for value in self.options.values() if isinstance(value, Path)]
        return fingerprint(self.label, paths)

    def takes(self, parameter: str) -> bool:
        """Whether it has a parameter of this name, other than an option."""
        return parameter in self.component.parameters and parameter not in self.options

    def __call__(self, *arguments: Any, **injected: Any) -> Any:
        options = dict(self.options)
        if self.component.kind == "victim":
            del options[SHUFFLE.name]
        return self.component.function(*arguments, **injected, **options)


def _content(value: Any) -> Any:
    if isinstance(value, Configured):
        return value.fingerprint
    return contents_of(value) if isinstance(value, Path) else value
