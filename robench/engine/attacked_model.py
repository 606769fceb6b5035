"""The model that an attack queries."""

from dataclasses import dataclass, replace

from torch import Tensor

from robench.engine.adaptive import Adaptive
from robench.engine.pipeline import Victim
from robench.tensors.clouds import Clouds
from robench.tensors.draws import Draws


@dataclass(frozen=True, eq=False)
class AttackedModel:
    """An undefended victim or surrogate, or in adaptive mode a victim behind its defense.

    Attributes:
        repeats: The number of draws over which a gradient is averaged (EOT).
    """

    victim: Victim
    is_random: bool
    adaptive: Adaptive | None = None
    repeats: int = 1

    @property
    def gives_verdicts(self) -> bool:
        """Whether the referee will classify every cloud exactly as this model does."""
        return self.adaptive is not None and not self.is_random

    def copy(self) -> "AttackedModel":
        """A copy, so that an attack cannot change the model that judges it."""
        victim, adaptive = self.victim.copy(), self.adaptive
        if adaptive:
            adaptive = replace(adaptive, pipeline=replace(adaptive.pipeline, victim=victim))
        return replace(self, victim=victim, adaptive=adaptive)

    def __call__(self, clouds: Clouds, draws: Draws) -> Tensor:
        return (self.adaptive or self.victim)(clouds, draws)
