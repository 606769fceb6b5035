"""What the architectures share.

Layers are properties, so that a submodule can be replaced like that of any other network.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

import robench
from robench import checkpoints, ops, toolkit

LEAKY_SLOPE = 0.2


class Classifier(nn.Module):
    """A network from clouds `[B, N, 3]` to logits, which ends in the layers of `head`."""

    _classes: tuple[str, ...] = ()
    frame = checkpoints.Frame()
    takes_normals = False
    dropout: nn.Dropout

    @property
    def classes(self) -> tuple[str, ...]:
        """The names of the logits; none once a last layer of another size is put in."""
        return self._classes if len(self._classes) == len(self.head[-1].linear.weight) else ()

    @classes.setter
    def classes(self, names: Sequence[str]) -> None:
        self._classes = tuple(names)

    def add_head(self, class_count: int) -> None:
        """Add the head of the PointNet family, which takes 1,024 channels."""
        self.fc1, self.bn1 = nn.Linear(1024, 512), nn.BatchNorm1d(512)
        self.fc2, self.bn2 = nn.Linear(512, 256), nn.BatchNorm1d(256)
        self.fc3 = nn.Linear(256, class_count)
        self.dropout = nn.Dropout(0.4)

    @property
    def head(self) -> list[ops.Layer]:
        return [
            ops.Layer("fc1", self.fc1, self.bn1),
            ops.Layer("fc2", self.fc2, self.bn2),
            ops.Layer("fc3", self.fc3, slope=1),
        ]

    def normals(self, points: Tensor) -> Tensor | None:
        """Estimated at each call, since an attack moves the surface that stored ones describe."""
        return toolkit.estimate_normals(points) if self.takes_normals else None

    def forward_features(self, points: Tensor) -> Tensor:
        """The global feature vector of each cloud, before the classification head."""
        raise NotImplementedError

    def forward_head(self, features: Tensor) -> Tensor:
        """Logits from feature vectors."""
        *hidden, last = self.head
        for layer in hidden:
            features = self.dropout(ops.linear(features, layer))
        return ops.linear(features, last)

    def forward(self, points: Tensor) -> Tensor:
        if points.ndim != 3 or points.shape[2] != 3 or not points.shape[1]:
            raise robench.RobenchError(
                f"{type(self).__name__} takes clouds [B, N, 3] with N at least 1, "
                f"not {list(points.shape)}"
            )
        points = self.frame.convert(points)
        # Estimating normals makes the host wait for the GPU, which a graph cannot hold.
        return (
            self._logits(points) if self.takes_normals else ops.graphed(self, self._logits, points)
        )

    def _logits(self, points: Tensor) -> Tensor:
        return self.forward_head(self.forward_features(points))


class LeakyClassifier(Classifier):
    """A classifier with the leaky-ReLU head and label-smoothed loss of DGCNN and PCT."""

    def add_leaky_head(self, channels: int, class_count: int) -> None:
        self.linear1, self.bn6 = nn.Linear(channels, 512, bias=False), nn.BatchNorm1d(512)
        self.linear2, self.bn7 = nn.Linear(512, 256), nn.BatchNorm1d(256)
        self.linear3 = nn.Linear(256, class_count)
        self.dropout = nn.Dropout(0.5)

    @property
    def head(self) -> list[ops.Layer]:
        return [
            ops.Layer("linear1", self.linear1, self.bn6, LEAKY_SLOPE),
            ops.Layer("linear2", self.linear2, self.bn7, LEAKY_SLOPE),
            ops.Layer("linear3", self.linear3, slope=1),
        ]

    def training_loss(self, points: Tensor, labels: Tensor) -> Tensor:
        """Cross-entropy, with labels smoothed by 0.2."""
        return functional.cross_entropy(self(points), labels, label_smoothing=0.2)


class SharedLayers(nn.Module):
    """A shared MLP with batch norm and ReLU, under the keys `mlp_convs.j` and `mlp_bns.j`."""

    def __init__(
        self, name: str, widths: tuple[int, ...], conv: type[nn.Conv1d | nn.Conv2d] = nn.Conv2d
    ) -> None:
        super().__init__()
        self.name = name
        self.mlp_convs = nn.ModuleList(conv(*pair, 1) for pair in pairwise(widths))
        self.mlp_bns = nn.ModuleList(nn.BatchNorm1d(width) for width in widths[1:])

    @property
    def layers(self) -> list[ops.Layer]:
        pairs: Any = zip(self.mlp_convs, self.mlp_bns, strict=True)
        return [ops.Layer(f"{self.name}.{depth}", *pair) for depth, pair in enumerate(pairs)]

    def pool(self, centres: Tensor, features: Tensor) -> Tensor:
        """Apply the MLP to every centre, and max-pool over the whole cloud."""
        return ops.linear_max(torch.cat([centres, features], dim=2), *self.layers)
