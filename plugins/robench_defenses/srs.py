"""Simple random sampling."""

from pydantic import NonNegativeInt
from torch import Tensor

from robench import Draws, about, ops


@about(citation="Yang et al., Adversarial attack and defense on point sets, arXiv 1902.10899")
def srs(points: Tensor, draws: Draws, *, drop: NonNegativeInt | None = None) -> Tensor:
    """Delete random points; the rest come in random order.

    Args:
        drop: How many to delete; one is always kept. By default 500, or from a cloud of fewer
            than 1,000 points, half.
    """
    size = points.shape[1]
    dropped = min(500, size // 2) if drop is None else min(drop, size - 1)
    return ops.gather(points, draws.permutation(size)[:, dropped:])
