"""A small PU-Net, and its training loss."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from robench import Dataset, Draws, RobenchError, ops
from robench_defenses.networks.corruption import corrupt, random_linear_maps
from robench_defenses.resizing import resize

INPUT_POINTS, RATIO = 1024, 4

# Each set-abstraction stage's number of centres, number of neighbours, and layer widths.
_STAGES = ((INPUT_POINTS, 12, (32, 32)), (256, 16, (48, 48)), (64, 16, (64, 64)))
_WIDTH = 48
# Offsets are measured in this unit, about the spacing of points, so that features are near 1.
_UNIT = 0.1
# The loss is computed on this many random points of each cloud.
_LOSS_POINTS = 1024


class Upsampler(nn.Module):
    """From `[B, N, 3]` to `[B, 4N, 3]`: it predicts four offsets from each point."""

    def __init__(self) -> None:
        super().__init__()
        self.stages, self.lifts, channels = nn.ModuleList(), nn.ModuleList(), 0
        for *_, (hidden, width) in _STAGES:
            self.stages.extend([nn.Linear(3 + channels, hidden), nn.Linear(hidden, width)])
            self.lifts.append(nn.Linear(width, _WIDTH))
            channels = width
        self.placed = nn.Linear(3 * len(_STAGES[1:]), _WIDTH)
        self.mix = nn.Linear(_WIDTH, _WIDTH)
        self.branches = nn.Linear(_WIDTH, RATIO * 32)
        self.out = nn.Linear(32, 3)

    def forward(self, points: Tensor) -> Tensor:
        all_points = positions = points / _UNIT
        features, summed, offsets = None, torch.zeros(()), []
        for depth, (count, k, _) in enumerate(_STAGES):
            centres = (
                ops.gather(positions, ops.farthest_points(positions, count)) if depth else positions
            )
            layers = [ops.Layer(f"stages.{i}", self.stages[i]) for i in (2 * depth, 2 * depth + 1)]  # type: ignore[arg-type]
            features = ops.group_max(
                positions, features, centres, ops.knn(centres, positions, k), *layers
            )
            positions, lifted = centres, self.lifts[depth](features)
            if depth:
                lifted, offset = _interpolate(lifted, centres, all_points)
                offsets.append(offset)
            summed = summed + lifted
        mixed = self.mix((summed + self.placed(torch.cat(offsets, 2))).relu()).relu()
        moves = self.out(self.branches(mixed).relu().unflatten(2, (RATIO, -1)))
        return (points[:, :, None] + _UNIT * moves).flatten(1, 2)


def _interpolate(features: Tensor, centres: Tensor, points: Tensor) -> tuple[Tensor, Tensor]:
    """The features of each point's three nearest centres, and its offset from them, averaged."""
    index = ops.knn(points, centres, 3)
    offsets = points[:, :, None] - ops.gather(centres, index)
    weights = normalize(1 / (offsets.square().sum(3, keepdim=True) + 0.05), p=1, dim=2)
    return (weights * ops.gather(features, index)).sum(2), (weights * offsets).sum(2)


def setup_training(
    data: Dataset, options: Mapping[str, Any], device: torch.device
) -> tuple[nn.Module, Callable[[Tensor, float], Tensor]]:
    """Learn to cover each dense surface, and to stay on it, from a corrupted sample."""
    if data.normals is None or data.points.shape[1] < RATIO * INPUT_POINTS:
        raise RobenchError(
            f"the upsampler learns from {RATIO * INPUT_POINTS:,} or more points a shape, with "
            "normals, such as those of shapes:split=train,points=4096"
        )
    network = Upsampler()
    surfaces, all_normals = torch.from_numpy(data.points), torch.from_numpy(data.normals)

    def loss(rows: Tensor, progress: float) -> Tensor:
        maps = random_linear_maps(len(rows))
        dense = surfaces[rows] @ maps
        dense = dense / dense.norm(dim=2).amax(1)[:, None, None]
        normals = normalize(all_normals[rows] @ maps.inverse().mT, dim=2)
        draws = Draws.seeded(torch.initial_seed(), ["batch"], "training")
        inputs = [resize(corrupt(each[None], INPUT_POINTS), INPUT_POINTS, draws) for each in dense]
        output = network(torch.cat(inputs).to(device))
        return _surface_loss(output, dense.to(device), normals.to(device))

    return network, loss


def _surface_loss(output: Tensor, dense: Tensor, normals: Tensor) -> Tensor:
    """A sampled Chamfer distance, with more weight on holes and on points off the surface."""
    sampled = output[:, torch.randperm(output.shape[1])[:_LOSS_POINTS]]
    squared, index = ops.nearest(sampled, dense)
    heights = ((sampled - ops.gather(dense, index)) * ops.gather(normals, index)).sum(2)
    uncovered = ops.nearest(dense[:, torch.randperm(dense.shape[1])[:_LOSS_POINTS]], output)[0]
    off_surface = heights.abs() + 10 * squared
    return (off_surface + (uncovered + 1e-8).sqrt() + 30 * uncovered).mean(1) / _UNIT
