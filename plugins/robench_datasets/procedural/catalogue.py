"""The classes of the `shapes` dataset, and the generation of one object from a seed."""

from collections.abc import Callable
from dataclasses import dataclass
from random import Random
from typing import NamedTuple

import numpy as np

from robench_datasets.common import DEFAULT_POINTS, Split
from robench_datasets.procedural import devices, furniture, revolved
from robench_datasets.procedural.solids import Array
from robench_datasets.procedural.surface import Cloud, Pieces, Surface


class ShapeClass(NamedTuple):
    """How to build a random member of a class, and the parts that one may have."""

    build: Callable[[Random], Pieces]
    parts: tuple[str, ...]


SHAPE_CLASSES = {
    "airplane": ShapeClass(devices.airplane, ("body", "wing", "tail", "engine")),
    "bed": ShapeClass(furniture.bed, ("frame", "mattress", "headboard", "pillow", "leg")),
    "bench": ShapeClass(furniture.bench, ("seat", "leg", "back", "arm")),
    "bookshelf": ShapeClass(furniture.bookshelf, ("shelf", "side", "back")),
    "bottle": ShapeClass(revolved.bottle, ("body", "neck", "cap")),
    "bowl": ShapeClass(revolved.bowl, ("body", "foot")),
    "chair": ShapeClass(furniture.chair, ("seat", "leg", "back", "arm")),
    "cone": ShapeClass(revolved.cone, ("body", "base")),
    "cup": ShapeClass(revolved.cup, ("body", "handle")),
    "guitar": ShapeClass(devices.guitar, ("body", "neck", "head")),
    "lamp": ShapeClass(revolved.lamp, ("base", "stem", "bulb", "shade")),
    "laptop": ShapeClass(devices.laptop, ("keyboard", "screen")),
    "monitor": ShapeClass(devices.monitor, ("screen", "stand", "base")),
    "sofa": ShapeClass(furniture.sofa, ("seat", "leg", "back", "arm")),
    "stool": ShapeClass(furniture.stool, ("seat", "leg", "footrest")),
    "table": ShapeClass(furniture.table, ("top", "leg", "frame")),
    "vase": ShapeClass(revolved.vase, ("body", "foot")),
}
PART_NAMES = tuple(f"{kind}_{part}" for kind, each in SHAPE_CLASSES.items() for part in each.parts)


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
    kind: str, index: int, *, seed: int = 0, split: Split = "test", points: int = DEFAULT_POINTS
) -> Specimen:
    """One object of `shapes`. Its geometry does not depend on `points`."""
    rng = Random(f"{seed}/{split}/{kind}/{index}")
    parts, solids = zip(*SHAPE_CLASSES[kind].build(rng), strict=True)
    surface = Surface(solids, [PART_NAMES.index(f"{kind}_{part}") for part in parts])
    cloud = surface.sample(points, np.random.default_rng(rng.getrandbits(128)))
    centre = cloud.points.mean(axis=0)
    centred = cloud.points - centre
    radius = float(np.sqrt(np.einsum("ij,ij->i", centred, centred).max()))
    return Specimen(surface, cloud._replace(points=centred / radius), centre, radius)
