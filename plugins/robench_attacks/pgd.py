"""Projected gradient descent."""

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from robench import Batch, Model, Threat, about, toolkit


@about(
    citation="Madry et al., ICLR 2018; on points, Liu, Yu, Su, ICIP 2019",
    changes="moves",
    targeted=True,
    stops_early=True,
)
def pgd(
    model: Model,
    batch: Batch,
    threat: Threat,
    *,
    steps: PositiveInt = 50,
    step_size: PositiveFloat | None = None,
    restarts: PositiveInt = 1,
    random_start: bool = True,
) -> Tensor:
    """Maximise the cross-entropy by gradient steps, and project each onto the budget.

    Under `unbounded` it uses Liu et al.'s budget, l2=2.

    Args:
        steps: The number of gradient steps in each run.
        step_size: The length of a step as a fraction of the budget, such as 0.1. By default it is
            2.5 / steps, as in Madry et al.
        restarts: The number of runs. Each sample keeps the result with the largest margin.
        random_start: Start the first run half a budget from the clean cloud, in a random
            direction. Further runs always start at random.
    """
    threat = threat.or_else(l2=2.0)
    aim = toolkit.Aim.of(batch, threat)  # Away from the true class, or towards the target class.
    step_size = step_size or 2.5 / steps

    def run(at_random: bool) -> Tensor:
        start = toolkit.random_start(threat, batch.points, batch.draws) if at_random else None
        return toolkit.ascend(model, batch, threat, steps=steps, step_size=step_size, start=start)

    # Under a limit on the number of moved points, the first gradient chooses which points may move.
    # It chooses better at the clean cloud than at a random start.
    first = run(random_start and threat.moved is None)
    if restarts == 1:
        return first
    best = toolkit.Best(first)
    for restart in range(restarts):
        points = run(at_random=True) if restart else first
        with torch.no_grad():
            best.offer(points, aim.margin(model(points)))
    return best.points
