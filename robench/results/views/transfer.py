"""How well the clouds that were made on a surrogate fool each model."""

from collections.abc import Iterator

from robench.results import layout
from robench.results.captions import legend_for, notes_on
from robench.results.result_set import ResultSet
from robench.results.table import Table
from robench.results.views import view

_RATE = "success_rate"


@view(position=50)
def table(results: ResultSet) -> Iterator[Table]:
    unfinished = (each for each in results.shown if not each.finished)
    placed = {
        (each.attack, each.surrogate, each.model): each
        for each in (*unfinished, *layout.strongest_last(results))
        if each.surrogate
    }
    if not (listed := [placed[names] for names in sorted(placed)]):
        return
    values = (
        (
            (each.attack, each.surrogate),
            each.model,
            layout.value_or_status(each, each.summary, _RATE),
        )
        for each in listed
    )
    yield Table(
        ["attack", "surrogate"],
        *layout.pivot(values, sorted(each.model for each in listed)),
        title="Success rate of transfer attacks on each model",
        facts=results.facts,
        legend=legend_for(listed, [_RATE]),
        notes=notes_on(listed),
        records=[layout.rate_record(each, _RATE) for each in listed],
        heatmap="orange",
    )
