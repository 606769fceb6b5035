"""The geometry of the site's pictures. Templates turn it into SVG."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from robench.leaderboard.contest import Contest
from robench.leaderboard.grids import budgets
from robench.reports.rows import Row

WIDTH, HEIGHT = 300, 170
_STEPS = 20
_COLOURS = 7


@dataclass(frozen=True)
class Curve:
    """One defense's accuracy against budget, and the band of its interval."""

    defense: str
    colour: int
    line: str
    band: str


def budget_panels(contest: Contest) -> tuple[dict[str, list[Curve]], list[str]]:
    """The curves of each victim, and the five sizes along the axis."""
    grid = budgets(contest, _STEPS)
    defenses = sorted({line.defense for line in contest.standings}, key=lambda d: (d != "none", d))
    colours = {defense: place % _COLOURS for place, defense in enumerate(defenses)}
    panels = defaultdict(list)
    for cells in grid.lines.values():
        rows = list(cells.values())
        line, low, high = (_points(rows, grid.figure + end) for end in ("", "_low", "_high"))
        defense = rows[0]["defense"]
        curve = Curve(defense, colours[defense], " ".join(line), " ".join(high + low[::-1]))
        panels[rows[0]["victim"]].append(curve)
    return panels, grid.columns[:: _STEPS // 4]


def _points(rows: list[Row], figure: str) -> list[str]:
    return [
        f"{WIDTH * step / _STEPS:.0f},{HEIGHT * (1 - row[figure]):.1f}"
        for step, row in enumerate(rows)
    ]


def emblem(count: int = 900) -> list[tuple[float, float, float, bool]]:
    """A ring of points with a patch pushed out of it: x, y, nearness, and whether it moved."""
    steps = np.arange(count)
    around, across = 2 * np.pi * steps / count, np.pi * (3 - 5**0.5) * steps
    moved = (np.abs(around - 5.6) < 0.42) & (np.sin(across) > -0.2)
    tube = 0.36 * (1 + moved * (0.25 + 0.75 * (steps * 0.7548 % 1)))
    reach = 1 + tube * np.cos(across)
    x, y, z = reach * np.cos(around), reach * np.sin(around), tube * np.sin(across)
    down, near = 0.6 * y - 0.8 * z, (0.8 * y + 0.6 * z + 1.3) / 2.6
    columns = 0.97 * x + 0.24 * down, 0.97 * down - 0.24 * x, near, moved
    return list(zip(*(column.tolist() for column in columns), strict=True))
