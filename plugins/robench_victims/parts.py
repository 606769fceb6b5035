"""What the architectures share.

Layers are properties, so that a submodule can be replaced like that of any other network.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

import robench
from robench import checkpoints, ops


class Classifier(nn.Module):
    """A network from clouds `[B, N, 3]` to logits, which ends in the layers of `head`."""

    _classes: tuple[str, ...] = ()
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
        self.name = name
        self.mlp_convs = nn.ModuleList(conv(*pair, 1) for pair in pairwise(widths))
        self.mlp_bns = nn.ModuleList(nn.BatchNorm1d(width) for width in widths[1:])

    @property
    def layers(self) -> list[ops.Layer]:
        pairs: Any = zip(self.mlp_convs, self.mlp_bns, strict=True)
        return [ops.Layer(f"{self.name}.{depth}", *pair) for depth, pair in enumerate(pairs)]


Network = TypeVar("Network", bound=Classifier)


def open_checkpoint(
    name: str, weights: Path | None, classes: Sequence[str]
) -> checkpoints.Checkpoint | None:
    """The weights that were asked for. Unasked: the shipped ones, or none for new classes."""
    if weights is None and classes:
        return None
    if weights is None or str(weights) == "shipped":
        return checkpoints.shipped(name)
    return checkpoints.load(weights)


def assemble(
    build: Callable[[int], Network],
    checkpoint: checkpoints.Checkpoint | None,
    classes: Sequence[str],
    last: str = "fc3",
) -> Network:
    """A network to train on `classes`. Without any, the checkpoint's own, ready to be attacked."""
    if checkpoint and not classes:
        # The initial weights are thrown away, so they should not advance the caller's generator.
        with torch.random.fork_rng(devices=[]):
            network = build(checkpoint.class_count(f"{last}.weight"))
        checkpoint.restore(network)
        return network.eval().requires_grad_(False)
    network = build(len(classes))
    network.classes = classes
    if checkpoint:
        _for_classes(checkpoint, network, last).restore(network)
    return network


def _for_classes(
    checkpoint: checkpoints.Checkpoint, network: Classifier, last: str
) -> checkpoints.Checkpoint:
    """The checkpoint with the network's last layer, but for the rows of classes that both know."""
    count, classes = checkpoint.class_count(f"{last}.weight"), network.classes
    known = checkpoint.classes or (classes if len(classes) == count else ())
    new_rows = [row for row, name in enumerate(classes) if name in known]
    old_rows = [known.index(classes[row]) for row in new_rows]
    tensors = dict(checkpoint.tensors)
    for key, fresh in network.get_submodule(last).state_dict(prefix=f"{last}.").items():
        # What does not fit is left for `restore` to report.
        if key in tensors and tensors[key].shape == (count, *fresh.shape[1:]):
            rows = tensors[key][old_rows].to(fresh.dtype)
            tensors[key] = fresh.clone()
            tensors[key][new_rows] = rows
    return replace(checkpoint, tensors=tensors, classes=classes)
