"""A threat model: the limits that an attacked cloud must keep."""

from typing import Any

import torch
from pydantic import (
    BaseModel,
    ConfigDict,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveInt,
    ValidationError,
)
from torch import Tensor

from robench.components.about import Change
from robench.components.specs import parse_options
from robench.errors import RobenchError, did_you_mean
from robench.threats.distances import COUNTS, DISTANCES
from robench.threats.projection import project

_WORDS = ("unbounded", "targeted")


class Threat(BaseModel):
    """A set of limits, all of which hold. What it does not name, it does not allow.

    A limit that is not named is None. `added` and `dropped` are then 0, and points stay put unless
    a distance or `moved` is given. `unbounded` lifts every limit on the cloud.

    `queries` limits the forward passes on a sample, and allows no gradients. Under `targeted`, a
    success must reach the sample's target class.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    linf: NonNegativeFloat | None = None
    shift: NonNegativeFloat | None = None
    l2: NonNegativeFloat | None = None
    total_shift: NonNegativeFloat | None = None
    chamfer: NonNegativeFloat | None = None
    hausdorff: NonNegativeFloat | None = None
    moved: NonNegativeInt | None = None
    added: NonNegativeInt | None = None
    dropped: NonNegativeInt | None = None
    unbounded: bool = False
    queries: PositiveInt | None = None
    targeted: bool = False

    def __init__(self, **limits: Any) -> None:
        known = [*DISTANCES, *COUNTS, "queries", *_WORDS]
        for name in limits:
            if name not in known:
                raise RobenchError(f"threat: unknown limit '{name}' {did_you_mean(name, known)}")
        try:
            super().__init__(**limits)
        except ValidationError as error:
            first = error.errors()[0]
            problem = f"{first['loc'][0]}={first['input']}: {first['msg']}"
            raise RobenchError(f"threat: {problem}") from None
        if not (self.unbounded or self.limits) and (self.queries or self.targeted):
            rest = str(self).removeprefix("unbounded")
            raise RobenchError(
                f"threat: it needs a budget too, as in l2=0.5{rest} or unbounded{rest}"
            )
        if self.unbounded == bool(self.limits):
            raise RobenchError("threat: give limits, such as l2=0.5, or else 'unbounded'")

    @classmethod
    def parse(cls, text: str) -> "Threat":
        """Read `l2=0.5,moved=300`, `linf=0.05,targeted` or `unbounded`."""
        parts = [part.strip() for part in text.split(",")]
        words = {word: True for word in _WORDS if word in parts}
        if not (rest := ",".join(part for part in parts if part not in words)):
            return cls(**words)
        if "=" not in rest:
            forms = [*_WORDS, *(f"{name}=..." for name in (*DISTANCES, *COUNTS))]
            raise RobenchError(f"unknown threat '{rest}' {did_you_mean(rest, forms)}")
        return cls(**parse_options(rest, "threat") | words)

    def __str__(self) -> str:
        limits = [f"{name}={limit}".removesuffix(".0") for name, limit in self.limits.items()]
        queries = [f"queries={self.queries}"] if self.queries else []
        return ",".join([*(limits or ["unbounded"]), *queries, *["targeted"] * self.targeted])

    @property
    def limits(self) -> dict[str, float]:
        """The limits on the cloud that are named."""
        return self.model_dump(exclude_none=True, exclude={"queries", *_WORDS})

    @property
    def allows(self) -> set[Change]:
        """The kinds of change that it names: `moves`, `adds`, `drops`."""
        # Alone, moved=0 is the start of a sweep.
        pinned = self.moved == 0 and (self.added, self.dropped) != (None, None)
        named: dict[Change, bool] = {
            "moves": bool(self.limits.keys() - {"added", "dropped"}) and not pinned,
            "adds": self.added is not None,
            "drops": self.dropped is not None,
        }
        return {change for change in named if named[change] or self.unbounded}

    @property
    def ranked(self) -> bool:
        """Whether results under it may be ranked. Chamfer alone leaves one far outlier free."""
        return not self.unbounded and (self.chamfer is None or self.hausdorff is not None)

    def or_else(self, **limits: float) -> "Threat":
        """This threat, or under `unbounded` the given one: the budget of an attack's authors."""
        if not self.unbounded:
            return self
        return Threat(queries=self.queries, targeted=self.targeted, **limits)

    def project(self, clean: Tensor, points: Tensor) -> Tensor:
        """Bring `points` `[B, M, 3]` inside the limits. Clouds inside already are unchanged.

        The result is the nearest such cloud for `linf`, `shift`, `l2`, `total_shift` and their
        mixes, and for `moved` with them (short of `linf` with a sum). Chamfer and Hausdorff sets
        are not convex: there it is a near cloud at the edge. Rows past `N` are added points.
        """
        points = torch.as_tensor(points).to(clean)
        if self.unbounded:
            return points.detach()
        limits = self.limits if "moves" in self.allows else self.limits | {"moved": 0}
        return project(limits, clean, points)
