"""What a printed table says, apart from how each format draws it."""

from dataclasses import dataclass
from itertools import groupby


@dataclass(frozen=True)
class Figure:
    """One entry of a table. A rate has its interval."""

    text: str
    interval: str = ""


@dataclass(frozen=True)
class Line:
    """One row: what it is about, and its figures. The rank is among the lines of its group."""

    names: tuple[str, ...]
    figures: list[Figure]
    rank: str = ""


@dataclass(frozen=True)
class Board:
    """One table. On a terminal, its first `titled` names go above a table of their own."""

    head: list[tuple[str, str]]
    name_headings: list[str]
    headings: list[str]
    lines: list[Line]
    notes: list[str]
    titled: int = 0

    @property
    def ranked(self) -> bool:
        return any(line.rank for line in self.lines)

    def groups(self) -> list[list[Line]]:
        """The lines that differ in their last name only."""
        return [list(lines) for _, lines in groupby(self.lines, lambda line: line.names[:-1])]
