"""What a printed table says, apart from how each format draws it."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter

from robench.errors import RobenchError, did_you_mean
from robench.reports.rows import Cell, Row

_HOLES = {"not applicable": "n/a", "failed": "failed", "unfinished": "unfinished"}
_MODES = {"unaware": "attacks do not know the defense, which flatters it"}


@dataclass(frozen=True)
class Figure:
    """One entry of a table. A rate has its interval."""

    text: str
    interval: str = ""


@dataclass(frozen=True)
class Line:
    """One cell of the matrix."""

    victim: str
    defense: str
    class_name: str
    attack: str
    rank: str
    figures: list[Figure]


@dataclass(frozen=True)
class Board:
    """The cells of one dataset, sample list, threat and mode."""

    head: list[tuple[str, str]]
    headings: list[str]
    lines: list[Line]
    notes: list[str]

    @property
    def ranked(self) -> bool:
        return any(line.rank for line in self.lines)

    @property
    def by_class(self) -> bool:
        return any(line.class_name for line in self.lines)

    def groups(self) -> list[list[Line]]:
        """The lines whose attacks are compared."""
        rivals = attrgetter("victim", "defense", "class_name")
        return [list(lines) for _, lines in groupby(self.lines, rivals)]


def check_columns(rows: dict[Cell, Row], columns: Sequence[str]) -> None:
    known = {name for row in rows.values() for name in row}
    for name in columns:
        if name not in known:
            raise RobenchError(f"unknown column '{name}' {did_you_mean(name, known)}")


def boards_of(
    rows: dict[Cell, Row], columns: Sequence[str] = (), *, time: bool = False
) -> list[Board]:
    """One board for each setting. `columns` replaces the figures shown, and `time` adds one."""
    check_columns(rows, columns)
    settings = defaultdict(list)
    for cell in rows:
        settings[cell.setting].append(cell)
    return [_board(cells, rows, list(columns), time) for cells in settings.values()]


def _board(cells: list[Cell], rows: dict[Cell, Row], columns: list[str], time: bool) -> Board:
    kind = "unbounded" if cells[0].record.threat == "unbounded" else "bounded"
    if not columns:
        metrics = [metric for cell in cells for metric in cell.record.metrics]
        columns = list(dict.fromkeys(m.column for m in metrics if m.shown in ("always", kind)))
        if any(rows[cell]["violations"] for cell in cells):
            columns.append("violations")
        if any("class" in rows[cell] for cell in cells):
            columns.insert(0, "samples")
    if time:
        columns.append("ms_per_sample")
    victims = list(dict.fromkeys(cell.record.victim for cell in cells))
    defenses = list(dict.fromkeys(cell.record.defense for cell in cells))

    def place(cell: Cell) -> tuple[int, int, str, int]:
        record = cell.record
        successes = int(cell.verdicts.success.sum()) if cell.columns else -1
        strength = -successes if record.ranked else 0
        pipeline = victims.index(record.victim), defenses.index(record.defense)
        return *pipeline, rows[cell].get("class", ""), strength

    lines = [_line(cell, rows[cell], columns) for cell in sorted(cells, key=place)]
    headings = [name.replace("_", " ") for name in columns]
    return Board(_head(cells[0]), headings, lines, _notes(cells, columns))


def _line(cell: Cell, row: Row, columns: Sequence[str]) -> Line:
    figures = [_figure(row, name) for name in columns]
    if not cell.columns:
        figures = [Figure(_HOLES[row["status"]]), *[Figure("")] * (len(columns) - 1)]
    names = row["victim"], row["defense"], row.get("class", ""), row["attack"]
    return Line(*names, str(row["rank"] or ""), figures)


def _figure(row: Row, column: str) -> Figure:
    value = row.get(column)
    if value is None:
        return Figure("-")
    if f"{column}_low" in row:
        low, high = 100 * row[f"{column}_low"], 100 * row[f"{column}_high"]
        return Figure("100%" if value == 1 else f"{value:.1%}", f"{low:.0f}-{high:.0f}")
    if isinstance(value, float):
        return Figure(f"{value:.0f}" if abs(value) >= 100 else f"{value:#.3g}")
    return Figure(str(value))


def _head(cell: Cell) -> list[tuple[str, str]]:
    samples, record = cell.samples, cell.record
    count = len(samples.ids)
    share = f"a subset of {samples.size:,}" if count < samples.size else "all of them"
    return [
        ("Dataset", f"{samples.dataset} ({samples.note})" if samples.note else samples.dataset),
        ("Samples", f"{count:,}, {share}; seed {record.seed}"),
        ("Threat", record.threat if record.ranked else f"{record.threat} (not ranked)"),
        ("Mode", f"{record.mode}: {_MODES[record.mode]}" if record.mode in _MODES else record.mode),
    ]


def _notes(cells: Sequence[Cell], columns: Sequence[str]) -> list[str]:
    record = cells[0].record
    notes = ["Beside each rate is its 95% interval."]
    if any(name.startswith("median_") for name in columns):
        notes[0] += " Medians are over the successes."
    if "ms_per_sample" in columns:
        notes.append("The time is the attack's alone, as a median over the samples.")
    if record.ranked:
        notes.append("Attacks that a paired test cannot tell apart share a rank (#).")
    elif record.threat != "unbounded":
        notes.append("A Chamfer limit is ranked only together with a Hausdorff limit.")
    if draws := sorted({cell.record.draws for cell in cells} - {1}):
        counts = " or ".join(map(str, draws))
        notes.append(f"Random pipelines are judged by the majority of {counts} draws.")
    if shuffled := dict.fromkeys(cell.record.victim for cell in cells if cell.record.shuffle):
        notes.append(f"Points are shuffled before each call of {', '.join(shuffled)}.")
    if any(re.search(r"#\d+$", name) for cell in cells for name in cell.names.values()):
        notes.append("A number after # tells apart different code or weights of one name.")
    for cell in cells:
        status, reason = cell.status
        names = cell.record
        if status == "not applicable":
            notes.append(f"n/a: {names.attack}: {reason}.")
        elif status == "failed":
            notes.append(f"failed: {reason}")
        elif status == "unfinished":
            notes.append("unfinished: run the same command again to go on.")
        if cell.columns and (broken := [text for text in cell.columns["violation"] if text]):
            kinds = Counter(text.partition(":")[0] for text in broken)
            example = next(text for text in broken if text.startswith(kinds.most_common(1)[0][0]))
            notes.append(
                f"violations: {len(broken)} by {names.attack} on {names.victim}, scored as the "
                f"clean cloud (such as {example})."
            )
    return list(dict.fromkeys(notes))
