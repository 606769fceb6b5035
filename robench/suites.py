"""Suites: matrices with a name, kept as TOML."""

import tomllib
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, PositiveInt, ValidationError

from robench import registry
from robench.errors import RobenchError, did_you_mean

Several = Annotated[
    list[Any], BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])
]


class Choices(BaseModel):
    """What to run, as far as it is said. One name may stand for a list of one."""

    model_config = ConfigDict(extra="forbid")

    dataset: Any = None
    victims: Several = []
    attacks: Several = []
    defenses: Several = []
    threats: Several = []
    limit: PositiveInt | None = None
    ids: Several = []
    seed: int | None = None
    draws: PositiveInt | None = None

    def over(self, fallback: "Choices") -> "Choices":
        """These choices, and the fallback's where these say nothing."""
        said = {name: getattr(self, name) for name in Choices.model_fields}
        said = {name: value for name, value in said.items() if value is not None and value != []}
        if "ids" in said:
            said.setdefault("limit", None)
        return fallback.model_copy(update=said)


class Suite(Choices):
    """Choices for one matrix, or those that several `[[matrix]]` tables share."""

    description: str = ""
    matrix: list[Choices] = []


def checked(model: type[Choices], values: dict[str, Any], source: str) -> Any:
    """The model of these values, or an error that names the key."""
    try:
        return model(**values)
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"]))
        if first["type"] == "extra_forbidden":
            hint = did_you_mean(str(first["loc"][-1]), model.model_fields)
            raise RobenchError(f"{source}: unknown key '{key}' {hint}") from None
        raise RobenchError(f"{source}: {key}={first['input']!r}: {first['msg']}") from None


def load_suite(name: str | Path) -> Suite:
    """A suite of the registry, or a TOML file."""
    path = Path(name)
    if path.suffix.lower() != ".toml":
        return checked(Suite, registry.card("suites", str(name)), f"suite {name}")
    try:
        return checked(Suite, tomllib.loads(path.read_text(encoding="utf-8-sig")), str(path))
    except (OSError, ValueError, RecursionError) as error:
        raise RobenchError(f"suite {path}: {getattr(error, 'strerror', error)}") from None


def matrices_for(suite: str | Path | None, given: Choices) -> list[Choices]:
    """What was given, over the suite, over the defaults. With no component named: `quick`."""
    if suite is None and not (given.victims or given.attacks or given.defenses):
        suite = "quick"
    standard = Choices(threats=load_suite("standard").threats)
    defaults = load_suite("default").over(standard)
    if suite is None:
        return [given.over(defaults)]
    named = load_suite(suite)
    return [given.over(each.over(named.over(defaults))) for each in named.matrix or [Choices()]]
