"""DGCNN."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

import robench
from robench import ops
from robench_victims.parts import Classifier, assemble, open_checkpoint

_NEIGHBOURS = 20
_SLOPE = 0.2


class DGCNN(Classifier):
    """Four EdgeConvs, each on the neighbours in its own input's feature space."""

    def __init__(self, class_count: int) -> None:
        super().__init__()
        for depth, (inputs, outputs) in enumerate([(3, 64), (64, 64), (64, 128), (128, 256)], 1):
            self._add_conv(depth, nn.Conv2d(2 * inputs, outputs, 1, bias=False))
        self._add_conv(5, nn.Conv1d(512, 1024, 1, bias=False))
        self.linear1, self.bn6 = nn.Linear(2048, 512, bias=False), nn.BatchNorm1d(512)
        self.linear2, self.bn7 = nn.Linear(512, 256), nn.BatchNorm1d(256)
        self.linear3 = nn.Linear(256, class_count)
        self.dropout = nn.Dropout(0.5)

    @property
    def head(self) -> list[ops.Layer]:
        return [
            ops.Layer("linear1", self.linear1, self.bn6, _SLOPE),
            ops.Layer("linear2", self.linear2, self.bn7, _SLOPE),
            ops.Layer("linear3", self.linear3, slope=1),
        ]

    def _add_conv(self, depth: int, conv: nn.Conv1d | nn.Conv2d) -> None:
        # The public checkpoints hold each of these norms under two keys.
        norm = nn.BatchNorm1d(conv.out_channels)
        self.add_module(f"bn{depth}", norm)
        self.add_module(f"conv{depth}", nn.ModuleList([conv, norm]))

    def _conv(self, depth: int) -> ops.Layer:
        conv, norm = getattr(self, f"conv{depth}")
        if norm is not getattr(self, f"bn{depth}"):
            raise robench.RobenchError(
                f"DGCNN: bn{depth} and conv{depth}[1] are one norm; replace both with one module"
            )
        return ops.Layer(f"conv{depth}", conv, norm, _SLOPE)

    def describe(self, points: Tensor) -> Tensor:
        features, levels = points, []
        for layer in map(self._conv, range(1, 5)):
            features = ops.edge_max(features, ops.knn(features, features, _NEIGHBOURS), layer)
            levels.append(features)
        return ops.linear_max_mean(torch.cat(levels, dim=2), self._conv(5))

    def training_loss(self, points: Tensor, labels: Tensor) -> Tensor:
        """Cross-entropy, with labels smoothed by 0.2."""
        return functional.cross_entropy(self(points), labels, label_smoothing=0.2)


@robench.about(
    citation="Wang, Sun, Liu, Sarma, Bronstein, Solomon, Dynamic Graph CNN, ACM TOG 2019",
    order_dependent=False,
)
def dgcnn(classes: Sequence[str] = (), *, weights: Path | None = None) -> DGCNN:
    """DGCNN: edge convolutions on a neighbour graph that is rebuilt at every layer.

    Args:
        weights: A safetensors file with its authors' keys, or `shipped` for the ModelNet40
            weights. Left out, those too, but `robench train` then starts from scratch.
    """
    return assemble(DGCNN, open_checkpoint("dgcnn", weights, classes), classes, last="linear3")
