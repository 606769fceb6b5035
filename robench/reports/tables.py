"""Cells laid out as tables: a line for each cell, or one figure across one of its names."""

from collections import defaultdict
from collections.abc import Sequence

from robench.base.errors import RobenchError, did_you_mean
from robench.reports.boards import Board, Figure, Line
from robench.reports.captions import head_of, notes_on
from robench.reports.rows import Cell, Row

_HOLES = {"not applicable": "n/a", "failed": "failed", "unfinished": "unfinished"}


def check_columns(rows: dict[Cell, Row], columns: Sequence[str]) -> None:
    known = {name for row in rows.values() for name in row}
    for name in columns:
        if name not in known:
            raise RobenchError(f"unknown column '{name}' {did_you_mean(name, known)}")


def boards_of(
    rows: dict[Cell, Row],
    columns: Sequence[str] = (),
    *,
    time: bool = False,
    across: str | None = None,
) -> list[Board]:
    """The boards of each setting. `columns` replaces the figures shown, and `time` adds one."""
    check_columns(rows, columns)
    settings = defaultdict(list)
    for cell in rows:
        settings[tuple(v for name, v in cell.setting.items() if name != across)].append(cell)
    boards, timed = [], ["ms_per_sample"] * time
    for cells in settings.values():
        chosen = {cell: rows[cell] for cell in cells}
        if across or (cells[0].record.mode == "transfer" and not columns):
            figures = [*(columns or ["success_rate"]), *timed]
            boards += [_grid(chosen, figure, across or "victim") for figure in figures]
        else:
            boards.append(_list(chosen, [*(columns or _usual_columns(chosen)), *timed]))
    return boards


def _usual_columns(rows: dict[Cell, Row]) -> list[str]:
    kind = "unbounded" if next(iter(rows)).record.unbounded else "bounded"
    metrics = [metric for cell in rows for metric in cell.record.metrics]
    usual = dict.fromkeys(metric.column for metric in metrics if metric.shown in ("always", kind))
    filled = [name for name in usual if any(row.get(name) is not None for row in rows.values())]
    return [
        *["samples"] * any("class" in row for row in rows.values()),
        # A table of nothing but holes still needs a column to name them in.
        *(filled or list(usual)[:1]),
        *["violations"] * any(row["violations"] for row in rows.values()),
    ]


def _present(rows: dict[Cell, Row], names: Sequence[str]) -> list[str]:
    return [name for name in names if any(row.get(name) for row in rows.values())]


def _in_order(rows: dict[Cell, Row], names: Sequence[str]) -> dict[Cell, tuple[int, ...]]:
    """Each cell's place, if the values of each name stand as they first came."""
    seen = {name: list(dict.fromkeys(row.get(name, "") for row in rows.values())) for name in names}
    if "class" in seen:
        seen["class"].sort()
    return {
        cell: tuple(seen[name].index(row.get(name, "")) for name in names)
        for cell, row in rows.items()
    }


def _list(rows: dict[Cell, Row], columns: list[str]) -> Board:
    names = _present(rows, ("victim", "defense", "class", "surrogate", "attack"))
    places, cells = _in_order(rows, names[:-1]), list(rows)

    def place(cell: Cell) -> tuple[int, ...]:
        successes = int(cell.verdicts.success.sum()) if cell.columns else -1
        return *places[cell], -successes if cell.record.ranked else 0

    def line(cell: Cell) -> Line:
        row = rows[cell]
        figures = [figure_of(row, name) for name in columns]
        if not cell.columns:
            figures = [Figure(_HOLES[row["status"]]), *[Figure("")] * (len(columns) - 1)]
        return Line(tuple(row.get(name, "") for name in names), figures, str(row["rank"] or ""))

    headings = [name.replace("_", " ") for name in columns]
    lines, notes = list(map(line, sorted(cells, key=place))), notes_on(rows, columns, ranks=True)
    return Board(head_of(cells[0]), names, headings, lines, notes, titled=len(names) - 2)


def _grid(rows: dict[Cell, Row], column: str, across: str) -> Board:
    cells, first = list(rows), next(iter(rows.values()))
    names = _present(rows, ("victim", "defense", "class", "attack", "surrogate"))
    names = [name for name in names if name != across]
    varying = [name for name in names if len({row.get(name) for row in rows.values()}) > 1]
    varying = varying or names[-1:]
    headings = list(dict.fromkeys(row[across] for row in rows.values()))
    table: dict[tuple[str, ...], dict[str, Figure]] = defaultdict(dict)
    for cell in sorted(cells, key=_in_order(rows, varying).__getitem__):
        row = rows[cell]
        figure = figure_of(row, column) if cell.columns else Figure(_HOLES[row["status"]])
        table[tuple(row.get(name, "") for name in varying)][row[across]] = figure
    lines = [
        Line(key, [found.get(heading, Figure("")) for heading in headings])
        for key, found in table.items()
    ]
    head = [
        *(pair for pair in head_of(cells[0]) if pair[0].lower() != across),
        *((name.title(), first[name]) for name in names if name not in varying),
        ("Figure", f"{column.replace('_', ' ')}, for each {across}"),
    ]
    shown = [heading or "none" for heading in headings]
    return Board(head, varying, shown, lines, notes_on(rows, [column]), max(0, len(varying) - 2))


def figure_of(row: Row, column: str) -> Figure:
    value = row.get(column)
    if value is None:
        return Figure("-")
    if f"{column}_low" in row:
        low, high = 100 * row[f"{column}_low"], 100 * row[f"{column}_high"]
        return Figure("100%" if value == 1 else f"{value:.1%}", f"{low:.0f}-{high:.0f}")
    if isinstance(value, float):
        return Figure(f"{value:.0f}" if abs(value) >= 100 else f"{value:#.3g}")
    return Figure(str(value))
