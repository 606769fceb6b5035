"""Coordinate frames: which axis is up, the handedness, and the scale."""

import math
from dataclasses import dataclass
from itertools import permutations, product
from typing import Any, Literal, NamedTuple, TypeVar, get_args

import numpy as np

from robench.base.errors import RobenchError

Axis = Literal["x", "y", "z"]
Points = TypeVar("Points", bound=Any)


class AxisMap(NamedTuple):
    """Permutes the axes by `order`, then multiplies by `factors`. It is exact for 1 and -1."""

    order: tuple[int, ...]
    factors: tuple[float, ...]

    def __call__(self, points: Points) -> Points:
        """Map an array or a tensor `[..., 3]` of floats."""
        if self == IDENTITY:
            return points
        if isinstance(points, np.ndarray):
            return points.take(self.order, axis=-1) * np.array(self.factors, points.dtype)
        return points[..., list(self.order)] * points.new_tensor(self.factors)

    def __str__(self) -> str:
        pairs = zip(self.order, self.factors, strict=True)
        return f"({', '.join('-' * (factor < 0) + 'xyz'[axis] for axis, factor in pairs)})"


IDENTITY = AxisMap((0, 1, 2), (1, 1, 1))
# Keyed by (up axis, mirrored). An unmirrored frame is rotated by 90 degrees. In a mirrored one, the
# up axis is swapped with z.
_TO_Z_UP = {
    ("z", False): IDENTITY,
    ("y", True): AxisMap((0, 2, 1), (1, 1, 1)),
    ("y", False): AxisMap((0, 2, 1), (1, -1, 1)),
    ("x", False): AxisMap((2, 1, 0), (-1, 1, 1)),
    ("x", True): AxisMap((2, 1, 0), (1, 1, 1)),
    ("z", True): AxisMap((0, 1, 2), (1, -1, 1)),
}
_ALL_AXIS_MAPS = (
    AxisMap(*each) for each in product(permutations(range(3)), product((1, -1), repeat=3))
)
# All 48 ways to reorder and negate the axes, the usual ones first.
AXIS_MAPS = list(dict.fromkeys([*_TO_Z_UP.values(), *_ALL_AXIS_MAPS]))


@dataclass(frozen=True)
class Frame:
    """The coordinates of a file, or those that a network expects. The default is the benchmark's.

    The papers' ModelNet files, and networks trained on them, have `Frame("y", mirrored=True)`.

    Attributes:
        up: The axis that points up.
        scale: The radius of a cloud.
        mirrored: Whether the clouds are mirror images of the benchmark's. The up axis is then
            exchanged with z instead of rotated onto it; with z up, y is negated.
    """

    up: Axis = "z"
    scale: float = 1.0
    mirrored: bool = False

    def __post_init__(self) -> None:
        if self.up not in get_args(Axis):
            raise RobenchError(f"up must be x, y or z, not {self.up!r}")
        if not isinstance(self.scale, int | float) or not 0 < self.scale < math.inf:
            raise RobenchError(f"scale must be a positive number, not {self.scale!r}")
        if not isinstance(self.mirrored, bool):
            raise RobenchError(f"mirrored must be true or false, not {self.mirrored!r}")

    @property
    def to_z_up(self) -> AxisMap:
        """The function from points or normals in this frame to the benchmark's axes, unscaled."""
        return _TO_Z_UP[self.up, self.mirrored]

    def convert(self, points: Points) -> Points:
        """Convert an array or tensor `[..., 3]` from the benchmark's frame into this frame."""
        order, signs = self.to_z_up
        inverse = tuple(order.index(axis) for axis in range(3))
        return AxisMap(inverse, tuple(signs[axis] * self.scale for axis in inverse))(points)

    def __str__(self) -> str:
        scale = f", scale {self.scale:.6g}" if self.scale != 1 else ""
        return f"{self.up} up{', mirrored' if self.mirrored else ''}{scale}"
