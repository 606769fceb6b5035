"""Tables on a terminal."""

from collections.abc import Iterable, Mapping, Sequence
from math import isnan

from rich import box
from rich.console import Group
from rich.table import Table
from rich.text import Text

from robench_relevance.explain.text import printable


def plain(text: object, style: str = "") -> Text:
    """Text in which neither markup nor escape codes act."""
    return text if isinstance(text, Text) else Text(printable(str(text)), style=style)


def percent(row: Mapping[str, float], name: str, *, signed: bool = False) -> Text:
    """A column of a row in per cent, with its interval."""
    value, low, high = (100 * row[name + suffix] for suffix in ("", "_low", "_high"))
    text = Text(f"{value:+.1f}" if signed else f"{value:.1f}")
    interval = "" if isnan(low) else f"[{low:.1f},{high:.1f}]"
    return text.append(f" {interval:>{13 if signed else 11}}", "dim")


def facts(heading: Mapping[str, str]) -> Table:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="bold")
    grid.add_column(overflow="fold")
    for name, text in heading.items():
        grid.add_row(plain(name), plain(text))
    return grid


def section(
    title: str,
    headings: Sequence[str],
    rows: Iterable[Sequence[object]],
    note: str = "",
    *,
    names: int = 1,
    gap: int = 2,
) -> Group:
    """A titled table whose first columns are names, and the others figures."""
    table = Table(box=box.HORIZONTALS, show_edge=False, padding=(0, gap - 1, 0, 0), pad_edge=False)
    for position, heading in enumerate(headings):
        is_name = position < names
        table.add_column(
            heading, justify="left" if is_name else "right", overflow="fold", no_wrap=not is_name
        )
    for row in rows:
        table.add_row(*map(plain, row))
    return Group("", plain(title, "bold cyan"), table, *([plain(note, "dim")] if note else []))
