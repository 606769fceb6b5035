"""Pictures of clouds: orthographic, z up, far points first."""

from collections.abc import Mapping, Sequence
from math import ceil, cos, radians, sin
from pathlib import Path
from textwrap import fill
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from numpy.typing import NDArray

from robench_relevance.explain.levels import ABSENT, BLUE, PINK, RED, Floats
from robench_relevance.explain.maps import Maps
from robench_relevance.explain.text import printable

AZIMUTH, ELEVATION = -35, 28

# Up to so many red points are ringed, or nearer points could hide them all.
MOST_RINGED = 20

# Names are never mathematics, and the same figure gives the same file.
plain_style = mpl.rc_context(
    {"text.parse_math": False, "text.usetex": False, "svg.hashsalt": "robench", "font.size": 9}
)

_PANEL_INCHES = 2.5
_MOST_COLUMNS = 5


class Marker(NamedTuple):
    label: str
    colour: str
    area: float


LEVEL_MARKERS = {
    ABSENT: Marker("not in the layer", "#d4d4d4", 4),
    BLUE: Marker("low", "#2f6fc4", 6),
    PINK: Marker("middle", "#ff9ec6", 12),
    RED: Marker("high (salient)", "#cc0a14", 22),
}


def project(points: Floats) -> Floats:
    """Columns: to the right, upward, and toward the viewer."""
    turn, tilt = radians(AZIMUTH), radians(ELEVATION)
    right = np.array([cos(turn), sin(turn), 0])
    toward = np.array([sin(turn) * cos(tilt), -cos(turn) * cos(tilt), sin(tilt)])
    return points @ np.stack([right, np.cross(toward, right), toward], 1)


def draw_cloud(
    axes: Axes, points: Floats, kinds: NDArray[np.integer], markers: Mapping[int, Marker]
) -> None:
    seen = project(points)
    order = seen[:, 2].argsort(kind="stable")
    seen, chosen = seen[order], [markers[kind] for kind in kinds[order]]
    nearness = (seen[:, 2] - seen[0, 2]) / (np.ptp(seen[:, 2]) or 1)
    axes.scatter(
        seen[:, 0],
        seen[:, 1],
        c=to_rgba_array([marker.colour for marker in chosen]),
        s=np.array([marker.area for marker in chosen]) * (0.65 + 0.7 * nearness),
        edgecolors="white",
        linewidths=0.2,
    )
    middle = (seen.max(0) + seen.min(0)) / 2
    reach = 0.54 * (np.ptp(seen[:, :2], axis=0).max() or 1)
    axes.set_xlim(middle[0] - reach, middle[0] + reach)
    axes.set_ylim(middle[1] - reach, middle[1] + reach)
    axes.set_aspect("equal")


def sheet(
    rows: int, columns: int, title: str, heading: Mapping[str, str], legend: Sequence[Marker]
) -> tuple[Figure, NDArray[Any]]:
    """A grid of bare panels, with a title above and a legend below."""
    width = max(columns, 2) * _PANEL_INCHES
    text = caption(title, heading, width)
    legend_columns = int(width / 1.25) if len(legend) <= 4 else int(width / 2)
    above = 0.5 + 0.16 * len(text.splitlines())
    below = 0.2 + 0.2 * ceil(len(legend) / legend_columns)
    height = rows * _PANEL_INCHES + above + below
    figure = Figure(figsize=(width, height))
    margins = {"left": 0.01, "right": 0.99, "top": 1 - above / height, "bottom": below / height}
    panels = figure.subplots(
        rows, columns, squeeze=False, gridspec_kw={**margins, "wspace": 0.02, "hspace": 0.16}
    )
    for panel in panels.flat:
        panel.set_axis_off()
    figure.text(0.5, 1 - 0.1 / height, text, ha="center", va="top")
    dots = [Line2D([], [], marker="o", linestyle="", color=marker.colour) for marker in legend]
    labels = [printable(marker.label) for marker in legend]
    figure.legend(
        dots, labels, loc="lower center", ncols=legend_columns, frameon=False, handletextpad=0
    )
    return figure, panels


def caption(title: str, heading: Mapping[str, str], inches: float) -> str:
    facts = "; ".join(f"{name} {text}" for name, text in heading.items())
    return "\n".join(fill(printable(line), int(14 * inches)) for line in (title, facts))


def save_figure(figure: Figure, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=120, metadata={"Date": None})


@plain_style
def draw_maps(maps: Maps, sample: int, heading: Mapping[str, str], path: Path) -> None:
    """One sample's three-level map in each layer."""
    rows = ceil(len(maps.layers) / _MOST_COLUMNS)
    title = f"{maps.ids[sample]}: {maps.classes[sample]}, taken for {maps.predicted[sample]}"
    legend = list(LEVEL_MARKERS.values())
    figure, panels = sheet(rows, ceil(len(maps.layers) / rows), title, heading, legend)
    for panel, layer, levels in zip(panels.flat, maps.layers, maps.levels[sample], strict=False):
        draw_cloud(panel, maps.points[sample], levels, LEVEL_MARKERS)
        red = project(maps.points[sample][levels == RED])
        if len(red) <= MOST_RINGED:
            _, colour, area = LEVEL_MARKERS[RED]
            panel.scatter(red[:, 0], red[:, 1], s=area, facecolors="none", edgecolors=colour)
        counts = f"{len(red)} of {(levels != ABSENT).sum()} red"
        panel.set_title(f"{printable(layer)} ({counts})", fontsize=9)
    save_figure(figure, path)


@plain_style
def draw_parts(
    clouds: Floats,
    labellings: Sequence[tuple[NDArray[np.integer], Sequence[str]]],
    part_names: Sequence[str],
    title: str,
    heading: Mapping[str, str],
    path: Path,
) -> None:
    """The clouds in a row for each labelling, which is (parts of the points, titles)."""
    markers = [Marker(name, f"C{part}", 9) for part, name in enumerate(part_names)]
    figure, panels = sheet(len(labellings), len(clouds), title, heading, markers)
    for row, (labels, titles) in zip(panels, labellings, strict=True):
        for panel, points, parts, text in zip(row, clouds, labels, titles, strict=False):
            draw_cloud(panel, points, parts, dict(enumerate(markers)))
            panel.set_title(printable(text), fontsize=9)
    save_figure(figure, path)
