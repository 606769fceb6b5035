"""The simple black-box attack."""

from pydantic import PositiveFloat
from torch import Tensor
from torch.nn.functional import one_hot

from robench import Batch, Model, Threat, about, toolkit


@about(
    citation="Guo, Gardner, You, Wilson, Weinberger, Simple black-box adversarial attacks, "
    "ICML 2019",
    access="scores",
    changes="moves",
    targeted=True,
)
def simba(model: Model, batch: Batch, threat: Threat, *, step: PositiveFloat = 0.32) -> Tensor:
    """Try each coordinate once, in random order, and keep the moves that raise the margin.

    It takes at most 6N + 1 queries, and ends at the first success.

    Args:
        step: How far a coordinate is moved, if the threat allows that much, as in SI-Adv.
    """
    size = batch.points.shape[1]
    order = batch.draws.permutation(3 * size)
    moves = min(step, toolkit.point_reach(threat, size)) * one_hot(order % 3, 3).float()
    return toolkit.probe(model, batch, threat, order // 3, moves)
