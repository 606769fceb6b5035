"""Simple random sampling."""

from pydantic import NonNegativeInt
from torch import Tensor

from robench import Draws, about, ops


@about(citation="Yang et al., Adversarial attack and defense on point sets, arXiv 1902.10899")
def srs(points: Tensor, draws: Draws, *, drop: NonNegativeInt | None = None) -> Tensor:
    """Delete random points; the others are returned in random order.

    Args:
        drop: The number of points to delete; one is always kept. The default is 500, or half
            of a cloud that has fewer than 1,000 points.
    """
    size = points.shape[1]
    dropped = min(500, size // 2) if drop is None else min(drop, size - 1)
    return ops.gather(points, draws.permutation(size)[:, dropped:])
