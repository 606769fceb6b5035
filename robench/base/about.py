"""The `about` decorator, which declares facts that a component's signature does not show."""

from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, InstanceOf, ValidationError

from robench.base.errors import RobenchError
from robench.base.trainable import Trainable

Function = TypeVar("Function", bound=Callable[..., Any])
Access = Literal["gradients", "scores", "labels", "none"]
Change = Literal["moves", "adds", "drops"]
Goal = Literal["budget", "minimal"]
Summary = Literal["rate", "mean", "median"]
Shown = Literal["always", "bounded", "unbounded", "never"]

_ATTRIBUTE = "__robench_about__"


class About(BaseModel):
    """The facts declared for one component. The docstring of `about` explains each field."""

    model_config = ConfigDict(frozen=True)

    citation: str = ""
    access: Access = "gradients"
    changes: tuple[Change, ...] = ()
    goal: Goal = "budget"
    targeted: bool = False
    stops_early: bool = False
    refuses: Callable[..., str | None] | None = None
    certifies: Callable[..., Any] | None = None
    trainable: InstanceOf[Trainable] | None = None
    order_dependent: bool | None = None
    summary: Summary = "mean"
    shown: Shown = "always"
    opens: Callable[[Path], bool] | None = None


def about(
    *,
    citation: str = "",
    access: Access = "gradients",
    changes: Change | Collection[Change] = (),
    goal: Goal = "budget",
    targeted: bool = False,
    stops_early: bool = False,
    refuses: Callable[..., str | None] | None = None,
    certifies: Callable[..., Any] | None = None,
    trainable: Trainable | None = None,
    order_dependent: bool | None = None,
    summary: Summary = "mean",
    shown: Shown = "always",
    opens: Callable[[Path], bool] | None = None,
) -> Callable[[Function], Function]:
    """Declare facts about a component. All are optional.

    Args:
        citation: Any component: where the method was published.
        access: Attacks: what it needs from the model: `gradients`, `scores`, `labels` or `none`.
        changes: Attacks: any of `moves`, `adds` and `drops`. Under a threat that allows none of
            them the attack is not applicable.
        goal: Attacks: `budget` maximises its loss within the budget, and `minimal` looks for the
            smallest perturbation that fools the model.
        targeted: Attacks: under a targeted threat it aims at `batch.targets`. Without this it is
            not applicable there.
        stops_early: Attacks: in adaptive mode, on a pipeline that is not random and under a
            bounded threat, the referee may take a sample's first success as its result.
        refuses: Attacks: `refuses(threat, options)` says why it cannot work under a threat, or
            returns None. It is asked before the run.
        certifies: Defenses: `certifies(points, model, draws, threat, options)` gives the class
            that is proven for each clean cloud throughout the threat, or -1.
        trainable: Defenses and attacks: a `Trainable`, with which `robench train` trains the
            network that it uses.
        order_dependent: Victims: whether the order of the points matters. By default, robench
            tests this.
        summary: Metrics: `rate` (a share, with its interval), `mean` (over all samples) or
            `median` (over the successes).
        shown: Metrics: when printed tables show it: `always`, `never`, or only under `bounded` or
            `unbounded` threats. JSON and CSV hold every metric.
        opens: Datasets: `opens(path)` says whether it reads that file or folder.
    """
    declared = locals() | {"changes": (changes,) if isinstance(changes, str) else sorted(changes)}
    try:
        facts = About.model_validate(declared)
    except ValidationError as error:
        first = error.errors()[0]
        raise RobenchError(f"about({first['loc'][0]}={first['input']!r}): {first['msg']}") from None

    def declare(function: Function) -> Function:
        setattr(function, _ATTRIBUTE, facts)
        return function

    return declare


def declared_about(function: Any) -> About:
    """Return the facts that `about` declared for a function, or the defaults."""
    return getattr(function, _ATTRIBUTE, None) or About()
