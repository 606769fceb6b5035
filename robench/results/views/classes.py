"""The worst-case accuracy of each model on each class."""

from collections.abc import Iterator

import numpy as np

from robench.base.statistics import rate_of
from robench.results import layout
from robench.results.captions import INTERVALS
from robench.results.result_set import ResultSet
from robench.results.table import Table, Value
from robench.results.views import view

_RATE = "worst_accuracy"


@view(position=60)
def table(results: ResultSet) -> Iterator[Table]:
    if not results.models:
        return
    classes = results.models[0].counted[0].load_classes()
    members = {name: classes == name for name in np.unique(classes).tolist()}
    records, values = [], []
    for model in results.models:
        names = results.setting.record() | {"victim": model.victim, "defense": model.defense}
        for name, chosen in members.items():
            correct = model.worst_case[chosen]
            record = names | {"class": name, "samples": len(correct)} | rate_of(_RATE, correct)
            records.append(record)
            values.append(((model.name,), name, Value.of(record, _RATE)))
    yield Table(
        ["model"],
        *layout.pivot(values),
        title="Worst-case accuracy on each class",
        facts=results.facts,
        legend=[INTERVALS, "A class has few samples, so its interval is wide."],
        records=records,
        heatmap="blue",
    )
