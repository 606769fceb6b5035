"""Plots of statistics."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from robench_relevance.explain.pictures import caption, plain_style, save_figure
from robench_relevance.explain.text import printable


def _name_layers(axes: Axes, layers: list[str]) -> None:
    axes.set_xticks(range(len(layers)), list(map(printable, layers)), rotation=45, ha="right")


@plain_style
def draw_trend(table: pd.DataFrame, heading: Mapping[str, str], path: Path) -> None:
    """One curve for each threshold, with its interval."""
    figure = Figure(figsize=(6.4, 4), layout="constrained")
    axes = figure.subplots()
    for (threshold, rows), marker in zip(table.groupby("above", sort=False), "osD^", strict=True):
        depth = np.arange(len(rows))
        axes.plot(depth, 100 * rows.share, marker=marker, markersize=4, label=f"above {threshold}")
        axes.fill_between(depth, 100 * rows.share_low, 100 * rows.share_high, alpha=0.25)
    _name_layers(axes, list(table.layer.unique()))
    axes.set_ylabel("% of the layer's points")
    axes.set_ylim(bottom=0)
    axes.grid(alpha=0.3)
    figure.legend(loc="outside lower center", ncols=4, frameon=False, fontsize=8)
    figure.suptitle(caption("Salient points by depth", heading, 6.4), fontsize=9)
    save_figure(figure, path)


@plain_style
def draw_grids(
    table: pd.DataFrame,
    row_names: pd.Series,
    panels: Mapping[str, str],
    title: str,
    heading: Mapping[str, str],
    path: Path,
) -> None:
    """Columns of a table as heat maps on one scale. Its rows run through the layers, in turn."""
    layers = list(table.layer.unique())
    names = list(map(printable, row_names[:: len(layers)]))
    width = max(6.4, 1.8 + len(panels) * (0.2 + 0.3 * len(layers)))
    figure = Figure(figsize=(width, 1.9 + 0.19 * len(names)), layout="constrained")
    greatest = max(100 * table[list(panels)].max().max(), 1)
    row = figure.subplots(1, len(panels), sharey=True)
    for axes, (column, label) in zip(row, panels.items(), strict=True):
        values = 100 * table[column].to_numpy().reshape(-1, len(layers))
        axes.imshow(values, cmap="Blues", vmin=0, vmax=greatest, aspect="auto")
        for (y, x), value in np.ndenumerate(values):
            ink = "white" if value > 0.55 * greatest else "black"
            axes.text(x, y, f"{value:.0f}", ha="center", va="center", color=ink, fontsize=7)
        axes.set_title(label, fontsize=9)
        _name_layers(axes, layers)
    row[0].set_yticks(range(len(names)), names)
    figure.suptitle(caption(title, heading, width), fontsize=9)
    save_figure(figure, path)
