"""The class that describes one limit of a threat."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

from pydantic import Field, TypeAdapter

from robench.threats.geometry import as_clouds

if TYPE_CHECKING:
    from torch import Tensor

    from robench.tensors.clouds import Clouds
    from robench.tensors.draws import Draws

RELATIVE_TOLERANCE = 1e-4
_MAX_ROUNDING_TOLERANCE = 5e-3
_FLOAT32_EPSILON = 2.0**-23

_adapter_for = cache(TypeAdapter)


@dataclass(frozen=True)
class Limit(ABC):
    """One limit of a threat, such as `l2=0.5`: a distance from the clean cloud, and a budget.

    To add one, define `distance`, `project` and `steepest` in a subclass, and return the subclass
    from the hook `robench_limits`. The methods take batches, and treat each cloud independently.

    Attributes:
        name: Its name in a threat.
        budget: The largest distance that is allowed.
        budget_type: The numbers that a budget may be, as a pydantic annotation.
    """

    name: str
    budget: float

    budget_type: ClassVar[Any] = Annotated[float, Field(ge=0, allow_inf_nan=False)]

    @classmethod
    def parse(cls, value: object) -> float:
        """Convert the text or number after `name=` to a budget, or raise a `ValueError`."""
        return _adapter_for(cls.budget_type).validate_python(value)

    @abstractmethod
    def distance(self, clean: Tensor, attacked: Clouds) -> Tensor:
        """The distance `[B]` of each attacked cloud from its clean cloud `[B, N, 3]`.

        Row `i` of an attacked cloud is point `i`, and added points follow. The referee passes
        float64. Return infinity for a cloud that no budget would allow.
        """

    @abstractmethod
    def project(self, clean: Tensor, points: Tensor) -> Tensor:
        """The nearest clouds to `points` `[B, N, 3]` within the budget, or at least near ones."""

    @abstractmethod
    def steepest(self, gradient: Tensor, points: Tensor) -> Tensor:
        """The step `[B, N, 3]` of steepest ascent from `points`, about as long as the budget."""

    def random_start(self, clean: Tensor, draws: Draws) -> Tensor:
        """Random clouds for an attack to start from. They are projected afterwards.

        By default each is half a steepest step from the clean cloud, along Gaussian noise.
        """
        return clean + self.steepest(draws.normal(*clean.shape[1:]), clean) / 2

    def permits(self, distance: Tensor, clean: Tensor) -> Tensor:
        """Whether each distance `[B]` is within the budget, up to rounding. NaN is not."""
        allowed = self.budget * (1 + RELATIVE_TOLERANCE)
        within = distance <= allowed
        tolerance = self.budget * _MAX_ROUNDING_TOLERANCE
        if within.equal(distance <= allowed + tolerance):
            return within
        # Under a tiny budget, the rounding of the float32 coordinates matters too.
        rounding = self.distance(clean, as_clouds(clean * (1 + _FLOAT32_EPSILON))).nan_to_num()
        return distance <= allowed + rounding.clamp_max(tolerance)
