"""What an attack is made on."""

from dataclasses import dataclass, replace

from torch import Tensor

from robench.engine.adaptive import Adaptive
from robench.engine.pipeline import Victim
from robench.tensors.clouds import Clouds
from robench.tensors.draws import Draws


@dataclass(frozen=True, eq=False)
class Opponent:
    """A bare victim or surrogate, or in adaptive mode a victim behind its defense.

    Attributes:
        repeats: The draws over which a gradient is averaged.
    """

    victim: Victim
    is_random: bool
    adaptive: Adaptive | None = None
    repeats: int = 1

    @property
    def is_judge(self) -> bool:
        """Whether its answer on a cloud is the verdict on that cloud."""
        return self.adaptive is not None and not self.is_random

    def copy(self) -> "Opponent":
        """One that an attack may do with as it likes."""
        victim, adaptive = self.victim.copy(), self.adaptive
        if adaptive:
            adaptive = replace(adaptive, pipeline=replace(adaptive.pipeline, victim=victim))
        return replace(self, victim=victim, adaptive=adaptive)

    def __call__(self, clouds: Clouds, draws: Draws) -> Tensor:
        return (self.adaptive or self.victim)(clouds, draws)
