"""PointConv, in the form that IF-Defense uses: no normals, and a network on the density itself."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

import robench
from robench import ops
from robench_victims.parts import Classifier, SharedLayers, assemble, open_checkpoint

_KERNELS = 16


class DensityConvolution(SharedLayers):
    """Sums each group's features under weights computed from offsets and density.

    With no `centres`, the whole cloud is one group round its mean.
    """

    def __init__(
        self,
        name: str,
        widths: tuple[int, ...],
        bandwidth: float,
        centres: int = 0,
        neighbours: int = 0,
    ) -> None:
        super().__init__(name, widths)
        self.bandwidth, self.centres, self.neighbours = bandwidth, centres, neighbours
        self.weightnet = SharedLayers(f"{name}.weightnet", (3, 8, 8, _KERNELS))
        self.densitynet = SharedLayers(f"{name}.densitynet", (1, 8, 8, 1), nn.Conv1d)
        self.linear = nn.Linear(_KERNELS * widths[-1], widths[-1])
        self.bn_linear = nn.BatchNorm1d(widths[-1])

    def _groups(self, points: Tensor) -> tuple[Tensor, Tensor]:
        if not self.centres:
            everything = torch.arange(points.shape[1], device=points.device)
            return points.mean(dim=1, keepdim=True), everything.expand(len(points), 1, -1)
        centres = ops.gather(points, ops.farthest_points(points, self.centres))
        return centres, ops.knn(centres, points, self.neighbours)

    def forward(self, points: Tensor, features: Tensor | None) -> tuple[Tensor, Tensor]:
        scale = ops.density(points, self.bandwidth)[..., None] / (2.5 * self.bandwidth)
        for layer in self.densitynet.layers:
            scale = ops.linear(scale, layer)
        centres, index = self._groups(points)
        weights = ops.group_linear(points, None, centres, index, *self.weightnet.layers)
        values = ops.group_linear(points, features, centres, index, *self.layers)
        sums = ops.weighted_sum(values, weights * ops.gather(scale, index))
        output = ops.Layer(f"{self.name}.linear", self.linear, self.bn_linear)
        return centres, ops.linear(sums.flatten(2), output)


class PointConv(Classifier):
    """Two levels of nearest neighbours, then one of the whole cloud."""

    def __init__(self, class_count: int) -> None:
        super().__init__()
        self.sa1 = DensityConvolution("sa1", (3, 64, 64, 128), 0.1, centres=512, neighbours=32)
        self.sa2 = DensityConvolution("sa2", (131, 128, 128, 256), 0.2, centres=128, neighbours=64)
        self.sa3 = DensityConvolution("sa3", (259, 256, 512, 1024), 0.4)
        self.add_head(class_count)

    def describe(self, points: Tensor) -> Tensor:
        _, features = self.sa3(*self.sa2(*self.sa1(points, None)))
        return features[:, 0]


@robench.about(citation="Wu, Qi, Fuxin, PointConv, CVPR 2019", order_dependent=True)
def pointconv(classes: Sequence[str] = (), *, weights: Path | None = None) -> PointConv:
    """PointConv: continuous convolutions, weighted by the density of the points.

    Args:
        weights: A safetensors file with IF-Defense's keys, or `shipped` for the ModelNet40
            weights. Left out, those too, but `robench train` then starts from scratch.
    """
    return assemble(PointConv, open_checkpoint("pointconv", weights, classes), classes)
