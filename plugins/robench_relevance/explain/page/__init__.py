"""The maps as one HTML page that needs nothing else."""

from collections.abc import Mapping
from importlib.resources import files

import numpy as np
from jinja2 import Environment

from robench_relevance.explain.levels import ABSENT, MEANINGS, three_levels
from robench_relevance.explain.maps import Maps
from robench_relevance.explain.pictures import AZIMUTH, ELEVATION, LEVEL_MARKERS, MOST_RINGED


def render_page(maps: Maps, heading: Mapping[str, str]) -> str:
    levels = {rule: three_levels(maps.saliency, maps.present, rule) for rule in MEANINGS}
    samples = [
        {
            "points": _thousandths(points),
            "levels": {rule: list(map(_digits, each[sample])) for rule, each in levels.items()},
        }
        for sample, points in enumerate(maps.points)
    ]
    data = {
        "azimuth": AZIMUTH,
        "elevation": ELEVATION,
        "areas": [marker.area for marker in LEVEL_MARKERS.values()],
        "mostRinged": MOST_RINGED,
        "samples": samples,
    }
    template = Environment(autoescape=True, trim_blocks=True).from_string(_asset("page.html"))
    return template.render(
        maps=maps,
        heading=heading,
        rules=MEANINGS,
        markers=LEVEL_MARKERS.values(),
        data=data,
        style=_asset("page.css"),
        script=_asset("page.js"),
    )


def _asset(name: str) -> str:
    return files(__name__).joinpath(name).read_text(encoding="utf-8")


def _thousandths(points: np.ndarray) -> list[int]:
    """Of the cloud's radius about the middle of its box, so that it fits at any angle."""
    centred = points - (points.min(0) + points.max(0)) / 2
    radius = np.linalg.norm(centred, axis=1).max() or 1
    return (1000 * centred / radius).round().astype(int).ravel().tolist()


def _digits(levels: np.ndarray) -> str:
    return "".join(map(str, levels - ABSENT))
