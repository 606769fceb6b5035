"""What a function's bytecode refers to."""

import dis
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from types import CodeType, FunctionType

_LOADS = {"LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF", "LOAD_CLASSDEREF"}
_APPENDING_METHODS = {"append", "extend"}


@dataclass(frozen=True)
class Import:
    """An import statement in a function's body."""

    module: str
    members: tuple[str, ...] | None
    level: int


def _instruction_lists(code: CodeType) -> Iterator[list[dis.Instruction]]:
    """Yield the instructions of a code object, and then those of each one nested in it."""
    yield [
        instruction
        for instruction in dis.get_instructions(code)
        if instruction.opname != "EXTENDED_ARG"
    ]
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instruction_lists(constant)


def outer_values(function: FunctionType) -> dict[str, object]:
    """The globals and closure variables that a function reads.

    A list that it only appends to is left out, because such a log does not affect its results.
    """
    visible = dict(function.__globals__)
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            visible[name] = cell.cell_contents
        except ValueError:
            continue  # Not yet assigned.
    return {
        instruction.argval: visible[instruction.argval]
        for instructions in _instruction_lists(function.__code__)
        for instruction, following in pairwise(instructions)
        if instruction.opname in _LOADS
        and instruction.argval in visible
        and not (
            type(visible[instruction.argval]) is list
            and str(following.argval) in _APPENDING_METHODS
        )
    }


def names_used(function: FunctionType) -> set[str]:
    """The name of every global and attribute that a function refers to."""
    instruction_lists = _instruction_lists(function.__code__)
    return {
        instruction.argval
        for instructions in instruction_lists
        for instruction in instructions
        if instruction.opcode in dis.hasname
    }


def constants(function: FunctionType) -> list[object]:
    instruction_lists = _instruction_lists(function.__code__)
    return [
        instruction.argval
        for instructions in instruction_lists
        for instruction in instructions
        if instruction.opcode in dis.hasconst
    ]


def imports(function: FunctionType) -> Iterator[Import]:
    for instructions in _instruction_lists(function.__code__):
        for level, members, instruction in zip(
            instructions, instructions[1:], instructions[2:], strict=False
        ):
            if instruction.opname == "IMPORT_NAME":
                yield Import(instruction.argval, members.argval, level.argval)
