"""Errors that the user can fix."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError

_MAX_CHOICES_SHOWN = 12


class RobenchError(Exception):
    """Bad input. The message says what was wrong, where, and what would work."""


class CheckpointError(RobenchError):
    """A checkpoint is missing, damaged or made for another network. No traceback is shown."""


def first_problem(error: "ValidationError") -> tuple[str, str]:
    """The dotted name of the first field that pydantic refused, and the reason."""
    first = error.errors()[0]
    return ".".join(map(str, first["loc"])), first["msg"].removeprefix("Value error, ")


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A hint to put after an unknown name: the closest choice, or else the choices."""
    known = sorted(choices)
    if close := get_close_matches(word.lower(), known, n=1):
        return f"(did you mean '{close[0]}'?)"
    if not known:
        return "(there are none)"
    more = ", ..." if len(known) > _MAX_CHOICES_SHOWN else ""
    return f"(choose from {', '.join(known[:_MAX_CHOICES_SHOWN])}{more})"
