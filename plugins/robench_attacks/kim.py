"""Kim et al.'s sparse attack."""

from typing import Any, Literal

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from robench import Batch, Clouds, Model, Threat, about, ops, toolkit

_INITIAL_NOISE, _BOX_MARGIN = 1e-4, 0.01


def _refuses(threat: Threat, options: dict[str, Any]) -> str | None:
    if f"{options['change']}s" in threat.allows:
        return None
    return f"the threat does not let it {options['change']} points; set its option `change`"


@about(
    citation="Kim, Hua, Nguyen, Yeung, Minimal adversarial examples for deep learning on 3D point "
    "clouds, ICCV 2021",
    changes=("moves", "adds"),
    goal="minimal",
    refuses=_refuses,
    targeted=True,
    stops_early=True,
)
def kim(
    model: Model,
    batch: Batch,
    threat: Threat,
    *,
    change: Literal["move", "add"] = "move",
    count_weight: NonNegativeFloat = 0.15,
    distance_weight: NonNegativeFloat = 50.0,
    steps: PositiveInt = 250,
    lr: PositiveFloat = 0.01,
) -> Clouds:
    """Move or add as few points as possible to fool the model.

    Each point has an offset and a gate. A gate that falls to zero gets no gradient and stays
    closed, which makes the result sparse. The last steps oscillate across the decision boundary, so
    the success with the smallest penalty is returned. The authors' code returns the last step.

    Args:
        change: Move the points whose gate is open, or add moved copies of them.
        count_weight: The weight of the sum of the gates.
        distance_weight: The weight of the squared Hausdorff distance.
        steps: The number of Adam steps.
        lr: Adam's learning rate.
    """
    clean, draws, aim = batch.points, batch.draws, toolkit.Aim.of(batch, threat)
    size = clean.shape[1]
    low, high = clean.amin(1, keepdim=True), clean.amax(1, keepdim=True)
    noise = _INITIAL_NOISE * draws.uniform(size, 1)
    gates = torch.where(draws.uniform(size, 1) < 0.5, noise, 1 - noise).requires_grad_()
    offsets = (_INITIAL_NOISE * draws.normal(size, 3)).requires_grad_()
    adam = toolkit.Adam(gates, offsets, lr=lr)

    def clouds_of(state: Tensor) -> Clouds:
        moved = clean + state[..., :1].clamp(0, 1) * state[..., 1:]
        if change == "move":
            return Clouds.of(threat.project(clean, moved) + (moved - moved.detach()))
        return _with_copies(threat, clean, moved, state[..., 0].detach())

    best = toolkit.Best(torch.cat([gates, offsets], -1))
    for _ in range(steps):
        attacked = clouds_of(state := torch.cat([gates, offsets], -1))
        logits, distance = model(attacked), toolkit.hausdorff(clean, attacked).square()
        penalty = count_weight * gates.clamp(0, 1).sum((1, 2)) + distance_weight * distance
        best.offer(state, torch.where(aim.margin(logits) > 0, -penalty, -torch.inf))
        adam.descend(aim.cw_loss(logits) + penalty)
        with torch.no_grad():
            offsets.clamp_(low - _BOX_MARGIN - clean, high + _BOX_MARGIN - clean)
    return clouds_of(best.or_else(state))


def _with_copies(threat: Threat, clean: Tensor, moved: Tensor, gates: Tensor) -> Clouds:
    """The clean points, followed by the moved copies that have the largest open gates."""
    order = gates.argsort(dim=1, descending=True, stable=True)[:, : threat.added]
    opened = gates.gather(1, order) > 0
    # A copy with a closed gate lies on a clean point, and would lower the Chamfer distance.
    clouds = []
    for sample, count in enumerate(opened.sum(1).tolist()):
        origin = clean[[sample]]
        cloud = torch.cat([origin, ops.gather(moved[[sample]], order[[sample], :count])], 1)
        clouds.append(threat.project(origin, cloud) + (cloud - cloud.detach()))
    return Clouds.of(clouds)
