"""What a function's bytecode refers to."""

import dis
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from types import CodeType, FunctionType

_LOADS = {"LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF", "LOAD_CLASSDEREF"}
_ADDITIONS = {"append", "extend"}


@dataclass(frozen=True)
class Import:
    """An import statement in a function's body."""

    module: str
    members: tuple[str, ...] | None
    level: int


def _bodies(code: CodeType) -> Iterator[list[dis.Instruction]]:
    yield [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _bodies(constant)


def outer_values(function: FunctionType) -> dict[str, object]:
    """The globals and closure variables that it reads. A list that it only adds to is a log."""
    visible = dict(function.__globals__)
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            visible[name] = cell.cell_contents
        except ValueError:
            continue  # Not yet assigned.
    return {
        step.argval: visible[step.argval]
        for steps in _bodies(function.__code__)
        for step, following in pairwise(steps)
        if step.opname in _LOADS
        and step.argval in visible
        and not (type(visible[step.argval]) is list and str(following.argval) in _ADDITIONS)
    }


def names_used(function: FunctionType) -> set[str]:
    """Every global and attribute that it names."""
    bodies = _bodies(function.__code__)
    return {step.argval for steps in bodies for step in steps if step.opcode in dis.hasname}


def constants(function: FunctionType) -> list[object]:
    bodies = _bodies(function.__code__)
    return [step.argval for steps in bodies for step in steps if step.opcode in dis.hasconst]


def imports(function: FunctionType) -> Iterator[Import]:
    for steps in _bodies(function.__code__):
        for level, members, step in zip(steps, steps[1:], steps[2:], strict=False):
            if step.opname == "IMPORT_NAME":
                yield Import(step.argval, members.argval, level.argval)
