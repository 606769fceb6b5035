"""Victims and defenses, ranked by their worst case on each sample."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from robench.base.statistics import rate_of
from robench.results import layout
from robench.results.captions import INTERVALS, MODES, SHARED_RANKS
from robench.results.ranks import ACCURACIES, ModelResults
from robench.results.result import Result, Submission
from robench.results.result_set import ResultSet
from robench.results.table import Column, Record, Row, Table, Value
from robench.results.views import view


@view(position=10)
def table(results: ResultSet) -> Iterator[Table]:
    models = results.models
    records = [results.setting.record() | _record(model) for model in models]
    shown = [name for name in ACCURACIES if any(name in model.correct for model in models)]
    if all(r["standard_accuracy"] in (None, r["adaptive_accuracy"]) for r in records):
        shown = [name for name in shown if name != "standard_accuracy"]
    columns = {
        Column(ACCURACIES[name], main=name == "worst_accuracy"): [
            Value.of(record, name) for record in records
        ]
        for name in shown
    }
    columns[Column("strongest attack", numeric=False, detail=True)] = list(map(_strongest, models))
    columns |= layout.remark_columns(list(map(_submission, models)), list(map(_flags, models)))
    legend = [text for mode, text in MODES.items() if f"{mode}_accuracy" in shown] + [INTERVALS]
    if any(len(model.counted) > len({e.mode for e in model.counted}) for model in models):
        legend.append("A sample counts only if it withstands every attack of the column.")
    if "standard_accuracy" in shown:
        legend.append(f"Standard is adaptive {results.ranking_attack} alone.")
    if any(model.rank for model in models):
        legend += [f"A rank requires adaptive {results.ranking_attack}.", SHARED_RANKS]
    yield Table(
        ["model"],
        list(columns),
        list(map(_row, models, records, zip(*columns.values(), strict=True))),
        title="Accuracy of each model, in the worst case per sample",
        facts=results.facts,
        legend=legend,
        notes=list(_unranked_notes(models)),
        records=records,
    )


def _record(model: ModelResults) -> Record:
    record: Record = {"victim": model.victim, "defense": model.defense, "rank": model.rank}
    for name in ACCURACIES:
        record |= rate_of(name, model.correct.get(name, np.empty(0, bool)))
    strongest = model.strongest
    record |= {
        "attacks": len(model.counted),
        "unranked": model.unranked,
        "strongest_attack": strongest.attack,
        "flags": " ".join(_flags(model)),
    }
    if (submission := _submission(model)) and strongest.submission:
        claimed = np.all([each.outcomes.robust for each in model.results], axis=0).mean()
        record |= {
            "name": submission.name,
            "status": submission.status.text,
            "unverified_claim": float(claimed) if claimed < model.worst_case.mean() else None,
            "entry": submission.entry,
            "strongest_entry": strongest.submission.entry,
        }
    return record


def _row(model: ModelResults, record: Record, values: Sequence[Value]) -> Row:
    remarks = [f"Unranked: {model.unranked}"] if model.unranked else []
    if (claim := record.get("unverified_claim")) is not None:
        remarks.append(f"An unverified entry claims {claim:.1%}")
    submission = _submission(model)
    filters = {"victim": model.victim, "defense": model.defense}
    link = submission.link if submission else ""
    return Row((model.name,), values, model.rank, link, remarks, filters)


def _strongest(model: ModelResults) -> Value:
    count = len(model.counted)
    text = model.strongest.attack + (f" (of {count})" if count > 1 else "")
    return Value(text, link=model.strongest.link)


def _decisive(model: ModelResults) -> list[Result]:
    """The adaptive results if there are any, since they answer the flags of the unaware ones."""
    return [each for each in model.counted if each.mode == "adaptive"] or model.counted


def _flags(model: ModelResults) -> list[str]:
    return list(dict.fromkeys(flag for each in _decisive(model) for flag in each.flags))


def _submission(model: ModelResults) -> Submission | None:
    """The entry that represents the model, with the lowest status of all that count for it."""
    if (main := (model.standard or _decisive(model))[0].submission) is None:
        return None
    submissions = (each.submission or main for each in model.counted)
    return replace(main, status=min(submissions, key=lambda each: each.level).status)


def _unranked_notes(models: Sequence[ModelResults]) -> Iterator[str]:
    for reason in dict.fromkeys(model.unranked for model in models if model.unranked):
        names = [model.name for model in models if model.unranked == reason]
        yield f"unranked ({', '.join(names) if len(names) < len(models) else 'all'}): {reason}."
