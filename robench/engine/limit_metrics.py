"""The distances that a threat limits, as metrics of its cells."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor

from robench.base.about import about
from robench.base.verdicts import Verdicts
from robench.components.component import Component, Configured
from robench.tensors.clouds import Clouds
from robench.threats.admission import in_float64
from robench.threats.builtin import BUILT_IN
from robench.threats.limit import Limit
from robench.threats.threat import Threat


@about(summary="median")
@dataclass(frozen=True)
class _Distance:
    limit: Limit

    def __call__(self, clean: Tensor, attacked: Clouds, verdicts: Verdicts) -> Tensor:
        return self.limit.distance(*in_float64(clean, attacked))


def metrics_under(threat: Threat, metrics: Sequence[Configured]) -> list[Configured]:
    """The metrics, with the threat's measure and the distance of each limit from a plugin.

    They are stored with the results, so that a report needs neither torch nor the plugin.
    """
    by_name = {metric.label: metric for metric in metrics}
    for limit in threat.constraints:
        name = limit.name
        if name not in BUILT_IN or (name == threat.measure and name not in by_name):
            by_name[name] = Component("metric", name, _Distance(limit), "robench").configure({})
    return list(by_name.values())
