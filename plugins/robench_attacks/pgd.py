"""Projected gradient descent."""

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
    travel: PositiveFloat = 2.5,
    random_start: bool = True,
) -> Tensor:
    """Ascend the cross-entropy, and project onto the budget.

    Under `unbounded` it takes Liu et al.'s budget, l2=2.

    Args:
        steps: Gradient steps.
        travel: The length of all steps together, in budgets.
        random_start: Begin at a random cloud, half a budget out.
    """
    threat = threat.or_else(l2=2.0)
    start = None
    # Under a count of points, noise would choose which of them move.
    if random_start and threat.moved is None:
        start = toolkit.random_start(threat, batch.points, batch.draws)
    return toolkit.ascend(model, batch, threat, steps=steps, step_size=travel / steps, start=start)
