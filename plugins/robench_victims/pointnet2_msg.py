"""PointNet++ with multi-scale grouping."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import torch
from pydantic import PositiveFloat
from torch import Tensor, nn

import robench
from robench import ops
from robench.checkpoints import Axis
from robench_victims.loading import build_victim, has_shape, open_checkpoint
from robench_victims.parts import Classifier, SharedLayers


class Ball(NamedTuple):
    """One scale of a level."""

    radius: float
    neighbours: int
    widths: tuple[int, ...]


_FIRST_BALLS = (
    Ball(0.1, 16, (32, 32, 64)),
    Ball(0.2, 32, (64, 64, 128)),
    Ball(0.4, 128, (64, 96, 128)),
)
_SECOND_BALLS = (
    Ball(0.2, 32, (64, 64, 128)),
    Ball(0.4, 64, (128, 128, 256)),
    Ball(0.8, 128, (128, 128, 256)),
)


class MultiScaleAbstraction(nn.Module):
    """Set abstraction with ball queries of several radii around each centre."""

    def __init__(self, name: str, channels: int, centres: int, balls: Sequence[Ball]) -> None:
        super().__init__()
        self.name, self.centres, self.balls = name, centres, tuple(balls)
        self.conv_blocks = nn.ModuleList(
            nn.ModuleList(nn.Conv2d(*pair, 1) for pair in pairwise((channels, *ball.widths)))
            for ball in balls
        )
        self.bn_blocks = nn.ModuleList(
            nn.ModuleList(map(nn.BatchNorm1d, ball.widths)) for ball in balls
        )

    def _layers(self, scale: int) -> list[ops.Layer]:
        blocks: Any = self.conv_blocks[scale], self.bn_blocks[scale]
        return [
            ops.Layer(f"{self.name}.{scale}.{depth}", conv, norm, offsets_last=depth == 0)
            for depth, (conv, norm) in enumerate(zip(*blocks, strict=True))
        ]

    def forward(self, points: Tensor, features: Tensor | None) -> tuple[Tensor, Tensor]:
        centres, pooled = ops.gather(points, ops.farthest_points(points, self.centres)), []
        for scale, ball in enumerate(self.balls):
            index = ops.ball_query(centres, points, ball.radius, ball.neighbours)
            pooled.append(ops.group_max(points, features, centres, index, *self._layers(scale)))
        return centres, torch.cat(pooled, dim=2)


class PointNet2MSG(Classifier):
    """Two set abstraction levels with three scales each, and a global one."""

    def __init__(self, class_count: int, *, normals: bool = False) -> None:
        super().__init__()
        self.takes_normals = normals
        self.sa1 = MultiScaleAbstraction("sa1", 3 + 3 * normals, 512, _FIRST_BALLS)
        self.sa2 = MultiScaleAbstraction("sa2", 323, 128, _SECOND_BALLS)
        self.sa3 = SharedLayers("sa3", (643, 256, 512, 1024))
        self.add_head(class_count)

    def forward_features(self, points: Tensor) -> Tensor:
        return self.sa3.pool(*self.sa2(*self.sa1(points, self.normals(points))))


@robench.about(citation="Qi, Yi, Su, Guibas, PointNet++, NeurIPS 2017", order_dependent=True)
def pointnet2_msg(
    classes: Sequence[str] = (),
    *,
    weights: Path | None = None,
    up: Axis | None = None,
    mirrored: bool | None = None,
    scale: PositiveFloat | None = None,
) -> PointNet2MSG:
    """PointNet++ (multi-scale): balls of three sizes round each sample. It needs weights=FILE.

    Args:
        weights: A checkpoint with yanx27's keys. None ships, so only `robench train` goes
            without it.
        up: The axis that was up in training. Left out, the card's, or else found by trial.
        mirrored: Whether it was trained on mirror images, as in `up=y,mirrored=true` for the
            papers' ModelNet files. Left out, the card's, or else found by trial.
        scale: The clouds' radius in training. Left out, the card's, or else 1.
    """
    public = "github.com/yanx27/Pointnet_Pointnet2_pytorch"
    checkpoint = open_checkpoint("pointnet2-msg", weights, classes, public)
    normals = has_shape(checkpoint, "sa1.conv_blocks.0.0.weight", 32, 6)
    return build_victim(
        partial(PointNet2MSG, normals=normals), checkpoint, classes, up, mirrored, scale
    )
