"""PCT, the point cloud transformer."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from pydantic import PositiveFloat
from torch import Tensor, nn

import robench
from robench import ops
from robench.checkpoints import Axis
from robench_victims.loading import build_victim, open_checkpoint
from robench_victims.parts import LEAKY_SLOPE, LeakyClassifier

_NEIGHBOURS = 32
_WIDTH = 256
# The CUDA sampler that trained the public weights skips points this near the origin.
_UNSAMPLED_SQUARED_RADIUS = 1e-3


def _add_two_layers(module: nn.Module, inputs: int, outputs: int) -> None:
    for depth, channels in enumerate((inputs, outputs), 1):
        module.add_module(f"conv{depth}", nn.Conv1d(channels, outputs, 1, bias=False))
        module.add_module(f"bn{depth}", nn.BatchNorm1d(outputs))


def _two_layers(module: nn.Module, prefix: str) -> list[ops.Layer]:
    return [
        ops.Layer(f"{prefix}conv{at}", getattr(module, f"conv{at}"), getattr(module, f"bn{at}"))
        for at in (1, 2)
    ]


class NeighbourEmbedding(nn.Module):
    """Samples centres, and pools how their neighbours' features differ from their own."""

    def __init__(self, name: str, channels: int, centres: int) -> None:
        super().__init__()
        self.name, self.centres = name, centres
        _add_two_layers(self, 2 * channels, 2 * channels)

    def forward(self, points: Tensor, features: Tensor) -> tuple[Tensor, Tensor]:
        # Sampling starts at point 0, so a copy of that is never the farthest.
        central = points.square().sum(dim=2, keepdim=True) <= _UNSAMPLED_SQUARED_RADIUS
        chosen = ops.farthest_points(torch.where(central, points[:, :1], points), self.centres)
        centres, own = ops.gather(points, chosen), ops.gather(features, chosen)
        index, layers = ops.knn(centres, points, _NEIGHBOURS), _two_layers(self, f"{self.name}.")
        return centres, ops.sampled_edge_max(features, own, index, *layers)


class OffsetAttention(nn.Module):
    """Self-attention whose residual branch takes the input minus the attention's output."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name
        # Queries and keys have one weight, which the public checkpoints hold under both names.
        self.q_conv = self.k_conv = nn.Conv1d(_WIDTH, _WIDTH // 4, 1, bias=False)
        self.v_conv, self.trans_conv = nn.Conv1d(_WIDTH, _WIDTH, 1), nn.Conv1d(_WIDTH, _WIDTH, 1)
        self.after_norm = nn.BatchNorm1d(_WIDTH)

    def forward(self, features: Tensor) -> Tensor:
        if self.q_conv is not self.k_conv:
            raise robench.RobenchError("PCT: q_conv and k_conv are one module; replace both")
        keys = ops.linear(features, ops.Layer(f"{self.name}.k_conv", self.k_conv, slope=1))
        values = ops.linear(features, ops.Layer(f"{self.name}.v_conv", self.v_conv, slope=1))
        output = ops.Layer(f"{self.name}.trans_conv", self.trans_conv, self.after_norm)
        return features + ops.linear(features - ops.attend(values, keys), output)


class Transformer(nn.Module):
    """Two layers, then four attentions in series. It gives the results of all four."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name
        _add_two_layers(self, _WIDTH, _WIDTH)
        self.sa1, self.sa2, self.sa3, self.sa4 = (
            OffsetAttention(f"{name}.sa{depth}") for depth in range(1, 5)
        )

    def forward(self, features: Tensor) -> list[Tensor]:
        for layer in _two_layers(self, f"{self.name}."):
            features = ops.linear(features, layer)
        return [features := level(features) for level in (self.sa1, self.sa2, self.sa3, self.sa4)]


class PCT(LeakyClassifier):
    """Two levels of nearest neighbours, then attention among the 256 centres that are left."""

    def __init__(self, class_count: int) -> None:
        super().__init__()
        _add_two_layers(self, 3, 64)
        self.gather_local_0 = NeighbourEmbedding("gather_local_0", 64, centres=512)
        self.gather_local_1 = NeighbourEmbedding("gather_local_1", 128, centres=256)
        self.pt_last = Transformer("pt_last")
        self.conv_fuse: Any = nn.ModuleList(
            [nn.Conv1d(5 * _WIDTH, 1024, 1, bias=False), nn.BatchNorm1d(1024)]
        )
        self.add_leaky_head(1024, class_count)

    def forward_features(self, points: Tensor) -> Tensor:
        features = points
        for layer in _two_layers(self, ""):
            features = ops.linear(features, layer)
        _, features = self.gather_local_1(*self.gather_local_0(points, features))
        conv, norm = self.conv_fuse
        levels = torch.cat([*self.pt_last(features), features], dim=2)
        return ops.linear_max(levels, ops.Layer("conv_fuse", conv, norm, LEAKY_SLOPE))


@robench.about(
    citation="Guo, Cai, Liu, Mu, Martin, Hu, PCT, Computational Visual Media 2021",
    order_dependent=True,
)
def pct(
    classes: Sequence[str] = (),
    *,
    weights: Path | None = None,
    up: Axis | None = None,
    mirrored: bool | None = None,
    scale: PositiveFloat | None = None,
) -> PCT:
    """PCT: self-attention among embedded neighbourhoods. It needs weights=FILE.

    Args:
        weights: A checkpoint with PCT_Pytorch's keys. None ships, so only `robench train` goes
            without it.
        up: The axis that was up in training. Left out, the card's, or else found by trial.
        mirrored: Whether it was trained on mirror images, as in `up=y,mirrored=true` for the
            papers' ModelNet files. Left out, the card's, or else found by trial.
        scale: The clouds' radius in training. Left out, the card's, or else 1.
    """
    public = "github.com/Strawberry-Eat-Mango/PCT_Pytorch"
    checkpoint = open_checkpoint("pct", weights, classes, public)
    return build_victim(PCT, checkpoint, classes, up, mirrored, scale, last="linear3")
