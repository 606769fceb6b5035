"""Picking cells or results by the text that made them, such as `pgd` or `pgd:steps=5`."""

from collections.abc import Mapping, Sequence
from typing import Protocol, TypeVar

from robench.base.errors import RobenchError, did_you_mean
from robench.base.specs import parse_options, parse_spec
from robench.results.result import NAMES


class _Named(Protocol):
    @property
    def names(self) -> Mapping[str, str]: ...

    @property
    def options(self) -> Mapping[str, Mapping[str, str]]: ...


Named = TypeVar("Named", bound=_Named)


def pick(items: Sequence[Named], kind: str, wanted: str | Sequence[str]) -> list[Named]:
    """The items whose `kind` has a wanted label or, if none has, that name and those options."""
    if kind not in NAMES:
        raise RobenchError(f"cannot pick cells by '{kind}' {did_you_mean(kind, NAMES)}")
    chosen = set()
    for text in [wanted] if isinstance(wanted, str) else wanted:
        found = [each for each in items if each.names[kind] == text]
        if not (found := found or [each for each in items if _matches(each, kind, text)]):
            known = {each.names[kind] for each in items}
            raise RobenchError(f"the run has no {kind} '{text}' {did_you_mean(text, known)}")
        chosen.update(found)
    return [each for each in items if each in chosen or not chosen]


def _matches(item: _Named, kind: str, text: str) -> bool:
    options = item.options.get(kind, {})
    if kind == "threat":
        asked = parse_options(text, kind) if "=" in text else {text: ""}
    else:
        name, asked = parse_spec(text)
        if name != item.names[kind].partition(":")[0].partition("#")[0]:
            return False
    return all(key in options and _same(options[key], value) for key, value in asked.items())


def _same(shown: str, typed: str) -> bool:
    try:
        return float(shown) == float(typed)
    except ValueError:
        return shown in (typed, typed.lower(), typed.replace("\\", "/").rpartition("/")[2])
