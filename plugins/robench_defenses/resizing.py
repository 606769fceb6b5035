"""The preprocessing that DUP-Net and IF-Defense share."""

from collections.abc import Iterator

from torch import Tensor

from robench import Draws, ops
from robench_defenses.sor import sor


def inliers(points: Tensor, draws: Draws) -> Iterator[tuple[Tensor, Draws]]:
    """Each cloud after SOR, as a batch of one, with that cloud's draws."""
    for row, kept in enumerate(sor(points).unbind()):
        yield kept[None], draws[[row]]


def resize(points: Tensor, size: int, draws: Draws) -> Tensor:
    """Resample each cloud to `size` points. No point is repeated before all have been used."""
    count = points.shape[1]
    order = draws.permutation(count).repeat(1, -(-size // count))
    return ops.gather(points, order[:, :size])
