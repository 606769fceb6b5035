"""A description of point clouds to show, apart from how they are drawn."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray

Tone = Literal["good", "bad"]

# The camera's first position, in degrees. The projection is orthographic, and z is up.
AZIMUTH, ELEVATION = -35, 28
MAX_OUTLINED = 20


@dataclass(frozen=True)
class Marker:
    """How one group of points is drawn, and its entry in the legend.

    Attributes:
        label: The legend's text.
        colour: Such as `#0072b2`. A page needs a CSS colour, and a picture a matplotlib colour.
        area: A point's area, in square typographic points.
        dark_colour: The colour on a dark page, if it differs.
        cross: Draw crosses instead of dots.
        outlined: In a panel with at most 20 such points, outline them in front of all others, so
            that nearer points cannot hide them.
    """

    label: str
    colour: str
    area: float = 6
    dark_colour: str | None = None
    cross: bool = False
    outlined: bool = False


@dataclass(frozen=True, eq=False)
class Panel:
    """One cloud.

    Attributes:
        title: The text above it.
        points: `[N, 3]`, with z up.
        markers: Each point's index into the scene's markers, `[N]`.
        note: A second line of text, such as a count of points.
        status: A short result, such as `misclassified`.
        tone: Whether a page colours the status as good news or as bad news.
    """

    title: str
    points: NDArray[np.floating]
    markers: NDArray[np.integer]
    note: str = ""
    status: str = ""
    tone: Tone = "good"


@dataclass(frozen=True, eq=False)
class PanelRow:
    """Panels that share one scale, and rotate together.

    Attributes:
        panels: The clouds, from left to right.
        title: The heading above them.
        choices: The option of each menu under which a page shows this row, such as
            `{"Sample": "chair_0000"}`. All rows name the same menus, and each menu starts at its
            first option. A picture shows every row.
    """

    panels: Sequence[Panel]
    title: str = ""
    choices: Mapping[str, str] = field(default_factory=dict)

    def clouds(self) -> dict[int, NDArray[np.floating]]:
        """The panels' arrays of points by their `id`, as several panels may show the same one."""
        return {id(panel.points): panel.points for panel in self.panels}

    def all_points(self) -> NDArray[np.floating]:
        """The points of all panels. Each panel has room for them, which gives the shared scale."""
        return np.concatenate(list(self.clouds().values()))


@dataclass(frozen=True, eq=False)
class Scene:
    """Rows of clouds with one legend. All its text is shown as text, never read as markup."""

    rows: Sequence[PanelRow]
    markers: Sequence[Marker]
    title: str = ""
    caption: str = ""


def bounding_sphere(points: NDArray[np.floating]) -> tuple[NDArray[np.floating], float]:
    """The centre of the points' bounding box, and a positive radius that holds them all."""
    if not len(points):
        return np.zeros(3), 1
    centre = (points.min(0) + points.max(0)) / 2
    return centre, float(np.linalg.norm(points - centre, axis=1).max()) or 1
