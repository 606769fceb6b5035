"""A scene as interactive HTML that loads nothing from elsewhere."""

from base64 import b64encode
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup
from numpy.typing import NDArray

from robench.base.escaping import printable
from robench.render.viewer.scene import (
    AZIMUTH,
    ELEVATION,
    MAX_OUTLINED,
    Panel,
    PanelRow,
    Scene,
    bounding_sphere,
)

_TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=StrictUndefined
)
# The order of a row's choices is the order of the menus.
_TEMPLATES.policies["json.dumps_kwargs"] = {"separators": (",", ":")}

_INT16_MAX = 2**15 - 1


def scene_as_html(scene: Scene) -> Markup:
    """The viewer, with its style, data and script, to put anywhere in the body of a page."""
    return Markup(_TEMPLATES.get_template("viewer.html").render(data=_script_data(scene)))


def scene_as_page(scene: Scene) -> str:
    """A whole page: the scene's title and caption, and the viewer."""
    return _TEMPLATES.get_template("page.html").render(
        title=printable(scene.title), caption=printable(scene.caption), viewer=scene_as_html(scene)
    )


def _script_data(scene: Scene) -> dict[str, Any]:
    """What viewer.js reads. Panels often repeat a cloud, so each distinct array is stored once."""
    arrays: dict[bytes, int] = {}

    def store(array: NDArray[Any]) -> int:
        return arrays.setdefault(array.tobytes(), len(arrays))

    def cloud_data(points: NDArray[np.floating]) -> dict[str, Any]:
        # Coordinates are 16-bit multiples of a step, counted from the cloud's centre.
        centre, radius = bounding_sphere(points)
        step = radius / _INT16_MAX
        multiples = ((points - centre) / step).round().astype("<i2")
        return {"centre": centre.tolist(), "step": step, "points": store(multiples)}

    def panel_data(panel: Panel, cloud: dict[str, Any]) -> dict[str, Any]:
        return {
            "title": printable(panel.title),
            "note": printable(panel.note),
            "status": printable(panel.status),
            "tone": panel.tone,
            **cloud,
            "markers": store(panel.markers.astype(np.uint8)),
        }

    def row_data(row: PanelRow) -> dict[str, Any]:
        centre, radius = bounding_sphere(row.all_points())
        clouds = {key: cloud_data(points) for key, points in row.clouds().items()}
        return {
            "title": printable(row.title),
            "choices": [printable(option) for option in row.choices.values()],
            "centre": centre.tolist(),
            "radius": radius,
            "panels": [panel_data(panel, clouds[id(panel.points)]) for panel in row.panels],
        }

    rows = [row_data(row) for row in scene.rows]
    return {
        "camera": {"azimuth": AZIMUTH, "elevation": ELEVATION},
        "maxOutlined": MAX_OUTLINED,
        "markers": [vars(marker) | {"label": printable(marker.label)} for marker in scene.markers],
        "menus": [printable(name) for row in scene.rows[:1] for name in row.choices],
        "rows": rows,
        "arrays": [b64encode(array).decode() for array in arrays],
    }
