"""Statistical outlier removal."""

from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor

from robench import Clouds, about, toolkit


@about(citation="Zhou, Chen, Zhang, Fang, Zhou, Yu, DUP-Net, ICCV 2019")
def sor(
    points: Tensor, *, k: PositiveInt = 2, alpha: NonNegativeFloat = 1.1, squared: bool = True
) -> Clouds:
    """Delete the points that lie unusually far from their neighbours.

    Args:
        k: The number of neighbours over which a point's distance is averaged.
        alpha: A point is kept if that average is at most `alpha` standard deviations above the
            cloud's mean.
        squared: Average squared distances, as IF-Defense's code does.
    """
    spreads = toolkit.spread(points.detach().double(), k, squared=squared)
    return Clouds(points, ~toolkit.outliers(spreads, alpha))
