"""Clouds before and after, with what changed marked."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from robench.base.errors import RobenchError
from robench.base.escaping import printable
from robench.reports.figures.layout import labels_of, made_once, panels, title
from robench.reports.rows import Cell

_SAMPLES = 3
_NOTE = "Red points moved, blue ones were added, and orange crosses were dropped."
_TURN, _TILT = np.radians(35), np.radians(22)
# Columns: right and up on the page, for a cloud whose z is up.
_VIEW = np.array(
    [
        [np.cos(_TURN), -np.sin(_TURN) * np.sin(_TILT)],
        [np.sin(_TURN), np.cos(_TURN) * np.sin(_TILT)],
        [0, np.cos(_TILT)],
    ]
)


def before_and_after(cells: Sequence[Cell], ids: Sequence[str]) -> Figure:
    """A row for each sample: its clean cloud, and what each attack made of it."""
    cells = made_once(cells)
    if len({cell.samples.fingerprint for cell in cells}) > 1:
        raise RobenchError("the run has several datasets; pick one with -d")
    shared = [n for n in cells[0].columns["id"] if all(n in cell.columns["id"] for cell in cells)]
    if not (shown := shared if ids else shared[:_SAMPLES]):
        raise RobenchError("the cells share no sample; pick some with -v, -a or -t")
    width, labels = 1 + len(cells), labels_of(cells, without=("samples", "defense"))
    figure, all_axes = panels(len(shown) * width, cells, _NOTE, across=width)
    for row, name in enumerate(shown):
        first, *others = all_axes[row * width : (row + 1) * width]
        parts = [cell.of_samples([name]) for cell in cells]
        clean = parts[0].clean_points[0]
        _scatter(first, clean, "0.55")
        title(first, printable(f"{name} ({parts[0].classes[0]}), clean"))
        for axes, cell, part in zip(others, cells, parts, strict=True):
            counts = _mark(axes, clean, part.attacked["points"][0], part.attacked["mask"][0])
            verdict = "fooled" if part.verdicts.success[0] else "no success"
            title(axes, f"{labels[cell]}: {counts}; {verdict}")
    return figure


def _mark(axes: Axes, clean: NDArray, points: NDArray, mask: NDArray[np.bool_]) -> str:
    size = len(clean)
    own, kept, added = points[:size], mask[:size], points[size:][mask[size:]]
    moved = kept & (own != clean).any(1)
    _scatter(axes, own[kept & ~moved], "0.55")
    _scatter(axes, own[moved], "#d62728")
    _scatter(axes, added, "#0072b2")
    _scatter(axes, clean[~kept], "#e69f00", "x")
    counts = {"moved": moved.sum(), "added": len(added), "dropped": (~kept).sum()}
    return ", ".join(f"{count} {what}" for what, count in counts.items() if count) or "unchanged"


def _scatter(axes: Axes, points: NDArray, colour: str, marker: str = "o") -> None:
    right, up = (points @ _VIEW).T
    axes.scatter(right, up, s=4, color=colour, marker=marker, linewidths=0.5 * (marker == "x"))
    axes.set(xlim=(-1.1, 1.1), ylim=(-1.1, 1.1), aspect="equal")
    axes.set_axis_off()
