"""The ways in which two programs can lay out the same axes."""

from dataclasses import dataclass
from itertools import permutations, product

import numpy as np

from robench.judging.contents import Cloud


@dataclass(frozen=True)
class Turn:
    """Axes exchanged and negated, which changes no digit."""

    axes: tuple[int, ...]
    signs: tuple[int, ...]

    def __call__(self, points: Cloud) -> Cloud:
        return points[..., self.axes] * np.array(self.signs, np.float32)

    def __str__(self) -> str:
        pairs = zip(self.axes, self.signs, strict=True)
        return f"({', '.join('-' * (sign < 0) + 'xyz'[axis] for axis, sign in pairs)})"


# The quarter turns that datasets get.
UPRIGHT = {
    "z": Turn((0, 1, 2), (1, 1, 1)),
    "y": Turn((0, 2, 1), (1, -1, 1)),
    "x": Turn((2, 1, 0), (-1, 1, 1)),
}
_OTHERS = [Turn(*each) for each in product(permutations(range(3)), product((1, -1), repeat=3))]
EVERY_TURN = list(dict.fromkeys([*UPRIGHT.values(), *_OTHERS]))


def normalised(points: Cloud) -> Cloud:
    """Each cloud centred on its mean, with its farthest point at radius 1."""
    centred = points - points.mean(-2, keepdims=True, dtype=np.float64).astype(np.float32)
    radii = np.linalg.norm(centred, axis=-1, keepdims=True).max(-2, keepdims=True)
    return centred / np.where(radii > 0, radii, 1)
