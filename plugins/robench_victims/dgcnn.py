"""DGCNN."""

from pathlib import Path

import torch
from torch import Tensor, nn

import robench
from robench import ops
from robench_victims.parts import Classifier, frozen, open_checkpoint

_NEIGHBOURS = 20
_SLOPE = 0.2


class DGCNN(Classifier):
    """Four EdgeConvs, each on the neighbours in its own input's feature space."""

    def __init__(self, class_count: int) -> None:
        super().__init__()
        self.edge_layers = [
            self._add_conv(depth, nn.Conv2d(2 * inputs, outputs, 1, bias=False))
            for depth, (inputs, outputs) in enumerate([(3, 64), (64, 64), (64, 128), (128, 256)], 1)
        ]
        self.embedding = self._add_conv(5, nn.Conv1d(512, 1024, 1, bias=False))
        self.linear1, self.bn6 = nn.Linear(2048, 512, bias=False), nn.BatchNorm1d(512)
        self.linear2, self.bn7 = nn.Linear(512, 256), nn.BatchNorm1d(256)
        self.linear3 = nn.Linear(256, class_count)
        self.dropout = nn.Dropout(0.5)
        self.head = [
            ops.Layer("linear1", self.linear1, self.bn6, _SLOPE),
            ops.Layer("linear2", self.linear2, self.bn7, _SLOPE),
            ops.Layer("linear3", self.linear3, slope=1),
        ]

    def _add_conv(self, depth: int, conv: nn.Conv1d | nn.Conv2d) -> ops.Layer:
        # The public checkpoints hold each of these norms under two keys.
        norm = nn.BatchNorm1d(conv.out_channels)
        self.add_module(f"bn{depth}", norm)
        self.add_module(f"conv{depth}", nn.ModuleList([conv, norm]))
        return ops.Layer(f"conv{depth}", conv, norm, _SLOPE)

    def describe(self, points: Tensor) -> Tensor:
        features, levels = points, []
        for layer in self.edge_layers:
            features = ops.edge_max(features, ops.knn(features, features, _NEIGHBOURS), layer)
            levels.append(features)
        return ops.linear_max_mean(torch.cat(levels, dim=2), self.embedding)


@robench.about(
    citation="Wang, Sun, Liu, Sarma, Bronstein, Solomon, Dynamic Graph CNN, ACM TOG 2019",
    order_dependent=False,
)
def dgcnn(*, weights: Path | None = None) -> DGCNN:
    """DGCNN: edge convolutions on a neighbour graph that is rebuilt at every layer.

    Args:
        weights: A safetensors file with its authors' keys. Left out, the shipped ModelNet40
            weights.
    """
    return frozen(DGCNN, open_checkpoint("dgcnn", weights), last="linear3.weight")
