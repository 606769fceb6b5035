"""Suites: matrices with a name, kept as TOML."""

import tomllib
from collections import Counter
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    PositiveInt,
    StringConstraints,
    ValidationError,
    model_validator,
)

from robench import registry
from robench.base.choices import Across, FigureName
from robench.base.errors import RobenchError, did_you_mean, first_problem
from robench.base.specs import expand_sweeps
from robench.base.text import text_of

_LARGEST_FILE = 16 << 20
_QUOTES = "; write a Windows path in 'single quotes'"


def _without_control_characters(value: Any) -> Any:
    """They come from a Windows path in double quotes, where TOML reads backslashes as escapes."""
    if isinstance(value, str) and any(character in value for character in "\b\t\n\f\r"):
        raise ValueError(f"it holds a control character{_QUOTES}")
    return value


def _as_list(value: Any) -> list[Any]:
    return list(
        map(_without_control_characters, value if isinstance(value, list | tuple) else [value])
    )


def _with_sweeps_expanded(value: Any) -> list[Any]:
    return [
        each
        for item in _as_list(value)
        for each in (expand_sweeps(item) if isinstance(item, str) else [item])
    ]


OneOrMore = Annotated[list[Any], BeforeValidator(_as_list)]
WithSweeps = Annotated[list[Any], BeforeValidator(_with_sweeps_expanded)]


class Choices(BaseModel):
    """What to run. Any choice may be left out, and one name may stand for a list of one."""

    model_config = ConfigDict(extra="forbid")

    dataset: Annotated[Any, BeforeValidator(_without_control_characters)] = None
    victims: WithSweeps = []
    attacks: WithSweeps = []
    defenses: WithSweeps = []
    threats: WithSweeps = []
    targeted: bool | None = None
    adaptive: bool | None = None
    surrogates: WithSweeps = []
    trace: bool | None = None
    limit: PositiveInt | None = None
    ids: OneOrMore = []
    seed: int | None = None
    draws: PositiveInt | None = None

    def with_defaults(self, defaults: "Choices") -> "Choices":
        """These choices, and the defaults for those that are left out."""
        given = {name: getattr(self, name) for name in Choices.model_fields}
        given = {name: value for name, value in given.items() if value is not None and value != []}
        if "ids" in given:
            given.setdefault("limit", None)
        # Adaptive and transfer attacks exclude each other, so naming one clears the other.
        if given.get("adaptive") or "surrogates" in given:
            given = {"adaptive": None, "surrogates": []} | given
        return defaults.model_copy(update=given)


class Report(BaseModel):
    """A file to write in the run folder's `reports`. The keys are `robench report`'s options."""

    model_config = ConfigDict(extra="forbid")

    to: Annotated[
        str, StringConstraints(pattern=r"^\w[\w.-]*\.(txt|json|csv|md|tex|html|png|svg|pdf)$")
    ]
    view: str | None = None
    columns: OneOrMore = []
    by_class: bool = False
    time: bool = False
    against: str | None = None
    across: Across | None = None
    mce: str | None = None
    defenses: bool = False
    figure: FigureName | None = None
    ids: OneOrMore = []
    dataset: OneOrMore = []
    victim: WithSweeps = []
    attack: WithSweeps = []
    defense: WithSweeps = []
    threat: WithSweeps = []
    mode: OneOrMore = []
    surrogate: WithSweeps = []


class Suite(Choices):
    """Choices for one matrix, or those that several `[[matrix]]` tables share.

    A victim or defense is ranked once `ranking_attack` has run on it adaptively.
    """

    description: str = ""
    ranking_attack: str = ""
    matrix: list[Choices] = []
    report: list[Report] = []

    @model_validator(mode="after")
    def _reports_have_their_own_files(self) -> "Suite":
        # Some file systems do not tell upper from lower case.
        for name, count in Counter(each.to.lower() for each in self.report).items():
            if count > 1:
                raise RobenchError(f"suite: {count} reports would be written to {name}")
        return self


def checked(model: type[Choices], values: dict[str, Any], source: str) -> Any:
    """The model of these values, or an error that names the key."""
    try:
        return model(**values)
    except ValidationError as error:
        first = error.errors()[0]
        key, problem = first_problem(error)
        if first["type"] == "extra_forbidden":
            table = Report if first["loc"][0] == "report" and len(first["loc"]) > 1 else model
            hint = did_you_mean(str(first["loc"][-1]), table.model_fields)
            raise RobenchError(f"{source}: unknown key '{key}' {hint}") from None
        raise RobenchError(f"{source}: {key}={first['input']!r}: {problem}") from None


def load_suite(name: str | Path) -> Suite:
    """A suite of the registry, or a TOML file."""
    path = Path(name)
    if path.suffix.lower() != ".toml":
        return checked(Suite, registry.card("suites", str(name)), f"suite {name}")
    try:
        with path.expanduser().open("rb") as file:
            data = file.read(_LARGEST_FILE + 1)
        if len(data) > _LARGEST_FILE:
            raise ValueError(f"it is over the limit of {_LARGEST_FILE >> 20} MiB")
        if (text := text_of(data)) is None:
            raise ValueError("it is not text; save it as UTF-8")
        if not (values := tomllib.loads(text)):
            raise ValueError("it is empty")
    except (OSError, ValueError, RecursionError) as error:
        hint = _QUOTES if "scape" in str(error) or "hex" in str(error) else ""
        raise RobenchError(f"suite {path}: {getattr(error, 'strerror', error)}{hint}") from None
    return checked(Suite, values, str(path))


def ranking_attack() -> str:
    """The standard suite's, so that a rank means the same in every table."""
    return load_suite("standard").ranking_attack


def suite_for(name: str | Path | None, given: Choices) -> Suite:
    """The given choices, then the suite's, then the defaults. With no component, it is `quick`."""
    if name is None and not (given.victims or given.attacks or given.defenses):
        name = "quick"
    suite = Suite() if name is None else load_suite(name)
    if suite.ranking_attack not in ("", standard := ranking_attack()):
        raise RobenchError(
            f"suite {name}: ranking_attack='{suite.ranking_attack}': every rank rests on the "
            f"standard suite's, '{standard}'; leave the key out"
        )
    defaults = load_suite("default").with_defaults(Choices(threats=load_suite("standard").threats))
    shared = suite.with_defaults(defaults)
    matrices = [
        given.with_defaults(each.with_defaults(shared)) for each in suite.matrix or [Choices()]
    ]
    return Suite(matrix=matrices, report=suite.report)
