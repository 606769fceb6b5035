"""The robust accuracy of each model under each attack."""

from collections.abc import Iterator

from robench.results import layout
from robench.results.captions import INTERVALS
from robench.results.result import Result
from robench.results.result_set import ResultSet
from robench.results.table import Table, Value
from robench.results.views import view

_RATE = "robust_accuracy"


def _heading(result: Result) -> str:
    return f"{result.attack} ({result.knowledge})"


@view(position=30)
def table(results: ResultSet) -> Iterator[Table]:
    placed = {(each.model, _heading(each)): each for each in layout.strongest_last(results)}
    by_mode = sorted(placed.values(), key=lambda each: (each.mode, _heading(each)))
    values = (
        ((model,), heading, Value.of(each.summary, _RATE, each.link))
        for (model, heading), each in placed.items()
    )
    yield Table(
        ["model"],
        *layout.pivot(values, list(map(_heading, by_mode))),
        title="Robust accuracy under each attack",
        facts=results.facts,
        legend=[INTERVALS],
        records=[layout.rate_record(each, _RATE) for each in placed.values()],
        heatmap="blue",
    )
