"""PointNet."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import torch
from pydantic import PositiveFloat
from torch import Tensor, nn
from torch.nn import functional

import robench
from robench import ops
from robench.checkpoints import Axis
from robench_victims.loading import build_victim, has_shape, open_checkpoint, renamed
from robench_victims.parts import Classifier

# IF-Defense keeps most layers in a Sequential with their norms.
_IF_DEFENSE_KEYS = {
    r"(feat\.f?stn)\.fc1\.1\.": r"\1.bn4.",
    r"(feat\.f?stn)\.fc2\.1\.": r"\1.bn5.",
    r"(.*)(?:conv|fc)(\d)\.1\.": r"\1bn\2.",
    r"(.*(?:conv|fc)\d)\.0\.": r"\1.",
}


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
    """Predicts a square matrix that aligns the first `aligned` of a cloud's channels."""

    def __init__(self, name: str, channels: int, aligned: int) -> None:
        super().__init__(name, channels, last_slope=0)
        self.aligned = aligned
        self.fc1, self.bn4 = nn.Linear(1024, 512), nn.BatchNorm1d(512)
        self.fc2, self.bn5 = nn.Linear(512, 256), nn.BatchNorm1d(256)
        self.fc3 = nn.Linear(256, aligned * aligned)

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
        identity = torch.eye(self.aligned, dtype=features.dtype, device=features.device)
        return features.unflatten(1, identity.shape) + identity


class Encoder(PointLayers):
    """Aligns the points, then their features, and pools 1,024 channels."""

    def __init__(self, channels: int, aligns_features: bool) -> None:
        super().__init__("feat", channels, last_slope=1)
        self.stn = TNet("feat.stn", channels, 3)
        self.fstn = TNet("feat.fstn", 64, 64) if aligns_features else None

    def forward(self, points: Tensor, normals: Tensor | None = None) -> Tensor:
        def with_normals(values: Tensor) -> Tensor:
            return values if normals is None else torch.cat([values, normals], dim=2)

        first, *rest = self.layers
        aligned = ops.transform(points, self.stn(with_normals(points)))
        features = ops.linear(with_normals(aligned), first)
        if self.fstn is not None:
            features = ops.transform(features, self.fstn(features))
        return ops.linear_max(features, *rest)


class PointNet(Classifier):
    """PointNet with both T-Nets, or without the one that `aligns_features`."""

    def __init__(
        self, class_count: int, *, normals: bool = False, aligns_features: bool = True
    ) -> None:
        super().__init__()
        self.takes_normals = normals
        self.feat = Encoder(3 + 3 * normals, aligns_features)
        self.add_head(class_count)

    def forward_features(self, points: Tensor) -> Tensor:
        return self.feat(points, self.normals(points))

    def training_loss(self, points: Tensor, labels: Tensor) -> Tensor:
        """Cross-entropy, and 0.001 times the feature transform's orthogonality penalty."""
        if self.feat.fstn is None:
            return functional.cross_entropy(self(points), labels)
        matrices: list[Tensor] = []
        with self.feat.fstn.register_forward_hook(lambda _, __, out: matrices.append(out)):
            logits = self(points)
        gap = matrices[0] @ matrices[0].mT - torch.eye(64, device=points.device)
        return functional.cross_entropy(logits, labels) + 0.001 * gap.square().sum() / len(gap)


@robench.about(citation="Qi, Su, Mo, Guibas, PointNet, CVPR 2017", order_dependent=False)
def pointnet(
    classes: Sequence[str] = (),
    *,
    weights: Path | None = None,
    up: Axis | None = None,
    mirrored: bool | None = None,
    scale: PositiveFloat | None = None,
) -> PointNet:
    """PointNet: layers shared by all points, two learned alignments and one max pool.

    Args:
        weights: A checkpoint with yanx27's or IF-Defense's keys, or `shipped` for the
            ModelNet40 weights. Left out, those too, but `robench train` then starts from scratch.
        up: The axis that was up in training. Left out, the card's, or else found by trial.
        mirrored: Whether it was trained on mirror images, as in `up=y,mirrored=true` for the
            papers' ModelNet files. Left out, the card's, or else found by trial.
        scale: The clouds' radius in training. Left out, the card's, or else 1.
    """
    checkpoint = renamed(open_checkpoint("pointnet", weights, classes), _IF_DEFENSE_KEYS)
    build = partial(
        PointNet,
        normals=has_shape(checkpoint, "feat.conv1.weight", 64, 6),
        aligns_features=not checkpoint or any(".fstn." in key for key in checkpoint.tensors),
    )
    return build_victim(build, checkpoint, classes, up, mirrored, scale)


@robench.about(citation="Madry et al., ICLR 2018, on PointNet", order_dependent=False)
def pointnet_pgd() -> PointNet:
    """PointNet, adversarially trained on ModelNet40 with PGD at linf=0.05."""
    return build_victim(PointNet, robench.checkpoints.shipped("pointnet-pgd"), (), None, None, None)
