"""The up axis and the scale that a network was trained with."""

import math
from dataclasses import dataclass
from typing import Literal, get_args

from torch import Tensor, nn

from robench.errors import RobenchError

Axis = Literal["x", "y", "z"]

# The order and signs of the coordinates. Each undoes the quarter turn of the datasets' readers.
_TURNS = {"x": ([2, 1, 0], (1, 1, -1)), "y": ([0, 2, 1], (1, 1, -1)), "z": ([0, 1, 2], (1, 1, 1))}


@dataclass(frozen=True)
class Frame:
    """How a network wants its clouds. The default is the benchmark's own.

    Attributes:
        up: The axis that points up.
        scale: The radius of a cloud.
    """

    up: Axis = "z"
    scale: float = 1.0

    def __post_init__(self) -> None:
        if self.up not in get_args(Axis):
            raise RobenchError(f"up must be x, y or z, not {self.up!r}")
        if not isinstance(self.scale, int | float) or not 0 < self.scale < math.inf:
            raise RobenchError(f"scale must be a positive number, not {self.scale!r}")

    def convert(self, points: Tensor) -> Tensor:
        """Clouds `[B, N, 3]` of the benchmark, in this frame."""
        if self == Frame():
            return points
        order, signs = _TURNS[self.up]
        return points[..., order] * points.new_tensor([sign * self.scale for sign in signs])


def frame_of(network: nn.Module) -> Frame | None:
    """The frame that a network converts its input to, if it is one that does."""
    frame = getattr(network, "frame", None)
    return frame if isinstance(frame, Frame) else None
