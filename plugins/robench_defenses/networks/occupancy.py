"""A small convolutional occupancy network on a grid, and its training."""

from collections.abc import Iterator, Sequence
from itertools import pairwise, product

import torch
from torch import Tensor, nn
from torch.nn import functional

from robench import Dataset, RobenchError, toolkit
from robench_defenses.networks.damage import damaged, random_maps

# A shape's longest side, and half the side of the grid around it.
SIDE, REACH = 0.9, 0.55

_NODES = 32
_WIDTHS = (8, 24, 40, 40)
_HIDDEN = 32
_QUERIES, _SCORED = 6144, 2048
# How far from the surface queries lie, in the unit sphere.
_SPREADS = (0.012, 0.03, 0.1)


def frame_of(points: Tensor) -> tuple[Tensor, Tensor]:
    """The centre and the factor that put each cloud's bounding box in the middle of the grid."""
    low, high = points.amin(1, keepdim=True), points.amax(1, keepdim=True)
    return (low + high) / 2, SIDE / (high - low).amax(2, keepdim=True).clamp_min(1e-6)


def splat(points: Tensor) -> Tensor:
    """At each node, how many points are near and where they lie from it: `[B, 4, 32, 32, 32]`."""
    place = (points.clamp(-REACH, REACH - 1e-4) + REACH) * ((_NODES - 1) / (2 * REACH))
    corners = torch.tensor(list(product((0, 1), repeat=3)), device=points.device)
    nodes = place.detach().long()[:, :, None] + corners
    offsets = place[:, :, None] - nodes
    shares = (1 - offsets.abs()).prod(3, keepdim=True)
    # The last axis of a grid is x, as `grid_sample` has it.
    flat = (nodes * nodes.new_tensor([1, _NODES, _NODES**2])).sum(3, keepdim=True).flatten(1, 2)
    values = torch.cat([shares, 2 * shares * offsets], 3).flatten(1, 2)
    sums = values.new_zeros(len(points), _NODES**3, 4).scatter_add(
        1, flat.expand_as(values), values
    )
    return (3 * sums / (sums[..., :1] + 0.3)).unflatten(1, (_NODES,) * 3).movedim(4, 1)


class Occupancy(nn.Module):
    """A U-Net makes grids of features from a cloud, and `logits` reads them at any point."""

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
        places = (queries * ((_NODES - 1) / (_NODES * REACH)))[:, None, None]
        read = [functional.grid_sample(grid, places, align_corners=False) for grid in grids]
        return 4 * self.decoder(torch.cat(read, 1).flatten(2).mT)[..., 0]


def train(data: Dataset, epochs: int, device: torch.device) -> tuple[nn.Module, Iterator[float]]:
    """Learn which points are inside each solid, from a damaged sample of its surface."""
    if data.inside is None:
        raise RobenchError(
            f"{data.name} does not say what is inside its shapes; "
            "train on solids, such as those of shapes:split=train,points=4096"
        )
    network, surfaces = Occupancy().to(device), torch.from_numpy(data.points)
    sources = torch.randint(surfaces.shape[1], (_QUERIES,))
    spreads = torch.tensor(_SPREADS).repeat(_QUERIES // len(_SPREADS))[:, None]
    queries = surfaces[:, sources] + spreads * torch.randn(len(data), _QUERIES, 3)
    queries[:, : _QUERIES // 12].uniform_(-1, 1)
    inside = torch.stack(
        [torch.from_numpy(data.inside(row, each.numpy())) for row, each in enumerate(queries)]
    )

    def losses(rows: Tensor, _: int) -> Tensor:
        scored, splats, asked = torch.randperm(_QUERIES)[:_SCORED], [], []
        for row, matrix in zip(rows, random_maps(len(rows)), strict=True):
            cloud = damaged(surfaces[row, None] @ matrix, min(1024, surfaces.shape[1]))
            centre, factor = frame_of(cloud)
            splats.append(splat((cloud - centre) * factor))
            asked.append((queries[row, None, scored] @ matrix - centre) * factor)
        logits = network.logits(network(torch.cat(splats).to(device)), torch.cat(asked).to(device))
        truth = inside[rows][:, scored].to(logits)
        return functional.binary_cross_entropy_with_logits(logits, truth, reduction="none").mean(1)

    return network, toolkit.fit(network, losses, len(data), epochs=epochs, batch=4, lr=3e-3)
