"""Every class of procedural object, and the one way in which a seed becomes an object."""

from collections.abc import Callable
from dataclasses import dataclass
from random import Random
from typing import NamedTuple

import numpy as np

from robench_datasets.common import USUAL_POINTS, Split
from robench_datasets.procedural import devices, furniture, turned
from robench_datasets.procedural.solids import Array
from robench_datasets.procedural.surface import Cloud, Pieces, Surface


class Blueprint(NamedTuple):
    """How to build a random member of a class, and the parts that one may have."""

    build: Callable[[Random], Pieces]
    parts: tuple[str, ...]


BLUEPRINTS = {
    "airplane": Blueprint(devices.airplane, ("body", "wing", "tail", "engine")),
    "bed": Blueprint(furniture.bed, ("frame", "mattress", "headboard", "pillow", "leg")),
    "bench": Blueprint(furniture.bench, ("seat", "leg", "back", "arm")),
    "bookshelf": Blueprint(furniture.bookshelf, ("shelf", "side", "back")),
    "bottle": Blueprint(turned.bottle, ("body", "neck", "cap")),
    "bowl": Blueprint(turned.bowl, ("body", "foot")),
    "chair": Blueprint(furniture.chair, ("seat", "leg", "back", "arm")),
    "cone": Blueprint(turned.cone, ("body", "base")),
    "cup": Blueprint(turned.cup, ("body", "handle")),
    "guitar": Blueprint(devices.guitar, ("body", "neck", "head")),
    "lamp": Blueprint(turned.lamp, ("base", "stem", "bulb", "shade")),
    "laptop": Blueprint(devices.laptop, ("keyboard", "screen")),
    "monitor": Blueprint(devices.monitor, ("screen", "stand", "base")),
    "sofa": Blueprint(furniture.sofa, ("seat", "leg", "back", "arm")),
    "stool": Blueprint(furniture.stool, ("seat", "leg", "footrest")),
    "table": Blueprint(furniture.table, ("top", "leg", "frame")),
    "vase": Blueprint(turned.vase, ("body", "foot")),
}
PART_NAMES = tuple(f"{kind}_{part}" for kind, plan in BLUEPRINTS.items() for part in plan.parts)


@dataclass(frozen=True)
class Specimen:
    """An object and its cloud, whose point `p` lies at `p * radius + centre` on the surface."""

    surface: Surface
    cloud: Cloud
    centre: Array
    radius: float

    def resample(self, count: int, rng: np.random.Generator) -> Cloud:
        """Fresh samples of the same surface, in the frame of `cloud`."""
        fresh = self.surface.sample(count, rng)
        return fresh._replace(points=(fresh.points - self.centre) / self.radius)


def specimen(
    kind: str, index: int, *, seed: int = 0, split: Split = "test", points: int = USUAL_POINTS
) -> Specimen:
    """One object of `shapes`. Its geometry does not depend on `points`."""
    rng = Random(f"{seed}/{split}/{kind}/{index}")
    parts, solids = zip(*BLUEPRINTS[kind].build(rng), strict=True)
    surface = Surface(solids, [PART_NAMES.index(f"{kind}_{part}") for part in parts])
    cloud = surface.sample(points, np.random.default_rng(rng.getrandbits(128)))
    centre = cloud.points.mean(axis=0)
    centred = cloud.points - centre
    radius = float(np.sqrt(np.einsum("ij,ij->i", centred, centred).max()))
    return Specimen(surface, cloud._replace(points=centred / radius), centre, radius)
