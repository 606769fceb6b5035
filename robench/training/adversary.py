"""The attack of adversarial training."""

import numpy as np
import torch
from torch import Tensor, nn

from robench.tensors.draws import Draws
from robench.tensors.networks import frozen_copy, logits_of
from robench.threats.threat import Threat
from robench.toolkit import ascend, steepest
from robench.toolkit.batch import Batch
from robench.toolkit.model import Model

# The sum of all step sizes, relative to the budget. ModelNet40-C takes 7 x 0.01 at linf=0.05.
_TOTAL_STEP_SIZE = 1.4


def attacked(
    network: nn.Module, points: Tensor, labels: Tensor, threat: Threat, steps: int
) -> Tensor:
    """PGD from a random start, against the current weights in eval mode."""
    frozen, rows = frozen_copy(network), np.arange(len(points))
    ids = tuple(map(str, rows))
    # Marked as random, so that `ascend` returns its last step and spends no pass to find the best.
    model = Model(
        True,
        1,
        lambda clouds, _: logits_of(frozen(clouds.points), len(clouds)),
        "gradients",
        points,
        np.zeros_like(rows),
        rows,
    )
    batch = Batch(points, labels, labels, ids, Draws.seeded(0, ids, "unused"))
    start = None
    if threat.moved is None:
        fractions = torch.rand_like(points)
        start = points + fractions * steepest(threat, torch.randn_like(points), points=points)
    return ascend(
        model, batch, threat, steps=steps, step_size=_TOTAL_STEP_SIZE / steps, start=start
    )
