"""Boards on a terminal."""

from collections.abc import Iterator
from itertools import groupby

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from robench.reports.boards import Board, Figure, Line
from robench.reports.escaping import printable

_HOLE_STYLES = {"failed": "red", "unfinished": "yellow", "n/a": "dim"}


def plain(text: str, style: str = "") -> Text:
    """Text in which neither markup nor escape codes act."""
    return Text(printable(text), style=style)


def as_terminal(board: Board) -> RenderableType:
    head = Table.grid(padding=(0, 2))
    for name, text in board.head:
        head.add_row(plain(name, "bold"), plain(text))
    notes = [plain(note, "red" if note.startswith("failed") else "dim") for note in board.notes]
    return Group(head, *_victims_tables(board), "", *notes)


def _victims_tables(board: Board) -> Iterator[RenderableType]:
    """A table for each victim, which leaves the width to the figures."""
    widths = [
        max(len(line.figures[column].interval) for line in board.lines)
        for column in range(len(board.headings))
    ]
    for victim, groups in groupby(board.groups(), lambda group: group[0].victim):
        table = Table(box=box.HORIZONTALS, show_edge=False, padding=(0, 1, 0, 0), pad_edge=False)
        table.add_column("defense", overflow="fold")
        if board.ranked:
            table.add_column("#", justify="right")
        table.add_column("attack", overflow="fold")
        for heading in board.headings:
            table.add_column(
                Text("\n".join(printable(heading).split(" ", 1))), justify="right", overflow="fold"
            )
        for group in groups:
            for line in group:
                table.add_row(*_entries(board, line, widths, first=line is group[0]))
            table.add_section()
        yield from ("", plain(victim, "bold cyan"), table)


def _entries(board: Board, line: Line, widths: list[int], *, first: bool) -> list[Text]:
    names = [line.defense if first else "", *[line.rank] * board.ranked, line.attack]
    return [*map(plain, names), *map(_figure, line.figures, widths)]


def _figure(figure: Figure, interval_width: int) -> Text:
    text = plain(figure.text, _HOLE_STYLES.get(figure.text, ""))
    if figure.interval:
        text.append(f" {figure.interval:>{interval_width}}", "dim")
    return text
