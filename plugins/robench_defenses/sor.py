"""Statistical outlier removal."""

from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor

from robench import Clouds, about, ops


@about(citation="Zhou, Chen, Zhang, Fang, Zhou, Yu, DUP-Net, ICCV 2019")
def sor(
    points: Tensor, *, k: PositiveInt = 2, alpha: NonNegativeFloat = 1.1, squared: bool = True
) -> Clouds:
    """Delete the points that lie unusually far from their neighbours.

    Args:
        k: The neighbours over which a point's distance is averaged.
        alpha: A point stays if that is at most `alpha` standard deviations over the cloud's mean.
        squared: Average squared distances, as IF-Defense's code does.
    """
    if points.shape[1] < 2:
        return Clouds.of(points)
    fixed = points.detach()
    neighbours = ops.gather(fixed, ops.knn(fixed, fixed, k + 1)[..., 1:])
    distances = (neighbours.double() - fixed.double()[:, :, None]).square().sum(-1)
    spread = (distances if squared else distances.sqrt()).mean(-1)
    # Where all spreads are equal, their mean can round to just under them.
    mean = spread.mean(1, keepdim=True).fmax(spread.amin(1, keepdim=True))
    return Clouds(points, spread <= mean + alpha * spread.std(1, keepdim=True))
