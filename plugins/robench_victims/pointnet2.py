"""PointNet++ with single-scale grouping."""

import math
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from pydantic import PositiveFloat
from torch import Tensor

import robench
from robench import ops
from robench.checkpoints import Axis
from robench_victims.loading import build_victim, has_shape, open_checkpoint
from robench_victims.parts import Classifier, SharedLayers

_DEFAULT_RADIUS = 0.2


class SetAbstraction(SharedLayers):
    """Farthest-point sampling, a ball query around each centre, and a max-pooled shared MLP."""

    def __init__(
        self, name: str, widths: tuple[int, ...], centres: int, radius: float, neighbours: int
    ) -> None:
        super().__init__(name, widths)
        self.centres, self.radius, self.neighbours = centres, radius, neighbours

    def forward(self, points: Tensor, features: Tensor | None) -> tuple[Tensor, Tensor]:
        centres = ops.gather(points, ops.farthest_points(points, self.centres))
        index = ops.ball_query(centres, points, self.radius, self.neighbours)
        return centres, ops.group_max(points, features, centres, index, *self.layers)


class PointNet2(Classifier):
    """Two set abstraction levels and a global one. `radius` is that of the first ball query."""

    def __init__(
        self, class_count: int, radius: float = _DEFAULT_RADIUS, *, normals: bool = False
    ) -> None:
        super().__init__()
        self.takes_normals = normals
        self.sa1 = SetAbstraction("sa1", (3 + 3 * normals, 64, 64, 128), 512, radius, 32)
        self.sa2 = SetAbstraction("sa2", (131, 128, 128, 256), 128, 0.4, 64)
        self.sa3 = SharedLayers("sa3", (259, 256, 512, 1024))
        self.add_head(class_count)

    @property
    def architecture_options(self) -> dict[str, float]:
        return {"radius": self.sa1.radius}

    def forward_features(self, points: Tensor) -> Tensor:
        return self.sa3.pool(*self.sa2(*self.sa1(points, self.normals(points))))


@robench.about(citation="Qi, Yi, Su, Guibas, PointNet++, NeurIPS 2017", order_dependent=True)
def pointnet2(
    classes: Sequence[str] = (),
    *,
    weights: Path | None = None,
    radius: float | None = None,
    up: Axis | None = None,
    mirrored: bool | None = None,
    scale: PositiveFloat | None = None,
) -> PointNet2:
    """PointNet++ (single scale): small PointNets on balls round farthest-point samples.

    Args:
        weights: A checkpoint with yanx27's or IF-Defense's keys, or `shipped` for the
            ModelNet40 weights. Left out, those too, but `robench train` then starts from scratch.
        radius: The first level's ball radius. Left out, the checkpoint's own, or else 0.2.
        up: The axis that was up in training. Left out, the card's, or else found by trial.
        mirrored: Whether it was trained on mirror images, as in `up=y,mirrored=true` for the
            papers' ModelNet files. Left out, the card's, or else found by trial.
        scale: The clouds' radius in training. Left out, the card's, or else 1.
    """
    checkpoint = open_checkpoint("pointnet2", weights, classes)
    if has_shape(checkpoint, "sa1.conv_blocks.0.0.weight"):
        raise robench.RobenchError(f"checkpoint {weights} is multi-scale; use pointnet2-msg")
    if radius is None:
        radius = (
            checkpoint.options.get("radius", _DEFAULT_RADIUS) if checkpoint else _DEFAULT_RADIUS
        )
    if not isinstance(radius, int | float) or not 0 < radius < math.inf:
        raise robench.RobenchError(f"pointnet2: radius must be a positive number, not {radius!r}")
    normals = has_shape(checkpoint, "sa1.mlp_convs.0.weight", 64, 6)
    build = partial(PointNet2, radius=radius, normals=normals)
    return build_victim(build, checkpoint, classes, up, mirrored, scale)
