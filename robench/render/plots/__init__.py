"""The plots of `robench report`: those of `--figure` here, and that of `--against` in `sweep`."""

from collections.abc import Sequence
from typing import get_args

from matplotlib.figure import Figure

from robench.base.choices import FigureName
from robench.base.errors import RobenchError, did_you_mean
from robench.render.figures import plot_style
from robench.render.plots.budget import success_by_budget
from robench.render.plots.clouds import before_and_after
from robench.render.plots.traces import convergence, displacement
from robench.results.cells import Cell


@plot_style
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
    if name == "budget":
        return success_by_budget(finished, against)
    if name == "clouds":
        return before_and_after(finished, ids)
    return convergence(finished) if name == "convergence" else displacement(finished)
