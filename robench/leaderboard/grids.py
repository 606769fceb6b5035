"""A board's views that have one rate in each cell: matrix, transfer, budgets and classes."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from robench.base.statistics import rate_of
from robench.leaderboard.contest import Contest, Listed, deciding
from robench.leaderboard.entry import Entry
from robench.reports.rows import Row
from robench.reports.worst_case import Bits

# A cloud at a limit may be over it by rounding.
_ROUNDING = 1.001


@dataclass
class Grid:
    """`lines` has, for each line and column, a row that holds the rate `figure`."""

    corner: str
    figure: str
    about: str
    lines: dict[str, dict[str, Row]] = field(default_factory=lambda: defaultdict(dict))
    columns: list[str] = field(default_factory=list)

    def rows(self) -> list[Row]:
        return [row for line in self.lines.values() for row in line.values()]

    def in_order(self, *, sort: bool = False) -> "Grid":
        found = dict.fromkeys(column for line in self.lines.values() for column in line)
        self.columns = sorted(found) if sort else list(found)
        return self


def _strongest_last(contest: Contest) -> Iterator[Listed]:
    """Where two entries fill one cell, the later stays."""
    for own in contest.in_order():
        shown = (each for each in deciding(own) if each.shown)
        yield from sorted(shown, key=lambda each: int(each.entry.success.sum()))


def _pipeline(listed: Listed) -> Row:
    return {"victim": listed.victim, "defense": listed.defense}


def _cell(listed: Listed, figure: str) -> Row:
    entry = listed.entry
    names = {"attack": entry.attack, "mode": entry.mode, "surrogate": entry.surrogate}
    rates = {name: value for name, value in entry.rates.items() if name.startswith(figure)}
    return _pipeline(listed) | names | rates | {"entry": entry.id}


def matrix(contest: Contest) -> Grid:
    grid = Grid("model", "robust_accuracy", "robust accuracy under each attack")
    modes = {}
    for each in _strongest_last(contest):
        entry = each.entry
        how = f"from {entry.surrogate}" if entry.surrogate else entry.mode
        grid.lines[each.model][column := f"{entry.attack} ({how})"] = _cell(each, grid.figure)
        modes[column] = entry.mode
    grid.in_order(sort=True).columns.sort(key=modes.__getitem__)
    return grid


def transfer(contest: Contest) -> Grid:
    grid = Grid("made by", "success_rate", "success on each model of clouds made on a surrogate")
    for each in _strongest_last(contest):
        if (entry := each.entry).surrogate:
            line = f"{entry.attack} on {entry.surrogate}"
            grid.lines[line][each.model] = _cell(each, grid.figure)
    grid.lines = dict(sorted(grid.lines.items()))
    return grid.in_order(sort=True)


def budgets(contest: Contest, steps: int = 4) -> Grid:
    """The worst case, had the limit been smaller: only clouds within each size count."""
    first, measure = contest.first, contest.first.measure
    about = f"worst-case accuracy against the clouds within each size of {measure}"
    grid = Grid("model", "worst_accuracy", about)
    found = (each.entry.sizes.max() for each in deciding(contest.listed))
    limit = first.threat_model.limits.get(measure) or max(found)
    for own in map(deciding, contest.in_order()):
        entries = [each.entry for each in own]
        if not any(entry.has_sizes for entry in entries):
            continue
        needed = np.min([np.where(e.robust, np.inf, e.sizes * e.clean) for e in entries], axis=0)
        for step in range(steps + 1):
            size = limit * step // steps if isinstance(limit, int) else limit * step / steps
            right = needed > size * _ROUNDING if step < steps else np.isinf(needed)
            right = right if step or not limit else entries[0].clean
            row = _pipeline(own[0]) | {"distance": measure, "size": size}
            grid.lines[own[0].model][f"{size:.4g}"] = row | rate_of(grid.figure, right)
    return grid.in_order()


def by_class(entry: Entry, right: Bits, figure: str) -> dict[str, Row]:
    labels, rows = np.array(entry.verdicts.labels), {}
    for label in np.unique(labels).tolist():
        name, members = entry.classes[label] if entry.classes else str(label), labels == label
        rows[name] = {"class": name, "samples": int(members.sum())} | rate_of(
            figure, right[members]
        )
    return rows


def classes(contest: Contest) -> Grid:
    grid = Grid("model", "worst_accuracy", "worst-case accuracy on each class")
    for line, own in zip(contest.standings, contest.in_order(), strict=True):
        rows = by_class(contest.first, line.worst, grid.figure)
        grid.lines[own[0].model] = {name: _pipeline(own[0]) | row for name, row in rows.items()}
    return grid.in_order()


def grids_of(contest: Contest) -> dict[str, Grid]:
    """Those that have something to show, by name."""
    grids = {make.__name__: make(contest) for make in (matrix, budgets, transfer, classes)}
    return {name: grid for name, grid in grids.items() if grid.lines}
