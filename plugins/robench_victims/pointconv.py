"""PointConv, in IF-Defense's form and in its authors'."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import torch
from pydantic import PositiveFloat
from torch import Tensor, nn

import robench
from robench import ops
from robench.checkpoints import Axis
from robench_victims.loading import build_victim, has_shape, open_checkpoint
from robench_victims.parts import Classifier, SharedLayers

_KERNELS = 16


class DensityConvolution(SharedLayers):
    """Sums each group's features under weights computed from offsets and density.

    With no `centres`, the whole cloud is one group round its mean. The density network reads each
    point's density, or else its `inverse_density` as a share of the largest in the group.
    """

    def __init__(
        self,
        name: str,
        widths: tuple[int, ...],
        bandwidth: float,
        centres: int = 0,
        neighbours: int = 0,
        *,
        inverse_density: bool = False,
    ) -> None:
        super().__init__(name, widths)
        self.bandwidth, self.centres, self.neighbours = bandwidth, centres, neighbours
        self.weightnet = SharedLayers(f"{name}.weightnet", (3, 8, 8, _KERNELS))
        self.inverse_density = inverse_density
        self.densitynet = (
            SharedLayers(f"{name}.densitynet", (1, 16, 8, 1))
            if inverse_density
            else SharedLayers(f"{name}.densitynet", (1, 8, 8, 1), nn.Conv1d)
        )
        self.linear = nn.Linear(_KERNELS * widths[-1], widths[-1])
        self.bn_linear = nn.BatchNorm1d(widths[-1])

    def _groups(self, points: Tensor) -> tuple[Tensor, Tensor]:
        if not self.centres:
            everything = torch.arange(points.shape[1], device=points.device)
            return points.mean(dim=1, keepdim=True), everything.expand(len(points), 1, -1)
        centres = ops.gather(points, ops.farthest_points(points, self.centres))
        return centres, ops.knn(centres, points, self.neighbours)

    def _scales(self, points: Tensor, index: Tensor) -> Tensor:
        scale = ops.density(points, self.bandwidth)[..., None] / (2.5 * self.bandwidth)
        if self.inverse_density:
            scale = ops.gather(1 / scale, index)
            scale = scale / scale.amax(dim=2, keepdim=True)
        for layer in self.densitynet.layers:
            scale = ops.linear(scale, layer)
        return scale if self.inverse_density else ops.gather(scale, index)

    def forward(self, points: Tensor, features: Tensor | None) -> tuple[Tensor, Tensor]:
        centres, index = self._groups(points)
        weights = ops.group_linear(points, None, centres, index, *self.weightnet.layers)
        values = ops.group_linear(points, features, centres, index, *self.layers)
        sums = ops.weighted_sum(values, weights * self._scales(points, index))
        output = ops.Layer(f"{self.name}.linear", self.linear, self.bn_linear)
        return centres, ops.linear(sums.flatten(2), output)


class PointConv(Classifier):
    """Two levels of nearest neighbours, then one of the whole cloud."""

    def __init__(
        self, class_count: int, *, normals: bool = False, inverse_density: bool = False
    ) -> None:
        super().__init__()
        self.takes_normals = normals
        level = partial(DensityConvolution, inverse_density=inverse_density)
        self.sa1 = level("sa1", (3 + 3 * normals, 64, 64, 128), 0.1, centres=512, neighbours=32)
        self.sa2 = level("sa2", (131, 128, 128, 256), 0.2, centres=128, neighbours=64)
        self.sa3 = level("sa3", (259, 256, 512, 1024), 0.4)
        self.add_head(class_count)

    def forward_features(self, points: Tensor) -> Tensor:
        _, features = self.sa3(*self.sa2(*self.sa1(points, self.normals(points))))
        return features[:, 0]


@robench.about(citation="Wu, Qi, Fuxin, PointConv, CVPR 2019", order_dependent=True)
def pointconv(
    classes: Sequence[str] = (),
    *,
    weights: Path | None = None,
    up: Axis | None = None,
    mirrored: bool | None = None,
    scale: PositiveFloat | None = None,
) -> PointConv:
    """PointConv: continuous convolutions, weighted by the density of the points.

    Args:
        weights: A checkpoint with IF-Defense's or its authors' keys, or `shipped` for the
            ModelNet40 weights. Left out, those too, but `robench train` then starts from scratch.
        up: The axis that was up in training. Left out, the card's, or else found by trial.
        mirrored: Whether it was trained on mirror images, as in `up=y,mirrored=true` for the
            papers' ModelNet files. Left out, the card's, or else found by trial.
        scale: The clouds' radius in training. Left out, the card's, or else 1.
    """
    checkpoint = open_checkpoint("pointconv", weights, classes)
    build = partial(
        PointConv,
        normals=has_shape(checkpoint, "sa1.mlp_convs.0.weight", 64, 6),
        inverse_density=has_shape(checkpoint, "sa1.densitynet.mlp_convs.0.weight", 16),
    )
    return build_victim(build, checkpoint, classes, up, mirrored, scale)
