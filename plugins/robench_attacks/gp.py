"""Gradient projection."""

from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor

from robench import Batch, Model, Threat, about, toolkit


@about(
    citation="Liu, Yu, Su, Adversarial shape perturbations on 3D point clouds, ECCV Workshops 2020",
    changes="moves",
    targeted=True,
    stops_early=True,
)
def gradient_projection(
    model: Model,
    batch: Batch,
    threat: Threat,
    *,
    steps: PositiveInt = 20,
    thickness: NonNegativeFloat = 0.05,
) -> Tensor:
    """Maximise the loss, and keep each point near the clean surface.

    The authors triangulate the cloud. robench needs no mesh: it approximates the surface by each
    point's tangent plane. Under `unbounded` it uses the authors' budget, l2=1.

    Args:
        steps: The number of gradient steps. The step size is the budget divided by it.
        thickness: How far a point may leave the surface (the paper's tau).
    """

    def onto_surface(points: Tensor) -> Tensor:
        height = ((points - batch.points) * batch.normals).sum(-1, keepdim=True)
        return points - (height - height.clamp(-thickness, thickness)) * batch.normals

    threat = threat.or_else(l2=1.0)
    return toolkit.ascend(
        model, batch, threat, steps=steps, step_size=1 / steps, constrain=onto_surface
    )
