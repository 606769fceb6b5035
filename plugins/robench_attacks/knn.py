"""The kNN attack."""

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from robench import Batch, Model, Threat, about, toolkit


@about(
    citation="Tsai, Yang, Ho, Jin, Robust adversarial objects against deep learning models, "
    "AAAI 2020",
    changes="moves",
    targeted=True,
    stops_early=True,
)
def knn(
    model: Model,
    batch: Batch,
    threat: Threat,
    *,
    steps: PositiveInt = 2500,
    lr: PositiveFloat = 0.001,
    kappa: NonNegativeFloat = 15.0,
    chamfer_weight: NonNegativeFloat = 3.0,
    knn_weight: NonNegativeFloat = 5.0,
    k: PositiveInt = 5,
    alpha: NonNegativeFloat = 1.05,
) -> Tensor:
    """Fool the model by a wide margin, with a penalty on the points that become outliers.

    If the dataset has normals, they are taken to point outward, and a move into the shape is
    projected onto the tangent plane. Under `unbounded` it uses the authors' budget, shift=0.1.

    Args:
        steps: The number of Adam steps. The last iterate is the result.
        lr: Adam's learning rate.
        kappa: The confidence of the C&W loss: the margin at which that loss is zero.
        chamfer_weight: The weight of the summed squared distances to the clean cloud.
        knn_weight: The weight of the outliers' summed squared distances to their neighbours.
        k: The number of neighbours of a point.
        alpha: An outlier lies this many standard deviations above the mean distance.
    """
    threat, aim = threat.or_else(shift=0.1), toolkit.Aim.of(batch, threat)
    clean, normals = batch.points, batch.given_normals

    def outside(points: Tensor) -> Tensor:
        if normals is None:
            return points
        return points - ((points - clean) * normals).sum(-1, keepdim=True).clamp_max(0) * normals

    adam = toolkit.ProjectedAdam.near(batch, threat, lr=lr, constrain=outside)
    for _ in range(steps):
        knn_distances = toolkit.spread(adam.points, k)
        outlier_distances = (knn_distances * toolkit.outliers(knn_distances.detach(), alpha)).sum(1)
        chamfer = toolkit.gaps(adam.points, clean).square().sum(1)
        penalty = chamfer_weight * chamfer + knn_weight * outlier_distances
        adam.step(aim.cw_loss(model(adam.points), kappa) + penalty)
    return adam.points.detach()
