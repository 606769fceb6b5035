"""The worst-case accuracy of each model, had the budget been smaller."""

from collections.abc import Iterator

import numpy as np

from robench.base.statistics import rate_of
from robench.results import layout
from robench.results.captions import INTERVALS
from robench.results.ranks import ModelResults, counted
from robench.results.result_set import ResultSet
from robench.results.table import Column, Record, Row, Table, Value
from robench.results.views import view

_RATE = "worst_accuracy"
_TABLE_STEPS, _CHART_STEPS = 4, 20
# A cloud at a limit may be over it by rounding.
_ROUNDING = 1.001


@view(position=40)
def table(results: ResultSet) -> Iterator[Table]:
    if not (models := [m for m in results.models if any(e.has_distances for e in m.counted)]):
        return
    threat = results.setting.threat_model
    measure, every = threat.measure, counted([each for m in models for each in m.results])
    budget = threat.limits.get(measure) or float(max(each.distances.max() for each in every))
    curves = {model: _curve(model, budget) for model in models}
    records, values = [], []
    for model, curve in curves.items():
        names = {"victim": model.victim, "defense": model.defense, "distance": measure}
        # A small count repeats some sizes.
        for size, point in {p["size"]: p for p in curve[:: _CHART_STEPS // _TABLE_STEPS]}.items():
            records.append(results.setting.record() | names | point)
            values.append(((model.name,), f"{size:.4g}", Value.of(point, _RATE)))
    yield Table(
        ["model"],
        *layout.pivot(values),
        title=f"Worst-case accuracy at each budget of {measure}",
        facts=results.facts,
        legend=[
            "Only the attacked clouds within each budget count. That gives an upper bound, because "
            "an attack that spends its whole budget might also succeed with less.",
            INTERVALS,
        ],
        records=records,
        chart=_chart(curves, measure),
    )


def _curve(model: ModelResults, budget: float) -> list[Record]:
    """The accuracy at evenly spaced sizes, from 0 to the budget."""
    # A sample that is misclassified when clean is lost at distance 0.
    distances = [
        np.where(each.outcomes.robust, np.inf, each.distances * each.outcomes.clean_correct)
        for each in model.counted
    ]
    lost_at, curve = np.min(distances, axis=0), []
    for step in range(_CHART_STEPS + 1):
        size = budget * step / _CHART_STEPS
        size = int(size) if isinstance(budget, int) else size
        if step == _CHART_STEPS or not budget:
            correct = model.worst_case
        else:
            correct = lost_at > size * _ROUNDING if step else model.correct["clean_accuracy"]
        curve.append({"size": size} | rate_of(_RATE, correct))
    return curve


def _chart(curves: dict[ModelResults, list[Record]], measure: str) -> Table:
    """A panel for each victim, with a curve for each of its defenses."""
    rows = [
        Row(
            (model.victim, "no defense" if model.defense == "none" else model.defense),
            [Value.of(point, _RATE) for point in curves[model]],
        )
        for model in sorted(curves, key=lambda model: (model.defense != "none", model.defense))
    ]
    columns = [Column(f"{point['size']:.4g}") for point in next(iter(curves.values()))]
    return Table(["victim", "defense"], columns, rows, title=measure)
