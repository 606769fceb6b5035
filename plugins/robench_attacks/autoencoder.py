"""AdvPC's auto-encoder, and its training."""

from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from robench import checkpoints, ops, toolkit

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


def fit(network: Autoencoder, clouds: Tensor, epochs: int) -> Iterator[float]:
    """Train with Adam on the Chamfer distance, and yield each epoch's mean."""
    adam = torch.optim.Adam(network.parameters(), fused=True)
    steps = epochs * (batches := -(-len(clouds) // _BATCH))
    schedule = torch.optim.lr_scheduler.OneCycleLR(adam, 3e-3, steps + 1, pct_start=0.1)
    network.train()
    for epoch in range(epochs):
        total = 0.0
        for rows in torch.randperm(len(clouds)).tensor_split(batches):
            targets = clouds[rows].to(network.out.weight.device)
            seen = torch.randperm(clouds.shape[1])[: _FEW_POINTS if epoch < 0.8 * epochs else None]
            with ops.quick_training():
                errors = reconstruction_error(network, targets[:, seen], targets)
            adam.zero_grad()
            errors.mean().backward()
            adam.step()
            schedule.step()
            total += float(errors.detach().sum())
        yield total / len(clouds)
    network.eval()
