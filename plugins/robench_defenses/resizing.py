"""What the restoring defenses start from."""

from collections.abc import Iterator

from torch import Tensor

from robench import Draws, ops
from robench_defenses.sor import sor


def inliers(points: Tensor, draws: Draws) -> Iterator[tuple[Tensor, Draws]]:
    """What SOR leaves of each cloud, as a batch of one, with that cloud's draws."""
    for row, kept in enumerate(sor(points).unbind()):
        yield kept[None], draws[[row]]


def resized(points: Tensor, size: int, draws: Draws) -> Tensor:
    """Each cloud whole as often as fits in `size`, and then a random subset of it."""
    count = points.shape[1]
    order = draws.permutation(count).repeat(1, -(-size // count))
    return ops.gather(points, order[:, :size])
