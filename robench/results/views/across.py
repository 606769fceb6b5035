"""One value of each result, with a column for each victim, attack, threat or other name."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import get_args

from robench.base.choices import Across
from robench.base.errors import RobenchError, did_you_mean
from robench.results import layout
from robench.results.captions import legend_for, notes_on
from robench.results.result import Result
from robench.results.result_set import ResultSet
from robench.results.table import Record, Table
from robench.results.views import view


@view(per_setting=False, by_class=True)
def table(
    results: ResultSet, across: str, columns: Sequence[str] = (), time: bool = False
) -> Iterator[Table]:
    """A table for each of the `columns`, by default the success rate."""
    if across not in (known := get_args(Across)):
        raise RobenchError(f"cannot lay a table across '{across}' {did_you_mean(across, known)}")
    groups: dict[object, dict[Result, Record]] = defaultdict(dict)
    for each, record in layout.records_of(results.shown).items():
        setting = replace(each.setting, threat="") if across == "threat" else each.setting
        groups[setting, across == "mode" or each.mode][each] = record
    for records in groups.values():
        for column in [*(columns or ["success_rate"]), *["ms_per_sample"] * time]:
            yield _table(records, column, across)


def _table(records: dict[Result, Record], column: str, across: str) -> Table:
    results = list(records)
    kinds = [k for k in ("victim", "defense", "class", "attack", "surrogate") if k != across]
    kinds = [kind for kind in kinds if any(each.names.get(kind) for each in results)]
    varying = [kind for kind in kinds if len({each.names.get(kind) for each in results}) > 1]
    varying = varying or kinds[-1:]
    values = (
        (
            tuple(each.names.get(kind, "") for kind in varying),
            each.names[across] or "none",
            layout.value_or_status(each, records[each], column),
        )
        for each in layout.sorted_by_names(results, varying, first_seen=results)
    )
    constant = {k.title(): results[0].names[k] for k in ("mode", *kinds) if k not in varying}
    facts = ResultSet(results).facts | constant
    return Table(
        varying,
        *layout.pivot(values, [each.names[across] or "none" for each in results]),
        title=f"{layout.heading_of(column).capitalize()}, for each {across}",
        facts={name: text for name, text in facts.items() if name != across.title()},
        legend=legend_for(results, [column]),
        notes=notes_on(results),
        records=[{**each.names, **layout.fields_of(records[each], column)} for each in results],
    )
