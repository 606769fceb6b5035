"""A small PU-Net, and its training."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from robench import Dataset, Draws, RobenchError, ops, toolkit
from robench_defenses.networks.damage import damaged, random_maps
from robench_defenses.resizing import resized

INPUTS, RATIO = 1024, 4

# Each stage's centres, neighbours and widths.
_STAGES = ((INPUTS, 12, (32, 32)), (256, 16, (48, 48)), (64, 16, (64, 64)))
_WIDTH = 48
# Offsets are measured in this unit, about the spacing of points, so that features are near 1.
_UNIT = 0.1
_SCORED = 1024


class Upsampler(nn.Module):
    """From `[B, N, 3]` to `[B, 4N, 3]`: each point becomes four, as its surroundings suggest."""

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
        everywhere = places = points / _UNIT
        features, summed, offsets = None, torch.zeros(()), []
        for depth, (count, k, _) in enumerate(_STAGES):
            centres = ops.gather(places, ops.farthest_points(places, count)) if depth else places
            layers = [ops.Layer(f"stages.{i}", self.stages[i]) for i in (2 * depth, 2 * depth + 1)]  # type: ignore[arg-type]
            features = ops.group_max(
                places, features, centres, ops.knn(centres, places, k), *layers
            )
            places, lifted = centres, self.lifts[depth](features)
            if depth:
                lifted, offset = _interpolated(lifted, centres, everywhere)
                offsets.append(offset)
            summed = summed + lifted
        mixed = self.mix((summed + self.placed(torch.cat(offsets, 2))).relu()).relu()
        moves = self.out(self.branches(mixed).relu().unflatten(2, (RATIO, -1)))
        return (points[:, :, None] + _UNIT * moves).flatten(1, 2)


def _interpolated(features: Tensor, centres: Tensor, points: Tensor) -> tuple[Tensor, Tensor]:
    """The features of each point's three nearest centres, and its offset from them, averaged."""
    index = ops.knn(points, centres, 3)
    offsets = points[:, :, None] - ops.gather(centres, index)
    weights = normalize(1 / (offsets.square().sum(3, keepdim=True) + 0.05), p=1, dim=2)
    return (weights * ops.gather(features, index)).sum(2), (weights * offsets).sum(2)


def train(data: Dataset, epochs: int, device: torch.device) -> tuple[nn.Module, Iterator[float]]:
    """Learn to cover each dense surface, and to stay on it, from a damaged sample."""
    if data.normals is None or data.points.shape[1] < RATIO * INPUTS:
        raise RobenchError(
            f"the upsampler learns from {RATIO * INPUTS:,} or more points a shape, with normals, "
            "such as those of shapes:split=train,points=4096"
        )
    network = Upsampler().to(device)
    surfaces, all_normals = torch.from_numpy(data.points), torch.from_numpy(data.normals)

    def losses(rows: Tensor, epoch: int) -> Tensor:
        maps = random_maps(len(rows))
        dense = surfaces[rows] @ maps
        dense = dense / dense.norm(dim=2).amax(1)[:, None, None]
        normals = normalize(all_normals[rows] @ maps.inverse().mT, dim=2)
        draws = Draws.seeded(torch.initial_seed(), [f"{epoch} {rows.tolist()}"], "training")
        inputs = [resized(damaged(each[None], INPUTS), INPUTS, draws) for each in dense]
        made = network(torch.cat(inputs).to(device))
        return _misfit(made, dense.to(device), normals.to(device))

    return network, toolkit.fit(network, losses, len(data), epochs=epochs, batch=4, lr=5e-3)


def _misfit(made: Tensor, dense: Tensor, normals: Tensor) -> Tensor:
    """Chamfer's distance on samples, with more weight on holes and on leaving the surface."""
    some = made[:, torch.randperm(made.shape[1])[:_SCORED]]
    squared, index = ops.nearest(some, dense)
    heights = ((some - ops.gather(dense, index)) * ops.gather(normals, index)).sum(2)
    uncovered = ops.nearest(dense[:, torch.randperm(dense.shape[1])[:_SCORED]], made)[0]
    stray = heights.abs() + 10 * squared
    return (stray + (uncovered + 1e-8).sqrt() + 30 * uncovered).mean(1) / _UNIT
