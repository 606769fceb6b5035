"""The figures that need `run --trace`: convergence, and cost and contribution by displacement."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from robench.base.errors import RobenchError
from robench.render.figures import COLOURS
from robench.render.plots.layout import distinct_attacks, labels_of, panels, title
from robench.results.cells import Cell

_BINS = 10


def _traced(cells: Sequence[Cell]) -> list[Cell]:
    own = [cell for cell in cells if cell.record.surrogate in ("", cell.record.victim)]
    if not (traced := [cell for cell in distinct_attacks(own) if "trace.l2" in cell.attacked]):
        raise RobenchError("this figure needs an attack on the victim itself, run with --trace")
    return traced


def mean_trace(cell: Cell) -> dict[str, NDArray[np.float64]]:
    """Means over the samples, for each forward pass. A finished sample keeps its last values."""
    stored = cell.attacked
    last = np.maximum(stored["forward_passes"], 1) - 1
    at = np.minimum(np.arange(last.max() + 1), last[:, None])
    rows = np.arange(len(last))
    probabilities = stored["trace.probabilities"][rows[:, None], at].astype(np.float64)
    true = probabilities[rows, :, cell.verdicts.labels]
    probabilities[rows, :, cell.verdicts.labels] = 0
    winners = probabilities[:, -1].argmax(1)
    winner = probabilities[rows, :, winners]
    probabilities[rows, :, winners] = 0
    return {
        "true class": true.mean(0),
        "wrong class that leads at the end": winner.mean(0),
        "likeliest other class": probabilities.max(2).mean(0),
        "l2": stored["trace.l2"][rows[:, None], at].mean(0),
    }


def convergence(cells: Sequence[Cell]) -> Figure:
    """Class probabilities and the L2 distance, at each forward pass."""
    cells = [cell for cell in _traced(cells) if cell.attacked["forward_passes"].any()]
    if not cells:
        raise RobenchError("no attack here calls the model, so there is no convergence to draw")
    figure, all_axes = panels(len(cells), cells, "Means over the samples.")
    labels, traces = labels_of(cells, without=["defense"]), list(map(mean_trace, cells))
    largest = max(np.nan_to_num(trace["l2"]).max() for trace in traces) or 1
    for axes, cell, trace in zip(all_axes, cells, traces, strict=True):
        right = axes.twinx()
        lines = right.plot(trace.pop("l2"), "--", color="0.3", label="l2 (right axis)")
        for (name, values), colour in zip(trace.items(), COLOURS, strict=False):
            lines += axes.plot(values, color=colour, label=name)
        right.set_ylim(-0.02 * largest, 1.05 * largest)
        axes.set(xlabel="forward pass", ylabel="probability", ylim=(-0.02, 1.05))
        title(axes, labels[cell])
    figure.legend(handles=lines, loc="outside upper center", ncols=len(cells[:4]), frameon=False)
    return figure


def shares_by_displacement(cell: Cell) -> dict[str, NDArray[np.float64]]:
    """Each bin's share of the moved points, of their displacements and of their contributions.

    A cloud's bins divide the range from 0 to its own largest displacement.
    """
    clean, stored = cell.clean_points, cell.attacked
    size = clean.shape[1]
    moves = np.linalg.norm(stored["points"][:, :size] - clean, axis=2) * stored["mask"][:, :size]
    moved = moves > 0
    relative = moves[moved] / np.broadcast_to(moves.max(1, keepdims=True), moves.shape)[moved]
    bins = np.minimum(relative * _BINS, _BINS - 1).astype(int)
    weights = {
        "points": None,
        "cost": moves[moved],
        "contribution": stored["trace.contribution"][moved],
    }
    sums = {name: np.bincount(bins, each, _BINS) for name, each in weights.items()}
    return {name: values / (np.abs(values).sum() or 1) for name, values in sums.items()}


def displacement(cells: Sequence[Cell]) -> Figure:
    """Histograms of how far the points moved, and of how much they helped to fool the model."""
    cells = [cell for cell in _traced(cells) if shares_by_displacement(cell)["points"].any()]
    if not cells:
        raise RobenchError("no attack here moves a point, so there is no displacement to draw")
    note = (
        "Moved points, by their displacement as a share of the cloud's largest. Cost is the "
        "displacement. Contribution is the rise in the true class's probability when that point "
        "alone is moved back."
    )
    figure, all_axes = panels(len(cells), cells, note)
    labels, starts = labels_of(cells, without=["defense"]), np.arange(_BINS) / _BINS
    for axes, cell in zip(all_axes, cells, strict=True):
        for place, (name, shares) in enumerate(shares_by_displacement(cell).items()):
            left = starts + (0.3 * place + 0.05) / _BINS
            axes.bar(left, shares, 0.3 / _BINS, align="edge", color=COLOURS[place], label=name)
        axes.set(xlabel="displacement", ylabel="share", xlim=(0, 1))
        axes.yaxis.set_major_formatter("{x:.0%}")
        title(axes, labels[cell])
    all_axes[0].legend(frameon=False)
    return figure
