"""Boards on a terminal."""

from collections.abc import Iterable, Iterator
from itertools import groupby

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from robench.base.escaping import printable
from robench.reports.boards import Board, Figure, Line

_GAP = 2
_NOTE_STYLES = {"failed:": "red", "flag": "yellow"}
_HOLE_STYLES = {"failed": "red", "unfinished": "yellow", "n/a": "dim"}


def plain(text: str, style: str = "") -> Text:
    """Text in which neither markup nor escape codes act."""
    return Text(printable(text), style=style)


def as_terminal(board: Board, width: int) -> RenderableType:
    head = Table.grid(padding=(0, 2))
    for name, text in board.head:
        head.add_row(plain(name, "bold"), plain(text))
    notes = [plain(note, _NOTE_STYLES.get(note.split()[0], "dim")) for note in board.notes]
    return Group(head, *_tables(board, width), "", *notes)


def _tables(board: Board, width: int) -> Iterator[RenderableType]:
    """A table for each title, which leaves the width to the figures."""
    headings = [_two_lines(printable(heading)) for heading in board.headings]
    columns = list(zip(*(line.figures for line in board.lines), strict=True))
    beside = [max(len(figure.interval) for figure in column) for column in columns]
    # Intervals stand beside their rates if names leave room for that, and else under them.
    for intervals in (beside, [0] * len(beside)):
        needed = _GAP + (1 + _GAP) * board.ranked
        for heading, column, interval in zip(headings, columns, intervals, strict=True):
            texts = [part for each in column for part in _figure(each, interval).plain.split("\n")]
            needed += _GAP + max(map(len, (*heading, *texts)))
        short, fits = _abbreviations(board, width - needed)
        if fits:
            break
    for title, groups in groupby(board.groups(), lambda group: _title(board, group[0])):
        table = Table(box=box.HORIZONTALS, show_edge=False, padding=(0, 1, 0, 0), pad_edge=False)
        for kind in board.name_headings[board.titled : -1]:
            table.add_column(kind, overflow="fold")
        if board.ranked:
            table.add_column("#", justify="right", no_wrap=True)
        table.add_column(board.name_headings[-1], overflow="fold")
        for heading in headings:
            table.add_column(Text("\n".join(heading)), justify="right", overflow="fold")
        for group in groups:
            for line in group:
                lead = [n if line is group[0] else "" for n in line.names[board.titled : -1]]
                names = [*lead, *[line.rank] * board.ranked, line.names[-1]]
                names = [short.get(name, name) for name in names]
                table.add_row(*map(plain, names), *map(_figure, line.figures, intervals))
            if len(group) > 1:
                table.add_section()
        yield ""
        yield Group(plain(title, "bold cyan"), table) if title else table
    if short:
        yield ""
        yield from (plain(f"{name} is {label}") for label, name in short.items())


def _title(board: Board, line: Line) -> str:
    pairs = zip(board.name_headings[: board.titled], line.names, strict=False)
    return ", ".join(name if kind == "victim" else f"{kind} {name}" for kind, name in pairs)


def _two_lines(heading: str) -> list[str]:
    return heading.replace(":", ": ", 1).rsplit(" ", 1)


def _abbreviations(board: Board, room: int) -> tuple[dict[str, str], bool]:
    """Short forms for the labels whose options must go to a footnote, and whether all fit then."""
    leads = (name for line in board.lines for name in line.names[board.titled : -1])
    firsts = dict.fromkeys([*board.name_headings[board.titled : -1], *leads, ""])
    attacks = dict.fromkeys([board.name_headings[-1], *(line.names[-1] for line in board.lines)])
    cut: dict[str, str] = {}

    def width(labels: Iterable[str]) -> int:
        return max(len(cut.get(label, label)) for label in labels)

    for label in sorted(
        (each for each in (*firsts, *attacks) if ":" in each), key=len, reverse=True
    ):
        column = firsts if label in firsts else attacks
        if width(firsts) + width(attacks) > room and len(label) == width(column):
            cut[label] = f"{label.partition(':')[0]}[0]"
    in_order = [label for label in (*firsts, *attacks) if label in cut]
    short = {label: f"{cut[label][:-3]}[{number}]" for number, label in enumerate(in_order, 1)}
    return short, width(firsts) + width(attacks) <= room


def _figure(figure: Figure, interval_width: int) -> Text:
    text = plain(figure.text, _HOLE_STYLES.get(figure.text, ""))
    if figure.interval:
        gap = " " if interval_width else "\n"
        text.append(gap + figure.interval.rjust(interval_width), "dim")
    return text
