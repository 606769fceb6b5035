"""AdvPC's auto-encoder, and its training."""

from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from robench import Dataset, checkpoints, ops, toolkit

_ENCODER, _DECODER = (3, 64, 128, 128, 256, 128), (128, 256, 256)
_BATCH = 32
# Most epochs encode this many points, which is four times as quick.
_FEW_POINTS = 256


class Autoencoder(nn.Module):
    """From a cloud of any size, through 128 pooled features, to `size` points."""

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
    """The frozen network of a file, or the shipped one."""
    stored = checkpoints.load(path) if path else checkpoints.shipped("advpc-autoencoder")
    rows = len(stored.tensors.get("out.bias", range(3)))
    network = Autoencoder(rows // 3)
    stored.restore(network)
    return toolkit.frozen_copy(network)


def reconstruction_error(network: nn.Module, inputs: Tensor, clouds: Tensor) -> Tensor:
    """The Chamfer distance from each cloud to what the network makes of its input."""
    return toolkit.chamfer(clouds, network(inputs))


def train(data: Dataset, epochs: int, device: torch.device) -> tuple[nn.Module, Iterator[float]]:
    """Learn to rebuild each cloud, by the Chamfer distance."""
    clouds = torch.from_numpy(data.points)
    network = Autoencoder(clouds.shape[1]).to(device)

    def losses(rows: Tensor, epoch: int) -> Tensor:
        targets = clouds[rows].to(device)
        seen = torch.randperm(clouds.shape[1])[: _FEW_POINTS if epoch < 0.8 * epochs else None]
        return reconstruction_error(network, targets[:, seen], targets)

    return network, toolkit.fit(network, losses, len(clouds), epochs=epochs, batch=_BATCH)
