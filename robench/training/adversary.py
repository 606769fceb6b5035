"""The attack that adversarial training makes on each batch."""

import numpy as np
import torch
from torch import Tensor, nn

from robench.tensors.draws import Draws
from robench.tensors.networks import frozen_copy, logits_of
from robench.threats.threat import Threat
from robench.toolkit import ascend, steepest
from robench.toolkit.batch import Batch
from robench.toolkit.model import Model

# The length of all steps together, in budgets: 7 steps of 0.01 at linf=0.05, as in ModelNet40-C.
_TRAVEL = 1.4


def attacked(
    network: nn.Module, points: Tensor, labels: Tensor, threat: Threat, steps: int
) -> Tensor:
    """PGD from a random start, against the network as it now is in eval mode."""
    frozen, rows = frozen_copy(network), np.arange(len(points))
    ids = tuple(map(str, rows))
    # It counts as random so that the last step is taken, with no pass to pick the best.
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
    return ascend(model, batch, threat, steps=steps, step_size=_TRAVEL / steps, start=start)
