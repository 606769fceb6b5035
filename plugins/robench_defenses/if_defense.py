"""IF-Defense: moving the points back onto a learnt implicit surface."""

from pathlib import Path

import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from robench import Draws, Trainable, about, toolkit
from robench_defenses.networks.corruption import SOLIDS
from robench_defenses.networks.occupancy import (
    GRID_RADIUS,
    Occupancy,
    grid_transform,
    setup_training,
    splat,
)
from robench_defenses.networks.weights import load_network
from robench_defenses.resizing import inliers, resize

_POINTS, _NOISE = 1024, 0.01
_SURFACE_OCCUPANCY = 0.2
# A share of the median squared gradient of the occupancy.
_DAMPING = 0.1
_NEIGHBOURS, _REPULSION_RADIUS, _REPULSION_BANDWIDTH = 5, 0.07, 0.03


@about(
    citation="Wu, Duan, Wang, Fan, Guibas, IF-Defense, arXiv 2010.05272",
    trainable=Trainable(setup_training, dataset=SOLIDS, epochs=10, batch_size=4, lr=3e-3),
)
def if_defense(
    points: Tensor,
    draws: Draws,
    *,
    steps: NonNegativeInt = 6,
    lr: PositiveFloat = 0.012,
    repulsion: NonNegativeFloat = 3000.0,
    weights: Path | None = None,
) -> Tensor:
    """Delete outliers, predict an occupancy field, and spread 1,024 points evenly over its surface.

    Args:
        steps: The number of Adam steps on the points. The authors use 201.
        lr: The initial learning rate, which decays to zero. The authors use a constant 0.001.
        repulsion: The weight of the loss term that spreads the points. The authors use 500.
        weights: A checkpoint from `robench train -f if-defense`, to use instead of the shipped one.
    """
    network = load_network(_build, "if-defense", weights, points.device)
    restored = []
    for kept, own in inliers(points, draws):
        centre, scale = grid_transform(kept)
        scaled = (kept - centre) * scale
        start = resize(scaled, _POINTS, own) + _NOISE * own.normal(_POINTS, 3)
        # On the CPU torch convolves a batch of one so slowly that two copies take half the time.
        grids = [each[:1].contiguous() for each in network(splat(scaled).repeat(2, 1, 1, 1, 1))]
        fixed = [each.detach() for each in grids]
        moved = _optimise_points(network, fixed, start.detach(), steps, lr, repulsion)
        if start.requires_grad:
            moved = _with_implicit_gradient(network, grids, moved + (start - start.detach()))
        centred = moved - moved.mean(1, keepdim=True)
        restored.append(centred / centred.norm(dim=2).max())
    return torch.cat(restored)


@torch.enable_grad()
def _optimise_points(
    network: Occupancy, grids: list[Tensor], points: Tensor, steps: int, lr: float, repulsion: float
) -> Tensor:
    """Minimise the distance from the surface's occupancy, plus a repulsion between neighbours."""
    points = points.clamp(-GRID_RADIUS, GRID_RADIUS).requires_grad_()
    adam = toolkit.Adam(points, lr=lr, betas=(0.5, 0.999))
    level = torch.full_like(points[..., 0], _SURFACE_OCCUPANCY)
    for step in range(steps):
        logits = network.logits(grids, points)
        squared = toolkit.to_neighbours(points, _NEIGHBOURS).square().sum(3).clamp_min(1e-12)
        crowding = (_REPULSION_RADIUS - squared.sqrt()) * (-squared / _REPULSION_BANDWIDTH**2).exp()
        off_surface = binary_cross_entropy_with_logits(logits, level, reduction="sum")
        adam.lr = lr * (1 - step / steps)
        adam.descend(off_surface + repulsion * crowding.mean())
    return points.detach()


def _with_implicit_gradient(network: Occupancy, grids: list[Tensor], points: Tensor) -> Tensor:
    """The same points, differentiable as if each stayed on its level set of the occupancy.

    This shows an attack how its input moves the predicted surface, which BPDA would hide.
    """
    logits = network.logits(grids, points)
    (normals,) = torch.autograd.grad(logits.sum(), points, retain_graph=True)
    squared = normals.square().sum(2, keepdim=True)
    # Damping keeps the step finite where the occupancy is nearly flat.
    steps = normals / (squared + _DAMPING * squared.median()).clamp_min(1e-12)
    return points - (logits - logits.detach())[..., None] * steps


def _build(_: object) -> Occupancy:
    return Occupancy()
