"""PointNet."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

import robench
from robench import ops
from robench_victims.parts import Classifier, assemble, open_checkpoint


class PointLayers(nn.Module):
    """The three per-point layers of the encoder and of each T-Net."""

    def __init__(self, name: str, channels: int, last_slope: float) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv1d(channels, 64, 1), nn.BatchNorm1d(64)
        self.conv2, self.bn2 = nn.Conv1d(64, 128, 1), nn.BatchNorm1d(128)
        self.conv3, self.bn3 = nn.Conv1d(128, 1024, 1), nn.BatchNorm1d(1024)
        self.name, self.last_slope = name, last_slope

    @property
    def layers(self) -> list[ops.Layer]:
        return [
            ops.Layer(f"{self.name}.conv1", self.conv1, self.bn1),
            ops.Layer(f"{self.name}.conv2", self.conv2, self.bn2),
            ops.Layer(f"{self.name}.conv3", self.conv3, self.bn3, self.last_slope),
        ]


class TNet(PointLayers):
    """Predicts a square matrix that aligns a cloud's channels."""

    def __init__(self, name: str, channels: int) -> None:
        super().__init__(name, channels, last_slope=0)
        self.fc1, self.bn4 = nn.Linear(1024, 512), nn.BatchNorm1d(512)
        self.fc2, self.bn5 = nn.Linear(512, 256), nn.BatchNorm1d(256)
        self.fc3 = nn.Linear(256, channels * channels)

    @property
    def head(self) -> list[ops.Layer]:
        return [
            ops.Layer(f"{self.name}.fc1", self.fc1, self.bn4),
            ops.Layer(f"{self.name}.fc2", self.fc2, self.bn5),
            ops.Layer(f"{self.name}.fc3", self.fc3, slope=1),
        ]

    def forward(self, values: Tensor) -> Tensor:
        features = ops.linear_max(values, *self.layers)
        for layer in self.head:
            features = ops.linear(features, layer)
        identity = torch.eye(values.shape[2], dtype=features.dtype, device=features.device)
        return features.unflatten(1, identity.shape) + identity


class Encoder(PointLayers):
    """Aligns the points, then their features, and pools 1,024 channels."""

    def __init__(self) -> None:
        super().__init__("feat", 3, last_slope=1)
        self.stn = TNet("feat.stn", 3)
        self.fstn = TNet("feat.fstn", 64)

    def forward(self, points: Tensor) -> Tensor:
        first, *rest = self.layers
        features = ops.linear(ops.transform(points, self.stn(points)), first)
        return ops.linear_max(ops.transform(features, self.fstn(features)), *rest)


class PointNet(Classifier):
    """PointNet with both T-Nets."""

    def __init__(self, class_count: int) -> None:
        super().__init__()
        self.feat = Encoder()
        self.add_head(class_count)

    def describe(self, points: Tensor) -> Tensor:
        return self.feat(points)

    def training_loss(self, points: Tensor, labels: Tensor) -> Tensor:
        """Cross-entropy, and 0.001 times the feature transform's squared gap from orthogonal."""
        matrices: list[Tensor] = []
        with self.feat.fstn.register_forward_hook(lambda _, __, out: matrices.append(out)):
            logits = self(points)
        gap = matrices[0] @ matrices[0].mT - torch.eye(64, device=points.device)
        return functional.cross_entropy(logits, labels) + 0.001 * gap.square().sum() / len(gap)


@robench.about(citation="Qi, Su, Mo, Guibas, PointNet, CVPR 2017", order_dependent=False)
def pointnet(classes: Sequence[str] = (), *, weights: Path | None = None) -> PointNet:
    """PointNet: layers shared by all points, two learned alignments and one max pool.

    Args:
        weights: A safetensors file with yanx27's keys, or `shipped` for the ModelNet40
            weights. Left out, those too, but `robench train` then starts from scratch.
    """
    return assemble(PointNet, open_checkpoint("pointnet", weights, classes), classes)
