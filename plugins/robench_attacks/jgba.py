"""The joint gradient based attack."""

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor
from torch.autograd import grad
from torch.nn.functional import normalize

from robench import Batch, Clouds, Model, Threat, about, toolkit


@about(
    citation="Ma, Meng, Wu, Xu, Zhang, Efficient joint gradient based attack against SOR defense "
    "for 3D point cloud classification, ACM MM 2020",
    changes="moves",
    targeted=True,
    stops_early=True,
)
def jgba(
    model: Model,
    batch: Batch,
    threat: Threat,
    *,
    steps: PositiveInt = 40,
    step_size: PositiveFloat = 0.1,
    k: PositiveInt = 10,
    alpha: NonNegativeFloat = 1.0,
) -> Tensor:
    """Maximise the sum of the losses before and after outlier removal.

    Each point's gradient is normalised separately. The perturbation is projected, which the
    authors' code omits. Under `unbounded` it uses their budget, shift=0.1.

    Args:
        steps: The number of gradient steps. A step takes two passes.
        step_size: The length of a step, as a fraction of the budget.
        k: The number of neighbours in the attack's own outlier removal (unsquared distances).
        alpha: Its threshold, in standard deviations.
    """
    threat, aim = threat.or_else(shift=0.1), toolkit.Aim.of(batch, threat)

    def joint_gradient(points: Tensor) -> tuple[None, Tensor]:
        kept = ~toolkit.outliers(toolkit.spread(points, k, squared=False), alpha)
        points = points.detach().requires_grad_()
        # In float64, since a confident model's cross-entropy has no float32 gradient.
        views = model(points).double(), model(Clouds(points, kept)).double()
        (gradient,) = grad([aim.cross_entropy(each).sum() for each in views], points)
        return None, -normalize(gradient, dim=-1, eps=1e-30)

    return toolkit.ascend(
        model, batch, threat, steps=steps, step_size=step_size, steer=joint_gradient
    )
