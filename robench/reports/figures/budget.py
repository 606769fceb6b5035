"""Success against budget, from the distances of one run."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import cycle, product

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from robench.base.errors import RobenchError, did_you_mean
from robench.base.escaping import printable
from robench.reports.figures.layout import labels_of, panels, title
from robench.reports.panels import COLOURS
from robench.reports.rows import Cell

_NOTE = (
    "Of the samples that are right when clean, the share fooled by a cloud within each distance. "
    "A lower bound: an attack that spends its budget might also succeed with less."
)


def success_curve(cell: Cell, distance: str) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The successes' distances in order, and the success rate up to each."""
    if (sizes := cell.columns.get(f"metric.{distance}")) is None:
        known = [metric.name for metric in cell.record.metrics if metric.summary == "median"]
        raise RobenchError(f"unknown distance '{distance}' {did_you_mean(distance, known)}")
    sizes = np.sort(sizes[cell.verdicts.success & np.isfinite(sizes)])
    return sizes, np.arange(1, len(sizes) + 1) / max(1, cell.verdicts.clean_right.sum())


def success_by_budget(cells: Sequence[Cell], distance: str | None) -> Figure:
    """A panel for each victim and defense, and a curve for each attack."""
    if distance is None:
        # Adding or dropping points has no L2 norm.
        unseen = any(0 in success_curve(cell, "l2")[0] for cell in cells)
        distance = "chamfer" if unseen else "l2"
    groups = defaultdict(list)
    for cell in cells:
        groups[cell.record.victim, cell.record.defense].append(cell)
    figure, all_axes = panels(len(groups), cells, _NOTE, across=3)
    labels = labels_of(cells, without=("victim", "defense"))
    styles = dict(zip(dict.fromkeys(labels.values()), cycle(product(["-", "--", ":"], COLOURS))))
    curves = {cell: success_curve(cell, distance) for cell in cells}
    end = 1.05 * max(sizes.max(initial=0) for sizes, _ in curves.values()) or 1
    legend = {}
    for axes, (pipeline, members) in zip(all_axes, groups.items(), strict=True):
        # Later curves are thinner, so that none hides another.
        for cell, width in zip(
            members, np.linspace(1 + len(members[:4]) / 2, 1, len(members)), strict=True
        ):
            (sizes, rates), (stroke, colour) = curves[cell], styles[labels[cell]]
            xs, ys = [0, *sizes, end], [0, *rates, rates.max(initial=0)]
            (legend[labels[cell]],) = axes.step(
                xs, ys, stroke, where="post", color=colour, linewidth=width
            )
        title(axes, printable(", defense ".join(pipeline)))
        axes.set(xlabel=printable(distance), ylabel="success rate", ylim=(-0.02, 1.02))
        axes.yaxis.set_major_formatter("{x:.0%}")
    figure.set_figwidth(figure.get_figwidth() + 0.07 * max(map(len, legend)))
    figure.legend([*legend.values()], [*legend], loc="outside right upper", frameon=False)
    return figure
