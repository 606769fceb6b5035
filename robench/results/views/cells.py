"""A row for each result, including those that failed or are unfinished."""

from collections import Counter
from collections.abc import Iterator, Sequence

from robench.results import layout
from robench.results.captions import SHARED_RANKS, legend_for, notes_on
from robench.results.result import Result
from robench.results.result_set import ResultSet
from robench.results.table import Column, Record, Row, Table, Value
from robench.results.views import view


@view(by_class=True)
def table(results: ResultSet, columns: Sequence[str] = (), time: bool = False) -> Iterator[Table]:
    """`columns` replaces the usual values, and `time` adds the attack's time for one sample."""
    records = layout.records_of(results.shown)
    columns = [*(columns or _usual_columns(records, results.is_split)), *["ms_per_sample"] * time]
    # A mode that all rows share is stated above the table.
    modes = list(dict.fromkeys(each.mode for each in records))
    kinds = ["victim", "defense", "class", *["mode"] * (len(modes) > 1), "surrogate", "attack"]
    kinds = [kind for kind in kinds if any(each.names.get(kind) for each in records)]

    def names(result: Result) -> tuple[str, ...]:
        return tuple(result.names.get(kind, "") for kind in kinds)

    # Ranks say nothing where every attack is alone in its group.
    ranked = max(Counter(names(each)[:-1] for each in records).values()) > 1
    by_success = list(records)
    if results.setting.threat_model.ranked:
        by_success.sort(key=lambda each: -each.successes if each.finished else 1)
    rows = []
    for each in layout.sorted_by_names(by_success, kinds[:-1], first_seen=results.shown):
        values = [layout.value_or_status(each, records[each], column) for column in columns]
        values = values if each.finished else [values[0], *[Value()] * (len(columns) - 1)]
        rows.append(Row(names(each), values, records[each]["rank"] if ranked else None))
    yield Table(
        kinds,
        [Column(layout.heading_of(column)) for column in columns],
        rows,
        facts=results.facts | ({"Mode": modes[0]} if len(modes) == 1 else {}),
        legend=legend_for(results.shown, columns) + [SHARED_RANKS] * any(r.rank for r in rows),
        notes=notes_on(results.shown),
        records=list(records.values()),
    )


def _usual_columns(records: dict[Result, Record], by_class: bool) -> list[str]:
    results = list(records)
    threat = results[0].setting.threat_model
    # A table with no values still needs a column in which to say so.
    columns = layout.shown_metrics(results) or ["clean_accuracy"]
    if isinstance(threat.limits.get(threat.measure), int):
        # Adding or dropping points has an L2 norm of 0, so the count is shown in its place.
        count = f"median_{threat.measure}"
        if any(record.get(count) is not None for record in records.values()):
            columns = list(dict.fromkeys(count if c == "median_l2" else c for c in columns))
    return [
        *["samples"] * by_class,
        *columns,
        *["violations"] * any(record["violations"] for record in records.values()),
    ]
