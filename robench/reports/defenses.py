"""A run's table of victims and defenses."""

import re
from collections import defaultdict
from collections.abc import Sequence

from robench.components.fingerprint import fingerprint
from robench.reports.boards import Board, Line
from robench.reports.captions import head_of
from robench.reports.rows import Cell, Row
from robench.reports.tables import figure_of
from robench.reports.worst_case import FIGURES, Bits, Outcome, standings
from robench.store.manifest import CellRecord, Part
from robench.suites import ranking_attack

WORST_CASE_NOTE = (
    "A sample counts only if it withstands every attack of the column; beside each rate is its "
    "95% interval. Lines that a paired test cannot tell apart share a rank (#)."
)


def unnumbered(label: str) -> str:
    """Without the number that tells a run's components of one label apart."""
    return re.sub(r"#\d+$", "", label)


def is_registered(record: CellRecord, kind: Part) -> bool:
    """Whether it was asked for by its label alone. A Python object can be given any label."""
    label = unnumbered(getattr(record, kind))
    chain = [fingerprint(link, []) for link in re.split(r"\+(?!\d)", label)]
    return record.sources[kind] in (fingerprint(label, []), fingerprint(chain))


def certified_of(cell: Cell) -> Bits | None:
    """The samples whose right class is proven, behind a defense that gives proofs."""
    verdicts = cell.verdicts
    return None if verdicts.certified is None else verdicts.certified == verdicts.labels


def pipeline_name(victim: str, defense: str) -> str:
    return victim if defense == "none" else f"{victim} + {defense}"


def model_board(head: list[tuple[str, str]], rows: Sequence[Row], figures: dict[str, str]) -> Board:
    """The rows of some standings, with those of the `figures` that any of them has."""
    shown = [name for name in figures if any(row[name] is not None for row in rows)]
    names = [pipeline_name(row["victim"], row["defense"]) for row in rows]
    lines = [
        Line((name,), [figure_of(row, column) for column in shown], str(row["rank"] or ""))
        for name, row in zip(names, rows, strict=True)
    ]
    notes = [WORST_CASE_NOTE]
    for reason in dict.fromkeys(filter(None, (row["unranked"] for row in rows))):
        those = [name for name, row in zip(names, rows, strict=True) if row["unranked"] == reason]
        notes.append(f"unranked ({', '.join(those) if those != names else 'all'}): {reason}.")
    return Board(head, ["model"], [figures[name] for name in shown], lines, notes)


def defense_tables(
    picked: Sequence[Cell], whole: Sequence[Cell], *, only_adaptive: bool = False
) -> list[tuple[list[Row], Board]]:
    """For each setting, the pipelines of the picked cells.

    Their worst case is over the whole run, so that leaving out an attack flatters none.
    """
    wanted = defaultdict(list)
    for cell in picked:
        wanted[_setting(cell)].append(cell.record)
    tables = []
    for setting, records in wanted.items():
        if only_adaptive and all(record.mode != "adaptive" for record in records):
            continue
        pipelines = {(record.victim, record.defense) for record in records}
        cells = [
            cell
            for cell in whole
            if _setting(cell) == setting and (cell.record.victim, cell.record.defense) in pipelines
        ]
        if finished := [cell for cell in cells if cell.columns]:
            tables.append(_table(finished))
    return tables


def _setting(cell: Cell) -> tuple[object, ...]:
    return tuple(value for name, value in cell.setting.items() if name != "mode")


def _table(cells: Sequence[Cell]) -> tuple[list[Row], Board]:
    first, record = cells[0], cells[0].record
    setting = {"dataset": first.samples.dataset, "threat": record.threat, "seed": record.seed}
    lines = standings(list(map(_outcome, cells)), ranking_attack(), ranked=record.ranked)
    rows = [{**setting, "samples": first.size, **line.row()} for line in lines]
    head = [*head_of(first)[:-1], ("Figure", "accuracy of each victim and defense")]
    figures = {name: text for name, text in FIGURES.items() if name != "standard_accuracy"}
    return rows, model_board(head, rows, figures)


def _outcome(cell: Cell) -> Outcome:
    record, verdicts = cell.record, cell.verdicts
    attack = unnumbered(record.attack) if is_registered(record, "attack") else ""
    bits = verdicts.clean_right, verdicts.robust, certified_of(cell)
    return Outcome(record.victim, record.defense, attack, record.mode, *bits)
