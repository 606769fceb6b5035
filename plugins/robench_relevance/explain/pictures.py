"""The scenes and plots of `robench explain`."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from robench.render import printable
from robench.render.figures import COLOURS, plot_style, save_figure, style_axes, wrap_text
from robench.render.viewer import Marker, Panel, PanelRow, Scene, scene_as_page
from robench.render.viewer.picture import draw_scene
from robench_relevance.explain.levels import ABSENT, MEANINGS, RED, three_levels
from robench_relevance.explain.maps import Maps

# In the order of the levels, from ABSENT to RED.
LEVEL_MARKERS = [
    Marker("not in the layer", "#d4d4d4", 4, "#444a53"),
    Marker("low", "#2f6fc4", 6, "#3f83dd"),
    Marker("middle", "#ff9ec6", 12, "#ffc2dc"),
    Marker("high (salient)", "#cc0a14", 22, "#ff2424", outlined=True),
]


def caption(heading: Mapping[str, str], without: str = "") -> str:
    """The explainer's heading as one line."""
    return "; ".join(f"{name} {text}" for name, text in heading.items() if name != without)


def _rows(maps: Maps, rule: str) -> list[PanelRow]:
    """A row for each sample, with a panel for each layer."""
    rows = []
    for sample, by_layer in enumerate(three_levels(maps.saliency, maps.present, rule)):
        points, panels = maps.points[sample], []
        for layer, levels in zip(maps.layers, by_layer, strict=True):
            note = f"{(levels == RED).sum()} of {(levels != ABSENT).sum()} red"
            panels.append(Panel(layer, points, levels - ABSENT, note))
        title = f"{maps.ids[sample]}: {maps.classes[sample]}, predicted {maps.predicted[sample]}"
        rows.append(PanelRow(panels, title, {"Levels": f"{rule}: {MEANINGS[rule]}"}))
    return rows


def maps_page(maps: Maps, heading: Mapping[str, str]) -> str:
    """An HTML page of all samples, with a menu of the rules for levels."""
    rows = [row for rule in dict.fromkeys([maps.rule, *MEANINGS]) for row in _rows(maps, rule)]
    title = f"Relevance in {heading['victim']}"
    return scene_as_page(Scene(rows, LEVEL_MARKERS, title, caption(heading, without="levels")))


def draw_maps(maps: Maps, heading: Mapping[str, str], paths: list[Path]) -> None:
    """Write a picture for each sample."""
    for row, path in zip(_rows(maps, maps.rule), paths, strict=True):
        scene = Scene([row], LEVEL_MARKERS, caption=caption(heading))
        save_figure(draw_scene(scene, max_columns=5), path)


def _label_layers(axes: Axes, layers: list[str]) -> None:
    axes.set_xticks(range(len(layers)), list(map(printable, layers)), rotation=45, ha="right")


@plot_style
def draw_trend(table: pd.DataFrame, heading: Mapping[str, str], path: Path) -> None:
    """Write a plot with a curve for each threshold, and its confidence band."""
    figure = Figure(figsize=(6.4, 4), layout="constrained")
    axes = figure.subplots()
    axes.set_prop_cycle(color=COLOURS)
    for (threshold, rows), marker in zip(table.groupby("above", sort=False), "osD^", strict=True):
        depth = np.arange(len(rows))
        axes.plot(depth, 100 * rows.share, marker=marker, markersize=4, label=f"above {threshold}")
        axes.fill_between(depth, 100 * rows.share_low, 100 * rows.share_high, alpha=0.25)
    _label_layers(axes, list(table.layer.unique()))
    axes.set(ylabel="% of the layer's points", ylim=(0, None))
    style_axes(axes)
    figure.legend(loc="outside lower center", ncols=4, frameon=False, fontsize=8)
    title = wrap_text("Salient points by depth", caption(heading, without="levels"), inches=6.4)
    figure.suptitle(title, fontsize=9)
    save_figure(figure, path)


@plot_style
def draw_heatmaps(
    table: pd.DataFrame,
    row_names: pd.Series,
    panels: Mapping[str, str],
    title: str,
    heading: Mapping[str, str],
    path: Path,
) -> None:
    """Write a heat map of names against layers for each column in `panels`, on one colour scale.

    The table has a row for each name and layer, with all the layers of a name together.
    """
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
            text_colour = "white" if value > 0.55 * greatest else "black"
            axes.text(x, y, f"{value:.0f}", ha="center", va="center", color=text_colour, fontsize=7)
        axes.set_title(label, fontsize=9)
        _label_layers(axes, layers)
    row[0].set_yticks(range(len(names)), names)
    figure.suptitle(wrap_text(title, caption(heading), inches=width), fontsize=9)
    save_figure(figure, path)
