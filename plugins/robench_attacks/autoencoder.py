"""AdvPC's auto-encoder, and its training loss."""

from collections.abc import Callable, Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from robench import Dataset, checkpoints, ops, toolkit

_ENCODER, _DECODER = (3, 64, 128, 128, 256, 128), (128, 256, 256)
# The first 80% of the steps encode only this many points, which is four times as fast.
_FEW_POINTS = 256


class Autoencoder(nn.Module):
    """Encodes a cloud of any size as 128 max-pooled features, and decodes `size` points."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.convs = nn.ModuleList(nn.Conv1d(*pair, 1) for pair in pairwise(_ENCODER))
        self.norms = nn.ModuleList(nn.BatchNorm1d(width) for width in _ENCODER[1:])
        hidden = (part for pair in pairwise(_DECODER) for part in (nn.Linear(*pair), nn.ReLU()))
        self.decoder = nn.Sequential(*hidden)
        self.out = nn.Linear(_DECODER[-1], 3 * size)

    def forward(self, points: Tensor) -> Tensor:
        pairs: Any = enumerate(zip(self.convs, self.norms, strict=True))
        layers = [ops.Layer(f"convs.{depth}", conv, norm) for depth, (conv, norm) in pairs]
        return self.out(self.decoder(ops.linear_max(points, *layers))).unflatten(1, (-1, 3))


def load_autoencoder(path: Path | None) -> nn.Module:
    """The frozen network from a checkpoint, or the shipped one."""
    stored = checkpoints.load(path) if path else checkpoints.shipped("advpc-autoencoder")
    rows = len(stored.tensors.get("out.bias", range(3)))
    network = Autoencoder(rows // 3)
    stored.restore(network)
    return toolkit.frozen_copy(network)


def setup_training(
    data: Dataset, options: Mapping[str, Any], device: torch.device
) -> tuple[nn.Module, Callable[[Tensor, float], Tensor]]:
    """Learn to reconstruct each cloud, with the Chamfer distance as the loss."""
    clouds = torch.from_numpy(data.points)
    network = Autoencoder(clouds.shape[1])

    def loss(rows: Tensor, progress: float) -> Tensor:
        targets = clouds[rows].to(device)
        encoded = torch.randperm(clouds.shape[1])[: _FEW_POINTS if progress < 0.8 else None]
        return toolkit.chamfer(targets, network(targets[:, encoded]))

    return network, loss
