"""PointGuard's small PointNet, and its training loss."""

from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from robench import Dataset, ops

SUBSET_SIZE = 16

_POINT_WIDTHS, _HEAD_WIDTHS = (3, 32, 64, 256), (256, 160, 96)


class SubsetClassifier(nn.Module):
    """A PointNet with no T-Net, so that a point's features are computed once for all subsets."""

    def __init__(self, classes: Sequence[str], class_count: int) -> None:
        super().__init__()
        self.classes = tuple(classes)
        pairs = [*pairwise(_POINT_WIDTHS), *pairwise(_HEAD_WIDTHS)]
        self.linears = nn.ModuleList(nn.Linear(*pair) for pair in pairs)
        self.norms = nn.ModuleList(nn.BatchNorm1d(width) for _, width in pairs)
        self.out = nn.Linear(_HEAD_WIDTHS[-1], class_count)

    def forward(self, points: Tensor, subsets: Tensor) -> Tensor:
        """The logits `[B, S, classes]` of the subsets `[B, S, k]` of each cloud."""
        values = points
        pairs: Any = enumerate(zip(self.linears, self.norms, strict=True))
        for depth, (linear, norm) in pairs:
            if depth == len(_POINT_WIDTHS) - 1:
                values = ops.gather_max(values, subsets)
            values = ops.linear(values, ops.Layer(f"linears.{depth}", linear, norm))
        return self.out(values)


def setup_training(
    data: Dataset, options: Mapping[str, Any], device: torch.device
) -> tuple[nn.Module, Callable[[Tensor, float], Tensor]]:
    """Learn each shape's class from four random subsets of 32 of its points."""
    count = len(data.classes) or int(data.labels.max()) + 1
    network = SubsetClassifier(data.classes, count)
    clouds, labels = torch.from_numpy(data.points), torch.from_numpy(data.labels)

    def loss(rows: Tensor, progress: float) -> Tensor:
        points = clouds[rows[:, None], torch.randint(clouds.shape[1], (len(rows), 2 * SUBSET_SIZE))]
        points = points * (0.9 + 0.2 * torch.rand(len(rows), 1, 3))
        subsets = torch.rand(len(rows), 4, 2 * SUBSET_SIZE).argsort(2)[..., :SUBSET_SIZE]
        logits = network(points.to(device), subsets.to(device)).mT
        targets = labels[rows, None].expand(-1, 4).to(device)
        return functional.cross_entropy(logits, targets)

    return network, loss
