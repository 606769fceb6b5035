"""A small convolutional occupancy network on a grid, and its training loss."""

from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise, product
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from robench import Dataset, RobenchError
from robench_defenses.networks.corruption import corrupt, random_linear_maps

# A shape's longest side, and half the side of the grid around it.
SHAPE_SIZE, GRID_RADIUS = 0.9, 0.55

_RESOLUTION = 32
_WIDTHS = (8, 24, 40, 40)
_HIDDEN = 32
# The labelled query points of each shape, and how many of them a step uses.
_QUERIES, _QUERIES_PER_STEP = 6144, 2048
# The standard deviations of the noise that moves queries off the surface.
_QUERY_STDS = (0.012, 0.03, 0.1)


def grid_transform(points: Tensor) -> tuple[Tensor, Tensor]:
    """The centre and the scale that put each cloud's bounding box in the middle of the grid."""
    low, high = points.amin(1, keepdim=True), points.amax(1, keepdim=True)
    return (low + high) / 2, SHAPE_SIZE / (high - low).amax(2, keepdim=True).clamp_min(1e-6)


def splat(points: Tensor) -> Tensor:
    """Voxelise: the nearby points' density and mean offset at each node, `[B, 4, 32, 32, 32]`."""
    position = (points.clamp(-GRID_RADIUS, GRID_RADIUS - 1e-4) + GRID_RADIUS) * (
        (_RESOLUTION - 1) / (2 * GRID_RADIUS)
    )
    corners = torch.tensor(list(product((0, 1), repeat=3)), device=points.device)
    nodes = position.detach().long()[:, :, None] + corners
    offsets = position[:, :, None] - nodes
    weights = (1 - offsets.abs()).prod(3, keepdim=True)
    # The last axis of a grid is x, as `grid_sample` has it.
    flat = (
        (nodes * nodes.new_tensor([1, _RESOLUTION, _RESOLUTION**2]))
        .sum(3, keepdim=True)
        .flatten(1, 2)
    )
    values = torch.cat([weights, 2 * weights * offsets], 3).flatten(1, 2)
    sums = values.new_zeros(len(points), _RESOLUTION**3, 4).scatter_add(
        1, flat.expand_as(values), values
    )
    return (3 * sums / (sums[..., :1] + 0.3)).unflatten(1, (_RESOLUTION,) * 3).movedim(4, 1)


class Occupancy(nn.Module):
    """A U-Net computes feature grids from a cloud, and `logits` decodes them at any point."""

    def __init__(self) -> None:
        super().__init__()
        self.first = nn.Conv3d(4, _WIDTHS[0], 3, padding=1)
        steps = list(pairwise(_WIDTHS))
        self.down = nn.ModuleList(nn.Conv3d(fine, coarse, 2, 2) for fine, coarse in steps)
        self.before = nn.ModuleList(nn.Conv3d(each, each, 3, padding=1) for each in _WIDTHS[1:])
        self.up = nn.ModuleList(nn.ConvTranspose3d(coarse, fine, 2, 2) for fine, coarse in steps)
        self.after = nn.ModuleList(nn.Conv3d(each, each, 3, padding=1) for each in _WIDTHS[:-1])
        self.decoder = nn.Sequential(
            nn.Linear(_WIDTHS[0] + _WIDTHS[1], _HIDDEN),
            nn.ReLU(),
            nn.Linear(_HIDDEN, _HIDDEN),
            nn.ReLU(),
            nn.Linear(_HIDDEN, 1),
        )

    def forward(self, splats: Tensor) -> list[Tensor]:
        """The two finest grids of features."""
        grids = [self.first(splats.contiguous(memory_format=torch.channels_last_3d))]
        for down, convolve in zip(self.down, self.before, strict=True):
            coarse = down(grids[-1].relu())
            grids.append(coarse + convolve(coarse.relu()))
        for level in reversed(range(len(self.up))):
            joined = grids[level] + self.up[level](grids[level + 1].relu())
            grids[level] = joined + self.after[level](joined.relu())
        return grids[:2]

    def logits(self, grids: Sequence[Tensor], queries: Tensor) -> Tensor:
        """The log-odds `[B, Q]` that each query `[B, Q, 3]` is inside."""
        # Without aligned corners, a cell's centre is in the same place at both sizes.
        positions = (queries * ((_RESOLUTION - 1) / (_RESOLUTION * GRID_RADIUS)))[:, None, None]
        features = [functional.grid_sample(grid, positions, align_corners=False) for grid in grids]
        return 4 * self.decoder(torch.cat(features, 1).flatten(2).mT)[..., 0]


def setup_training(
    data: Dataset, options: Mapping[str, Any], device: torch.device
) -> tuple[nn.Module, Callable[[Tensor, float], Tensor]]:
    """Learn which points are inside each solid, from a corrupted sample of its surface."""
    if data.inside is None:
        raise RobenchError(
            f"{data.name} does not say what is inside its shapes; "
            "train on solids, such as those of shapes:split=train,points=4096"
        )
    network, surfaces = Occupancy(), torch.from_numpy(data.points)
    sources = torch.randint(surfaces.shape[1], (_QUERIES,))
    stds = torch.tensor(_QUERY_STDS).repeat(_QUERIES // len(_QUERY_STDS))[:, None]
    queries = surfaces[:, sources] + stds * torch.randn(len(data), _QUERIES, 3)
    queries[:, : _QUERIES // 12].uniform_(-1, 1)
    inside = torch.stack(
        [torch.from_numpy(data.inside(row, each.numpy())) for row, each in enumerate(queries)]
    )

    def loss(rows: Tensor, progress: float) -> Tensor:
        chosen, splats, batch_queries = torch.randperm(_QUERIES)[:_QUERIES_PER_STEP], [], []
        for row, matrix in zip(rows, random_linear_maps(len(rows)), strict=True):
            cloud = corrupt(surfaces[row, None] @ matrix, min(1024, surfaces.shape[1]))
            centre, scale = grid_transform(cloud)
            splats.append(splat((cloud - centre) * scale))
            batch_queries.append((queries[row, None, chosen] @ matrix - centre) * scale)
        logits = network.logits(
            network(torch.cat(splats).to(device)), torch.cat(batch_queries).to(device)
        )
        labels = inside[rows][:, chosen].to(logits)
        return functional.binary_cross_entropy_with_logits(logits, labels)

    return network, loss
