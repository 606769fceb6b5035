"""The success rate against the budget, from the distances that one run recorded."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import cycle, product

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from robench.base.errors import RobenchError, did_you_mean
from robench.base.escaping import printable
from robench.render.figures import COLOURS
from robench.render.plots.layout import labels_of, panels, title
from robench.results.cells import Cell

_NOTE = (
    "Of the correctly classified samples, the share that is fooled within each distance. This is "
    "a lower bound: an attack that uses its whole budget might also succeed with less."
)


def success_curve(cell: Cell, distance: str) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The sorted distances of the successful attacks, and the success rate up to each."""
    if (distances := cell.columns.get(f"metric.{distance}")) is None:
        known = [metric.name for metric in cell.record.metrics if metric.summary == "median"]
        raise RobenchError(f"unknown distance '{distance}' {did_you_mean(distance, known)}")
    distances = np.sort(distances[cell.verdicts.success & np.isfinite(distances)])
    return distances, np.arange(1, len(distances) + 1) / max(1, cell.verdicts.clean_right.sum())


def success_by_budget(cells: Sequence[Cell], distance: str | None) -> Figure:
    """A panel for each victim and defense, and a curve for each attack."""
    if distance is None:
        # Adding or dropping points has no L2 norm.
        l2_is_zero = any(0 in success_curve(cell, "l2")[0] for cell in cells)
        distance = "chamfer" if l2_is_zero else "l2"
    groups = defaultdict(list)
    for cell in cells:
        groups[cell.record.victim, cell.record.defense].append(cell)
    figure, all_axes = panels(len(groups), cells, _NOTE, columns=3)
    labels = labels_of(cells, without=("victim", "defense"))
    styles = dict(zip(dict.fromkeys(labels.values()), cycle(product(["-", "--", ":"], COLOURS))))
    curves = {cell: success_curve(cell, distance) for cell in cells}
    end = 1.05 * max(distances.max(initial=0) for distances, _ in curves.values()) or 1
    legend = {}
    for axes, (pipeline, members) in zip(all_axes, groups.items(), strict=True):
        # Later curves are thinner, so that none hides another.
        for cell, width in zip(
            members, np.linspace(1 + len(members[:4]) / 2, 1, len(members)), strict=True
        ):
            (distances, rates), (line_style, colour) = curves[cell], styles[labels[cell]]
            xs, ys = [0, *distances, end], [0, *rates, rates.max(initial=0)]
            (legend[labels[cell]],) = axes.step(
                xs, ys, line_style, where="post", color=colour, linewidth=width
            )
        title(axes, ", defense ".join(pipeline))
        axes.set(xlabel=printable(distance), ylabel="success rate", ylim=(-0.02, 1.02))
        axes.yaxis.set_major_formatter("{x:.0%}")
    figure.set_figwidth(figure.get_figwidth() + 0.07 * max(map(len, legend)))
    figure.legend([*legend.values()], [*legend], loc="outside right upper", frameon=False)
    return figure
