"""A scene as a matplotlib figure."""

from collections.abc import Sequence
from math import ceil, cos, radians, sin

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from numpy.typing import NDArray

from robench.base.escaping import printable
from robench.render.figures import plot_style, wrap_text
from robench.render.viewer.scene import AZIMUTH, ELEVATION, MAX_OUTLINED, Marker, Panel, Scene

# In inches. Panels are placed by hand, as a layout engine takes longer than the drawing.
_PANEL, _TEXT_LINE, _GAP = 2.4, 0.16, 0.06
_LEGEND_CHARACTER = 0.07


def project(points: NDArray[np.floating]) -> NDArray[np.floating]:
    """The points as the camera sees them. Columns: right, up, and toward the camera."""
    azimuth, elevation = radians(AZIMUTH), radians(ELEVATION)
    right = np.array([cos(azimuth), sin(azimuth), 0])
    toward = np.array(
        [sin(azimuth) * cos(elevation), -cos(azimuth) * cos(elevation), sin(elevation)]
    )
    return points @ np.stack([right, np.cross(toward, right), toward], 1)


@plot_style
def draw_scene(scene: Scene, max_columns: int | None = None) -> Figure:
    """All rows of the scene, under its title. A row with more than `max_columns` panels wraps."""
    longest = max(len(row.panels) for row in scene.rows)
    columns = ceil(longest / ceil(longest / (max_columns or longest)))
    width = max(columns, 2) * _PANEL
    margin = (width - columns * _PANEL) / 2
    figure = Figure()
    # The height is known only at the end, so the parts first get their distance from the top.
    texts, corners, depth = {}, {}, _GAP

    def write(text: str, weight: str) -> float:
        texts[figure.text(0.5, 0, text, ha="center", va="top", weight=weight)] = depth
        return _height(text)

    depth += write(wrap_text(scene.title, scene.caption, inches=width), "normal")
    for row in scene.rows:
        depth += write(wrap_text(row.title, inches=0.9 * width), "bold")
        row_points = project(row.all_points())
        for start in range(0, len(row.panels), columns):
            panels = row.panels[start : start + columns]
            depth += max(_height(_title(panel)) for panel in panels) + _PANEL
            for column, panel in enumerate(panels):
                axes = figure.add_axes((0, 0, 1, 1))
                _draw_panel(axes, panel, scene.markers, row_points)
                corners[axes] = margin + column * _PANEL, depth
            depth += _GAP
    height = depth + _add_legend(figure, scene.markers, width)
    figure.set_size_inches(width, height)
    for text, top in texts.items():
        text.set_y(1 - top / height)
    for axes, (left, bottom) in corners.items():
        axes.set_position((left / width, 1 - bottom / height, _PANEL / width, _PANEL / height))
    return figure


def _height(text: str) -> float:
    return _TEXT_LINE * len(text.splitlines()) + _GAP if text else 0


def _title(panel: Panel) -> str:
    return wrap_text(panel.title, panel.note, panel.status, inches=_PANEL)


def _draw_panel(
    axes: Axes, panel: Panel, markers: Sequence[Marker], row_points: NDArray[np.floating]
) -> None:
    projected = project(panel.points)
    far_to_near = projected[:, 2].argsort(kind="stable")
    (right, up, toward), indices = projected[far_to_near].T, panel.markers[far_to_near]
    low, extent = row_points.min(0), np.ptp(row_points, axis=0)
    nearness = np.clip((toward - low[2]) / (extent[2] or 1), 0, 1)
    areas = np.array([marker.area for marker in markers])[indices] * (0.65 + 0.7 * nearness)
    colours = to_rgba_array([marker.colour for marker in markers])[indices]
    dots = ~np.array([marker.cross for marker in markers])[indices]
    axes.scatter(right[dots], up[dots], areas[dots], colours[dots], edgecolors="white", lw=0.2)
    for index, marker in enumerate(markers):
        members = indices == index
        x, y = right[members], up[members]
        if marker.cross and len(x):
            axes.scatter(x, y, marker.area, marker.colour, marker="x", lw=0.7)
        elif marker.outlined and 0 < len(x) <= MAX_OUTLINED:
            axes.scatter(x, y, marker.area, facecolors="none", edgecolors=marker.colour)
    centre, reach = low + extent / 2, 0.54 * (extent[:2].max() or 1)
    axes.set_xlim(centre[0] - reach, centre[0] + reach)
    axes.set_ylim(centre[1] - reach, centre[1] + reach)
    axes.set_axis_off()
    axes.set_title(_title(panel), fontsize=9, y=1, pad=2)


def _add_legend(figure: Figure, markers: Sequence[Marker], width: float) -> float:
    """Put the legend at the bottom, and return its height in inches."""
    labels = [printable(marker.label) for marker in markers]
    handles = [
        Line2D([], [], marker="x" if marker.cross else "o", linestyle="", color=marker.colour)
        for marker in markers
    ]
    columns = max(1, int(width / (0.5 + _LEGEND_CHARACTER * max(map(len, labels)))))
    figure.legend(
        handles, labels, loc="lower center", ncols=columns, frameon=False, handletextpad=0
    )
    return 0.2 + 0.2 * ceil(len(markers) / columns)
