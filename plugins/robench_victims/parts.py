"""What the architectures share."""

from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import TypeVar

import torch
from torch import Tensor, nn

import robench
from robench import checkpoints, ops


class Classifier(nn.Module):
    """A network from clouds `[B, N, 3]` to logits, which ends in the layers of `head`."""

    classes: tuple[str, ...] = ()
    head: list[ops.Layer]
    dropout: nn.Dropout

    def add_head(self, class_count: int) -> None:
        """Add the head of the PointNet family, which takes 1,024 channels."""
        self.fc1, self.bn1 = nn.Linear(1024, 512), nn.BatchNorm1d(512)
        self.fc2, self.bn2 = nn.Linear(512, 256), nn.BatchNorm1d(256)
        self.fc3 = nn.Linear(256, class_count)
        self.dropout = nn.Dropout(0.4)
        self.head = [
            ops.Layer("fc1", self.fc1, self.bn1),
            ops.Layer("fc2", self.fc2, self.bn2),
            ops.Layer("fc3", self.fc3, slope=1),
        ]

    def describe(self, points: Tensor) -> Tensor:
        """One feature vector for each cloud."""
        raise NotImplementedError

    def classify(self, features: Tensor) -> Tensor:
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
        return self.classify(self.describe(points))


class SharedLayers(nn.Module):
    """ReLU layers that every point shares, under the keys `mlp_convs.j` and `mlp_bns.j`."""

    def __init__(
        self, name: str, widths: tuple[int, ...], conv: type[nn.Conv1d | nn.Conv2d] = nn.Conv2d
    ) -> None:
        super().__init__()
        self.layers = [
            ops.Layer(f"{name}.{depth}", conv(inputs, outputs, 1), nn.BatchNorm1d(outputs))
            for depth, (inputs, outputs) in enumerate(pairwise(widths))
        ]
        self.mlp_convs = nn.ModuleList(layer.linear for layer in self.layers)
        self.mlp_bns = nn.ModuleList(layer.norm for layer in self.layers if layer.norm)


Network = TypeVar("Network", bound=Classifier)


def open_checkpoint(name: str, weights: Path | None) -> checkpoints.Checkpoint:
    """The user's file, or else the shipped checkpoint."""
    return checkpoints.shipped(name) if weights is None else checkpoints.load(weights)


def frozen(
    build: Callable[[int], Network], checkpoint: checkpoints.Checkpoint, last: str = "fc3.weight"
) -> Network:
    """A network with the checkpoint's weights and classes, ready to be attacked."""
    # The initial weights are thrown away, so they should not advance the caller's generator.
    with torch.random.fork_rng(devices=[]):
        network = build(checkpoint.class_count(last))
    checkpoint.restore(network)
    network.classes = checkpoint.classes
    return network.eval().requires_grad_(False)
