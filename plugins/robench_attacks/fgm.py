"""The fast gradient method, and its iterative and momentum forms."""

from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor
from torch.nn.functional import normalize

from robench import Batch, Model, Threat, about, toolkit

_POINT_CLOUD_CITATION = "on points, Liu, Yu, Su, ICIP 2019"


@about(
    citation=f"Goodfellow, Shlens, Szegedy, ICLR 2015; {_POINT_CLOUD_CITATION}",
    changes="moves",
    targeted=True,
)
def fgm(model: Model, batch: Batch, threat: Threat) -> Tensor:
    """Take one gradient step on the cross-entropy whose length is the whole budget.

    Under `unbounded` it uses Liu et al.'s budget, l2=2.
    """
    return ifgm(model, batch, threat, steps=1)


@about(
    citation=f"Kurakin, Goodfellow, Bengio, ICLR Workshops 2017; {_POINT_CLOUD_CITATION}",
    changes="moves",
    targeted=True,
    stops_early=True,
)
def ifgm(model: Model, batch: Batch, threat: Threat, *, steps: PositiveInt = 50) -> Tensor:
    """Maximise the cross-entropy from the clean cloud, in steps that add up to the budget.

    Under `unbounded` it uses Liu et al.'s budget, l2=2.

    Args:
        steps: The number of gradient steps. The default is that of IF-Defense's code.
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
    """Run I-FGM with momentum on the normalised gradients.

    Under `unbounded` it uses the budget l2=2.

    Args:
        steps: The number of gradient steps. The step size is the budget divided by it.
        decay: The decay factor of the momentum (mu).
    """
    threat = threat.or_else(l2=2.0)
    aim = toolkit.Aim.of(batch, threat)  # Away from the true class, or towards the target class.
    velocity = batch.points.new_zeros(batch.points.shape)

    def with_momentum(points: Tensor) -> tuple[Tensor, Tensor]:
        """The logits, and the direction of the next step."""
        logits, gradient = toolkit.aim_gradient(model, points, aim)
        unit = normalize(gradient.flatten(1), p=1, eps=1e-30).view_as(gradient)
        return logits, velocity.mul_(decay).add_(unit)

    return toolkit.ascend(
        model, batch, threat, steps=steps, step_size=1 / steps, steer=with_momentum
    )
