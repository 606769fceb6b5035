"""IF-Defense: restoration onto a learnt implicit surface."""

from pathlib import Path

import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from robench import Draws, about, toolkit
from robench_defenses.networks.occupancy import REACH, Occupancy, frame_of, splat
from robench_defenses.networks.weights import frozen
from robench_defenses.resizing import inliers, resized

_POINTS, _NOISE = 1024, 0.01
# The occupancy that counts as the surface.
_LEVEL = 0.2
_FLAT = 0.1
_NEIGHBOURS, _REPELLED_WITHIN, _REPULSION_FADES = 5, 0.07, 0.03


@about(citation="Wu, Duan, Wang, Fan, Guibas, IF-Defense, arXiv 2010.05272")
def if_defense(
    points: Tensor,
    draws: Draws,
    *,
    steps: NonNegativeInt = 6,
    lr: PositiveFloat = 0.012,
    repulsion: NonNegativeFloat = 3000.0,
    weights: Path | None = None,
) -> Tensor:
    """Delete outliers, infer the solid, and spread 1,024 points evenly over its surface.

    Args:
        steps: Adam's steps. The authors take 201.
        lr: Adam's first rate, which falls to nothing. The authors keep 0.001.
        repulsion: The weight of the term that spreads the points. The authors take 500.
        weights: A network from `robench train-defense if-defense`, in place of the shipped one.
    """
    network = frozen(_build, "if-defense", weights, points.device)
    restored = []
    for kept, own in inliers(points, draws):
        centre, factor = frame_of(kept)
        framed = (kept - centre) * factor
        start = resized(framed, _POINTS, own) + _NOISE * own.normal(_POINTS, 3)
        # On the CPU torch convolves a batch of one so slowly that two copies take half the time.
        grids = [each[:1].contiguous() for each in network(splat(framed).repeat(2, 1, 1, 1, 1))]
        fixed = [each.detach() for each in grids]
        settled = _settled(network, fixed, start.detach(), steps, lr, repulsion)
        if start.requires_grad:
            settled = _following(network, grids, settled + (start - start.detach()))
        centred = settled - settled.mean(1, keepdim=True)
        restored.append(centred / centred.norm(dim=2).max())
    return torch.cat(restored)


@torch.enable_grad()
def _settled(
    network: Occupancy, grids: list[Tensor], points: Tensor, steps: int, lr: float, repulsion: float
) -> Tensor:
    points = points.clamp(-REACH, REACH).requires_grad_()
    adam = toolkit.Adam(points, lr=lr, betas=(0.5, 0.999))
    level = torch.full_like(points[..., 0], _LEVEL)
    for step in range(steps):
        logits = network.logits(grids, points)
        squared = toolkit.to_neighbours(points, _NEIGHBOURS).square().sum(3).clamp_min(1e-12)
        crowding = (_REPELLED_WITHIN - squared.sqrt()) * (-squared / _REPULSION_FADES**2).exp()
        off_surface = binary_cross_entropy_with_logits(logits, level, reduction="sum")
        adam.lr = lr * (1 - step / steps)
        adam.descend(off_surface + repulsion * crowding.mean())
    return points.detach()


def _following(network: Occupancy, grids: list[Tensor], points: Tensor) -> Tensor:
    """The same points, with the gradient of points that stay on their level of the occupancy.

    So an attack sees how to move the surface itself, which BPDA would hide from it.
    """
    logits = network.logits(grids, points)
    (normals,) = torch.autograd.grad(logits.sum(), points, retain_graph=True)
    squared = normals.square().sum(2, keepdim=True)
    # Where the occupancy is nearly flat, no surface holds the point.
    steps = normals / (squared + _FLAT * squared.median()).clamp_min(1e-12)
    return points - (logits - logits.detach())[..., None] * steps


def _build(_: object) -> Occupancy:
    return Occupancy()
