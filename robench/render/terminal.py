"""Tables on a terminal, fitted to its width."""

import io
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from textwrap import wrap

from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, RenderableType, RenderResult
from rich.table import Table as RichTable
from rich.text import Text

from robench.base.escaping import printable
from robench.render.captions import without_repeats
from robench.results.table import Table

_GAP = 2
_RULE = "─"
# By the first word of a note or a value.
_STYLES = {"failed": "red", "flag": "yellow", "unfinished": "yellow", "n/a": "dim"}


def plain(text: str, style: str = "") -> Text:
    """Rich text in which neither markup nor escape codes have any effect."""
    return Text(printable(text), style=style)


def as_terminal(tables: Sequence[Table]) -> RenderableType:
    """The tables as an object that a `rich` console can print."""
    return _Report(tables)


def show(tables: Sequence[Table], console: Console | None = None) -> None:
    """Print the tables in colour, at the width of the terminal."""
    (console or Console()).print(as_terminal(tables))


def as_text(tables: Sequence[Table]) -> str:
    """The tables as plain text, 80 columns wide."""
    text = io.StringIO()
    show(tables, Console(file=text, width=80, color_system=None, force_jupyter=False))
    return "".join(line.rstrip() + "\n" for line in text.getvalue().splitlines())


@dataclass(frozen=True)
class _Report:
    tables: Sequence[Table]

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for position, table in enumerate(without_repeats(self.tables)):
            if position:
                yield ""
            if table.facts:
                yield from (_facts(table.facts), "")
            if table.title:
                yield plain(table.title, "bold cyan")
            for line in _fitted(table, options.max_width):
                is_rule = options.ascii_only and line.plain.startswith(_RULE)
                yield Text("-" * len(line)) if is_rule else line
            yield from (plain(note, _style_of(note) or "dim") for note in table.notes)
            if table.legend:
                yield plain(" ".join(table.legend), "dim")


def _facts(facts: Mapping[str, str]) -> RichTable:
    grid = RichTable.grid(padding=(0, _GAP))
    grid.add_column(style="bold")
    grid.add_column(overflow="fold")
    for name, text in facts.items():
        grid.add_row(plain(name), plain(text))
    return grid


def _style_of(text: str) -> str:
    return _STYLES.get(text.partition(" ")[0].rstrip(":"), "")


class _Column:
    """A column as it is printed: the lines of its heading, and the lines of each row."""

    def __init__(self, heading: str, rows: list[list[Text]], *, right: bool) -> None:
        self.rows, self._right = rows, right
        widest = max((line.cell_len for lines in rows for line in lines), default=0)
        # A heading wraps where it is wider than the values, and a label also before its options.
        words = printable(heading).replace(":", ": ", 1)
        lines = wrap(words, max(widest, 10), break_long_words=False, break_on_hyphens=False)
        self.heading = [Text(line.replace(": ", ":", 1), "bold") for line in lines]
        self.width = max([widest, *(line.cell_len for line in self.heading)])

    def padded(self, text: Text | None) -> Text:
        padding = " " * (self.width - (text.cell_len if text else 0))
        return Text.assemble(*((padding, text or "") if self._right else (text or "", padding)))


def _width(columns: Sequence[_Column]) -> int:
    return sum(_GAP + column.width for column in columns)


def _fitted(table: Table, width: int) -> Iterator[Text]:
    """Lay the table out in the first of these ways that fits.

    1. The first names move from their columns to subtitles, one after another.
    2. The options of long labels move to footnotes.
    3. Intervals move under their values.
    4. The columns continue in further blocks.
    """
    room = width + _GAP
    beside, under = _value_columns(table, stacked=False), _value_columns(table, stacked=True)
    for subtitled in range(max(1, len(table.name_headings) - 1)):
        if _width([*(names := _name_columns(table, subtitled, {})), *beside]) <= room:
            return _lines(table, subtitled, [*names, *beside])
    for values in (beside, under):
        short = _abbreviations(table, subtitled, room - _width(values))
        if _width([*(names := _name_columns(table, subtitled, short)), *values]) <= room:
            blocks = [values]
            break
    else:
        short = _abbreviations(table, subtitled, room // 2)
        names = _name_columns(table, subtitled, short)
        blocks = _blocks(beside, room - _width(names))
    lines = [line for b in blocks for line in (Text(), *_lines(table, subtitled, [*names, *b]))]
    return iter([*lines[1:], *(plain(f"{name} is {label}") for label, name in short.items())])


def _value_columns(table: Table, *, stacked: bool) -> list[_Column]:
    columns = []
    for index, column in enumerate(table.columns):
        if column.detail:
            continue
        values = [row.values[index] for row in table.rows]
        widest = max((cell_len(value.interval_text()) for value in values), default=0)
        rows = []
        for value in values:
            text, interval = plain(value.text, _style_of(value.text)), value.interval_text()
            if stacked or not widest:
                rows.append([text, plain(interval, "dim")] if interval else [text])
            else:
                rows.append([Text.assemble(text, " ", plain(interval.rjust(widest), "dim"))])
        columns.append(_Column(column.heading, rows, right=column.numeric))
    return columns


def _name_columns(table: Table, subtitled: int, short: Mapping[str, str]) -> list[_Column]:
    """The names that are not in subtitles, with the rank before the last."""
    columns, last = [], len(table.name_headings) - 1
    for index in range(subtitled, last + 1):
        rows, above = [], None
        for row in table.rows:
            repeated = index < last and row.names[: index + 1] == above
            name, above = row.names[index], row.names[: index + 1]
            rows.append([plain("" if repeated else short.get(name, name))])
        columns.append(_Column(table.name_headings[index], rows, right=False))
    if table.ranked:
        ranks = [[Text(str(row.rank or ""))] for row in table.rows]
        columns.insert(-1, _Column("#", ranks, right=True))
    return columns


def _abbreviations(table: Table, subtitled: int, room: int) -> dict[str, str]:
    """Short forms such as `pgd[1]` for the longest labels, until the names fit the room."""
    columns = list(zip(*(row.names[subtitled:] for row in table.rows), strict=True))
    labels = list(dict.fromkeys(name for column in columns for name in column if ":" in name))
    short: dict[str, str] = {}
    for longest in sorted(labels, key=len, reverse=True):
        if _width(_name_columns(table, subtitled, short)) <= room:
            break
        chosen = [label for label in labels if label in short or label == longest]
        short = {name: f"{name.partition(':')[0]}[{n}]" for n, name in enumerate(chosen, 1)}
    return short


def _blocks(columns: Sequence[_Column], room: int) -> list[list[_Column]]:
    blocks: list[list[_Column]] = [[]]
    for column in columns:
        if blocks[-1] and _width([*blocks[-1], column]) > room:
            blocks.append([])
        blocks[-1].append(column)
    return blocks


def _lines(table: Table, subtitled: int, columns: Sequence[_Column]) -> Iterator[Text]:
    def joined(texts: Sequence[Text | None]) -> Text:
        return Text(" " * _GAP).join(map(_Column.padded, columns, texts))

    # Headings are aligned at the bottom.
    yield from reversed([*map(joined, zip_longest(*(c.heading[::-1] for c in columns)))])
    yield Text(_RULE * (_width(columns) - _GAP))
    subtitle = ""
    for index, row in enumerate(table.rows):
        named = map("{} {}".format, table.name_headings[1:subtitled], row.names[1:])
        if subtitled and subtitle != (text := ", ".join([row.names[0], *named])):
            yield plain(subtitle := text, "cyan")
        yield from map(joined, zip_longest(*(column.rows[index] for column in columns)))
