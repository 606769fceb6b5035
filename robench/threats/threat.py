"""A threat model: the limits that an attacked cloud must stay within."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, ConfigDict, PositiveInt, ValidationError

from robench.base.errors import RobenchError, did_you_mean
from robench.base.plugins import Plugins
from robench.base.specs import parse_options
from robench.threats.builtin import BUILT_IN, Count, Moved, Norm
from robench.threats.limit import Limit

if TYPE_CHECKING:
    from torch import Tensor

    from robench.base.about import Change

_FLAGS = ("unbounded", "targeted")
_SETTINGS = (*_FLAGS, "queries")
_LIMIT_NAME = re.compile(r"[a-z][a-z0-9_]{0,59}")
# Attacks are compared by the first of these that a threat limits.
_MEASURES = ("dropped", "added", "l2", "linf", "chamfer", "hausdorff", "moved")

LimitClasses = Mapping[str, type[Limit]]


class Threat(BaseModel):
    """A set of limits, all of which must hold. A change that no limit names is not allowed.

    A built-in limit that is not named is None. No point may then be added or dropped, and none may
    move unless a distance or `moved` is given. `unbounded` lifts every limit on the cloud.

    `queries` limits the forward passes on a sample, and allows no gradients. Under `targeted`, a
    success must reach the sample's target class.
    """

    # The limits that plugins add are extra fields.
    model_config = ConfigDict(frozen=True, extra="allow")

    linf: float | None = None
    shift: float | None = None
    l2: float | None = None
    total_shift: float | None = None
    chamfer: float | None = None
    hausdorff: float | None = None
    moved: int | None = None
    added: int | None = None
    dropped: int | None = None
    unbounded: bool = False
    queries: PositiveInt | None = None
    targeted: bool = False

    _classes: LimitClasses

    def __init__(self, classes: LimitClasses | None = None, /, **values: Any) -> None:
        """Take limits as keywords. `classes` replaces the search among the installed plugins."""
        classes = _classes_for(values, None) if classes is None else classes
        settings = {name: values[name] for name in _SETTINGS if name in values}
        # In a fixed order, so that each threat has one text.
        names = dict.fromkeys([*BUILT_IN, *sorted(values.keys() - settings.keys())])
        budgets = {
            name: _budget(classes.get(name, Limit), name, values[name])
            for name in names
            if values.get(name) is not None
        }
        try:
            super().__init__(**budgets, **settings)
        except ValidationError as error:
            name = str(error.errors()[0]["loc"][0])
            raise _invalid(name, values[name], error) from None
        self._classes = classes
        if not (self.unbounded or budgets) and (self.queries or self.targeted):
            rest = str(self).removeprefix("unbounded")
            raise RobenchError(
                f"threat: it needs a budget too, as in l2=0.5{rest} or unbounded{rest}"
            )
        if self.unbounded == bool(budgets):
            raise RobenchError("threat: give limits, such as l2=0.5, or else 'unbounded'")

    @classmethod
    def parse(cls, text: str, plugins: Plugins | None = None) -> Threat:
        """Parse `l2=0.5,moved=300`, `linf=0.05,targeted` or `unbounded`.

        A limit that is not built in must come from one of the plugins.
        """
        values = _values_in(text)
        return cls(_classes_for(values, plugins), **values)

    @staticmethod
    @lru_cache(maxsize=1024)
    def read(text: str) -> Threat:
        """Parse the text that a run or an entry stores, without loading any plugin.

        A plugin's limit then has its name and budget, which is all that a report needs.
        """
        return Threat(BUILT_IN, **_values_in(text))

    def __str__(self) -> str:
        limits = [f"{name}={budget}".removesuffix(".0") for name, budget in self.limits.items()]
        queries = [f"queries={self.queries}"] if self.queries else []
        targeted = ["targeted"] if self.targeted else []
        return ",".join([*(limits or ["unbounded"]), *queries, *targeted])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Threat) and str(self) == str(other)

    def __hash__(self) -> int:
        return hash(str(self))

    @property
    def limits(self) -> dict[str, float]:
        """The budget of each limit on the cloud, by name."""
        values = vars(self) | (self.model_extra or {})
        return {k: value for k, value in values.items() if value is not None and k not in _SETTINGS}

    @property
    def constraints(self) -> list[Limit]:
        """The same limits, as `Limit` objects."""
        budgets, classes = self.limits, self._classes if self.model_extra else BUILT_IN
        if not budgets.keys() <= classes.keys():
            classes = _classes_for(budgets, None)
        return [classes[name](name, budget) for name, budget in budgets.items()]

    @property
    def allows(self) -> set[Change]:
        """The kinds of change that it allows: `moves`, `adds` and `drops`."""
        # `moved=0` alone still counts as moving, since it is the first value of a sweep.
        fixed = self.moved == 0 and (self.added, self.dropped) != (None, None)
        named: dict[Change, bool] = {
            "moves": bool(self.limits.keys() - {"added", "dropped"}) and not fixed,
            "adds": self.added is not None,
            "drops": self.dropped is not None,
        }
        return {change for change in named if named[change] or self.unbounded}

    @property
    def ranked(self) -> bool:
        """Whether results under it are ranked. Chamfer alone would allow one far outlier."""
        return not self.unbounded and (self.chamfer is None or self.hausdorff is not None)

    @property
    def measure(self) -> str:
        """The name of the distance or count by which attacks under it are compared."""
        budgets = self.limits
        return next((name for name in (*_MEASURES, *budgets) if budgets.get(name)), "l2")

    @property
    def drops_affect_distances(self) -> bool:
        """Whether dropping points can break a limit other than `dropped`, such as `chamfer`."""
        return not all(isinstance(limit, Norm | Count) for limit in self.constraints)

    def or_else(self, **limits: float) -> Threat:
        """This threat, or the given limits if it is `unbounded`: for attacks that need a budget."""
        if not self.unbounded:
            return self
        return Threat(queries=self.queries, targeted=self.targeted, **limits)

    def project(self, clean: Tensor, points: Tensor) -> Tensor:
        """Project `points` `[B, M, 3]` into the limits. Rows past `N` are added points.

        The result is the nearest allowed cloud under `linf`, `shift`, `l2`, `total_shift` and any
        combination of them, also with `moved` (unless `linf` meets `l2` or `total_shift` there).
        Under other limits it is a near one. A cloud within the built-in limits is unchanged.
        """
        import torch

        from robench.threats.projection import project

        points = torch.as_tensor(points).to(clean)
        if self.unbounded:
            return points.detach()
        fixed = [] if "moves" in self.allows else [Moved("moved", 0)]
        return project([*self.constraints, *fixed], clean, points)


def _values_in(text: str) -> dict[str, str]:
    parts = [part.strip() for part in text.split(",")]
    for part in parts:
        if part.isidentifier() and part not in _FLAGS:
            forms = [*_FLAGS, *(f"{name}=..." for name in BUILT_IN)]
            raise RobenchError(f"unknown threat '{part}' {did_you_mean(part, forms)}")
    pairs = ",".join(f"{part}=true" if part in _FLAGS else part for part in parts)
    return parse_options(pairs, "threat") if pairs else {}


def _budget(limit_class: type[Limit], name: str, value: object) -> float:
    if not _LIMIT_NAME.fullmatch(name):
        raise RobenchError(f"threat: '{name}' is not a name of lowercase letters, digits and _")
    try:
        budget = limit_class.parse(value)
        # `read` must accept the text, although it does not know the class.
        Limit.parse(budget)
    except ValueError as error:
        raise _invalid(name, value, error) from None
    return budget


def _invalid(name: str, value: object, error: ValueError) -> RobenchError:
    reason = error.errors()[0]["msg"] if isinstance(error, ValidationError) else error
    return RobenchError(f"threat: {name}={value}: {reason}")


def _classes_for(values: Mapping[str, object], plugins: Plugins | None) -> LimitClasses:
    """The built-in limits, and those of plugins that are named. Plugins load only if needed."""
    classes: dict[str, type[Limit]] = dict(BUILT_IN)
    if not (wanted := sorted(values.keys() - {*BUILT_IN, *_SETTINGS})):
        return classes
    offers = list((plugins or Plugins()).offers("robench_limits"))
    for name in wanted:
        found = {origin: offer for offered, offer, origin in offers if offered == name}
        if not found:
            known = [*BUILT_IN, *_SETTINGS, *(offered for offered, _, _ in offers)]
            raise RobenchError(f"threat: unknown limit '{name}' {did_you_mean(name, known)}")
        if len(found) > 1:
            origins = " and ".join(found)
            raise RobenchError(f"{origins} each define the limit '{name}'; rename or remove one")
        ((origin, offer),) = found.items()
        if not (isinstance(offer, type) and issubclass(offer, Limit)):
            raise RobenchError(f"{origin}: the limit '{name}' must be a subclass of robench.Limit")
        if missing := sorted(offer.__abstractmethods__):
            raise RobenchError(f"{origin}: the limit '{name}' must define {', '.join(missing)}")
        classes[name] = offer
    return classes
