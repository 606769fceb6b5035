"""The fast gradient method, and its iterative and momentum forms."""

from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor
from torch.nn.functional import normalize

from robench import Batch, Model, Threat, about, toolkit

_ON_POINTS = "on points, Liu, Yu, Su, ICIP 2019"


@about(
    citation=f"Goodfellow, Shlens, Szegedy, ICLR 2015; {_ON_POINTS}", changes="moves", targeted=True
)
def fgm(model: Model, batch: Batch, threat: Threat) -> Tensor:
    """Spend the whole budget in one step up the cross-entropy.

    Under `unbounded` it takes Liu et al.'s budget, l2=2.
    """
    return ifgm(model, batch, threat, steps=1)


@about(
    citation=f"Kurakin, Goodfellow, Bengio, ICLR Workshops 2017; {_ON_POINTS}",
    changes="moves",
    targeted=True,
    stops_early=True,
)
def ifgm(model: Model, batch: Batch, threat: Threat, *, steps: PositiveInt = 50) -> Tensor:
    """Climb the cross-entropy from the clean cloud, in steps that add up to one budget.

    Under `unbounded` it takes Liu et al.'s budget, l2=2.

    Args:
        steps: Gradient steps; 50 as in IF-Defense's code.
    """
    return toolkit.ascend(model, batch, threat.or_else(l2=2.0), steps=steps, step_size=1 / steps)


@about(
    citation="Dong et al., Boosting adversarial attacks with momentum, CVPR 2018",
    changes="moves",
    targeted=True,
    stops_early=True,
)
def mifgm(
    model: Model,
    batch: Batch,
    threat: Threat,
    *,
    steps: PositiveInt = 50,
    decay: NonNegativeFloat = 1.0,
) -> Tensor:
    """I-FGM along a running sum of normalised gradients.

    Under `unbounded` it takes the budget l2=2.

    Args:
        steps: Gradient steps, which together are one budget long.
        decay: The weight of the sum so far (mu).
    """
    threat, aim = threat.or_else(l2=2.0), toolkit.Aim.of(batch, threat)
    velocity = batch.points.new_zeros(batch.points.shape)

    def with_momentum(points: Tensor) -> tuple[Tensor, Tensor]:
        logits, gradient = toolkit.aim_gradient(model, points, aim)
        unit = normalize(gradient.flatten(1), p=1, eps=1e-30).view_as(gradient)
        return logits, velocity.mul_(decay).add_(unit)

    return toolkit.ascend(
        model, batch, threat, steps=steps, step_size=1 / steps, steer=with_momentum
    )
