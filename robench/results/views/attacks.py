"""The attacks on each model, ranked by their success."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from robench.base.statistics import median_interval, rate_of, wilson_interval
from robench.results import layout
from robench.results.captions import SHARED_RANKS, legend_for, notes_on
from robench.results.ranks import ModelResults, attack_ranks, counted
from robench.results.result import Result
from robench.results.result_set import ResultSet
from robench.results.table import Column, Record, Row, Table, Value
from robench.results.views import view

_LEGEND = [
    "Attacks on one model in one mode are ranked by their success rate.",
    SHARED_RANKS,
    "Of the samples that any attack fooled, coverage is the share that this attack fools, and "
    "optimality is the mean ratio of the smallest known distance to its own, or 0 where it fails.",
    "Passes are forward + backward, as a mean for one sample.",
]
# The matrix and the models view show the accuracies.
_SHOWN_ELSEWHERE = {"clean_accuracy", "robust_accuracy", "certified_accuracy", "error_rate"}


@view(position=20)
def table(results: ResultSet) -> Iterator[Table]:
    # The models on which most attacks compete come first.
    models = sorted(results.models, key=lambda m: (-len(m.results), m.defense != "none"))
    shown = set(results.shown)
    records = {each: record for m in models for each, record in _records(m) if each in shown}
    if not records:
        return
    listed, measure = list(records), results.setting.threat_model.measure
    own = {"success_rate", "median_l2", f"median_{measure}", *_SHOWN_ELSEWHERE}
    metrics = [name for name in layout.shown_metrics(counted(listed)) if name not in own]

    def values(name: str) -> list[Value]:
        return [Value.of(record, name) for record in records.values()]

    columns = {
        Column("success rate", main=True): values("success_rate"),
        Column(f"median {measure}"): list(map(median_distance, records.values())),
        **{Column(layout.heading_of(n)): values(n) for n in ("coverage", "optimality", *metrics)},
        Column("passes", detail=True): list(map(_passes, listed)),
        **layout.remark_columns([e.submission for e in listed], [e.flags for e in listed]),
    }
    yield Table(
        ["model", "mode", "attack"],
        list(columns),
        list(map(_row, listed, records.values(), zip(*columns.values(), strict=True))),
        title="Attacks",
        facts=results.facts,
        legend=[*_LEGEND, *legend_for(listed, ["median_distance"])],
        notes=notes_on(results.shown),
        records=list(records.values()),
    )


def _records(model: ModelResults) -> Iterator[tuple[Result, Record]]:
    ranks = attack_ranks(model.results)
    smallest = np.min([_fooled_at(each) for each in model.counted], axis=0)
    for each in sorted(model.results, key=lambda e: (e.mode, e.surrogate, -e.successes)):
        names = {k: each.names[k] for k in ("victim", "defense", "mode", "surrogate", "attack")}
        record = {
            **each.setting.record(),
            **names,
            "rank": ranks.get(each),
            **each.summary,
            "violations": int(each.outcomes.violations.sum()),
            **_distance_fields(each),
            **_compared_with(smallest, each),
            "forward_passes": each.forward_passes,
            "backward_passes": each.backward_passes,
            "robench_version": each.robench_version,
            "flags": " ".join(each.flags),
        }
        if source := each.submission:
            record |= {"name": source.name, "status": source.status.text, "entry": source.entry}
        yield each, record


def _fooled_at(result: Result) -> NDArray[np.float64]:
    """The distance of each success, and infinity for the other samples."""
    return np.where(result.outcomes.success, result.distances, np.inf)


def _distance_fields(result: Result) -> Record:
    known = result.distances[result.outcomes.success] if result.has_distances else np.empty(0)
    low, high = median_interval(known) or (None, None)
    return {
        "distance": result.setting.threat_model.measure,
        "median_distance": float(np.median(known)) if len(known) else None,
        "median_distance_from": low,
        "median_distance_to": high,
    }


def _compared_with(smallest: NDArray[np.float64], result: Result) -> Record:
    """Coverage and optimality, given the smallest known distance that fools each sample."""
    own = _fooled_at(result)
    fooled = np.isfinite(smallest := np.minimum(smallest, own))
    fields = rate_of("coverage", result.outcomes.success[fooled])
    if not (result.has_distances and fooled.any()):
        return fields | dict.fromkeys(("optimality", "optimality_low", "optimality_high"))
    smallest, own = smallest[fooled], own[fooled]
    ratios = np.divide(smallest, own, out=np.ones(len(own)), where=own > 0)
    # Ratios between 0 and 1 vary less than zeros and ones, so Wilson's interval errs wide.
    low, high = wilson_interval(float(ratios.sum()), len(ratios))
    mean = float(ratios.mean())
    return fields | {"optimality": mean, "optimality_low": low, "optimality_high": high}


def median_distance(record: Record) -> Value:
    """The median distance in a record of this view, with its interval if it has one."""
    median, low, high = (Value.of(record, f"median_distance{end}") for end in ("", "_from", "_to"))
    return median if low.number is None else replace(median, interval=(low.text, high.text))


def _passes(result: Result) -> Value:
    forward, backward = result.forward_passes or 0, result.backward_passes or 0
    return Value(f"{forward:,.0f} + {backward:,.0f}", number=forward + backward)


def _row(result: Result, record: Record, values: Sequence[Value]) -> Row:
    filters = {kind: result.names[kind] for kind in ("victim", "defense", "mode", "attack")}
    names = result.model, result.knowledge, result.attack
    return Row(names, values, record["rank"], result.link, filters=filters)
