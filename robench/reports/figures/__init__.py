"""The figures of `report --figure`."""

from collections.abc import Sequence
from typing import get_args

from matplotlib import rc_context
from matplotlib.figure import Figure

from robench.base.choices import FigureName
from robench.base.errors import RobenchError, did_you_mean
from robench.reports.figures.budget import success_by_budget
from robench.reports.figures.clouds import before_and_after
from robench.reports.figures.traces import convergence, displacement
from robench.reports.panels import STYLE
from robench.reports.rows import Cell


def draw(name: str, cells: Sequence[Cell], against: str | None, ids: Sequence[str]) -> Figure:
    """One figure of the finished cells, on the samples `ids` or else on all."""
    if name not in (names := get_args(FigureName)):
        raise RobenchError(f"unknown figure '{name}' {did_you_mean(name, names)}")
    if against and name != "budget":
        raise RobenchError("of the figures, only budget takes --against")
    if not (finished := [cell for cell in cells if cell.columns]):
        raise RobenchError("no cell is finished, so there is nothing to draw")
    for wanted in map(str, ids):
        if not any(wanted in cell.columns["id"] for cell in finished):
            raise RobenchError(f"the run has no sample '{wanted}'")
    if ids:
        finished = [part for cell in finished if (part := cell.of_samples(ids)).size]
    with rc_context(STYLE):
        if name == "budget":
            return success_by_budget(finished, against)
        if name == "clouds":
            return before_and_after(finished, ids)
        return convergence(finished) if name == "convergence" else displacement(finished)
