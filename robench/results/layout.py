"""What several views do to arrange their values."""

from collections.abc import Iterable, Iterator, Sequence

from robench.base.errors import RobenchError, did_you_mean
from robench.results.flags import FLAGS
from robench.results.ranks import attack_ranks
from robench.results.result import Result, Submission
from robench.results.result_set import ResultSet
from robench.results.table import Column, Record, Row, Tag, Value

Placed = tuple[tuple[str, ...], str, Value]
"""A value of a pivot table, after the names of its row and the heading of its column."""


def pivot(
    values: Iterable[Placed], order: Sequence[str] | None = None
) -> tuple[list[Column], list[Row]]:
    """Columns and rows in the order of first appearance, unless `order` lists the headings.

    Of two values for one place, the later is kept.
    """
    rows: dict[tuple[str, ...], dict[str, Value]] = {}
    for names, heading, value in values:
        rows.setdefault(names, {})[heading] = value
    headings = dict.fromkeys(order or (heading for row in rows.values() for heading in row))
    blank = Value()
    return (
        [Column(heading) for heading in headings],
        [Row(names, [row.get(h, blank) for h in headings]) for names, row in rows.items()],
    )


def value_or_status(result: Result, record: Record, column: str) -> Value:
    """A field of a result's record, or why it has none."""
    if result.finished:
        return Value.of(record, column, result.link)
    return Value("n/a" if result.status == "not applicable" else result.status)


def records_of(results: Sequence[Result]) -> dict[Result, Record]:
    """The full record of each result, with its rank among these."""
    ranks = attack_ranks(results)
    return {each: each.record(ranks.get(each)) for each in results}


def check_columns(records: Iterable[Record], columns: Sequence[str]) -> None:
    """Raise unless each column is a field of some record."""
    known = {name for record in records for name in record}
    for name in columns:
        if name not in known:
            raise RobenchError(f"unknown column '{name}' {did_you_mean(name, known)}")


def shown_metrics(results: Sequence[Result]) -> list[str]:
    """The columns of the metrics that ask to be shown under this threat, and that have a value."""
    kind = "unbounded" if results[0].setting.threat_model.unbounded else "bounded"
    columns = (
        (each, metric.column(name))
        for each in results
        for name, metric in each.metrics.items()
        if metric.shown in ("always", kind)
    )
    filled: dict[str, bool] = {}
    for each, column in columns:
        filled[column] = filled.get(column) or each.summary[column] is not None
    return [column for column in filled if filled[column]]


def heading_of(column: str) -> str:
    return column.replace("_", " ")


def sorted_by_names(
    results: Sequence[Result], names: Sequence[str], *, first_seen: Sequence[Result]
) -> list[Result]:
    """Grouped by each name in turn: classes alphabetically, and the rest as in `first_seen`."""
    order = {n: list(dict.fromkeys(each.names.get(n, "") for each in first_seen)) for n in names}
    order.get("class", []).sort()
    return sorted(results, key=lambda each: [order[n].index(each.names.get(n, "")) for n in names])


def strongest_last(results: ResultSet) -> Iterator[Result]:
    """The shown results that count, model by model. A pivot then keeps the strongest of a kind."""
    shown = set(results.shown)
    for model in results.models:
        own = [each for each in model.counted if each in shown]
        yield from sorted(own, key=lambda each: each.successes)


def fields_of(record: Record, column: str) -> Record:
    """One field of a record, with its interval if it has one."""
    names = (column, f"{column}_low", f"{column}_high")
    return {name: record[name] for name in names if name in record}


def rate_record(result: Result, rate: str) -> Record:
    """A result's names with one of its rates."""
    names = ("victim", "defense", "attack", "mode", "surrogate")
    record = result.setting.record() | {name: result.names[name] for name in names}
    record |= fields_of(result.summary, rate)
    return record | ({"entry": result.submission.entry} if result.submission else {})


def remark_columns(
    submissions: Sequence[Submission | None], flags: Sequence[Sequence[str]]
) -> dict[Column, list[Value]]:
    """Each row's flags, who submitted it and its status, as far as there are any."""
    columns = {}
    if any(flags):
        columns[Column("flags", numeric=False)] = [
            Value.tagged([Tag(flag, FLAGS.get(flag, ""), "warn") for flag in own]) for own in flags
        ]
    if submitted := [each for each in submissions if each]:
        columns[Column("by", numeric=False)] = [Value(each.name) for each in submitted]
        columns[Column("status", numeric=False)] = [Value.tagged([e.status]) for e in submitted]
    return columns
