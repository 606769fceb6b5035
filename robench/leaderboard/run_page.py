"""`robench report --format html`: a run's boards and some of its clouds, in one file."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from robench.base.errors import RobenchError
from robench.leaderboard.contest import Listed, contests_of
from robench.leaderboard.drafting import draft
from robench.leaderboard.entry import Evidence
from robench.leaderboard.site.pages import single_page
from robench.render.viewer import scene_as_html
from robench.render.viewer.attacks import browse_attacks
from robench.reports.defenses import pipeline_name
from robench.reports.rows import Cell


def run_page(
    folder: Path,
    picked: Sequence[Cell],
    whole: Sequence[Cell],
    flags: dict[Cell, list[str]],
    ids: Sequence[str],
) -> str:
    """As in the terminal, a picked pipeline's worst case is over the whole run."""

    def place(cell: Cell) -> tuple[object, ...]:
        return cell.record.samples, cell.record.threat, cell.record.victim, cell.record.defense

    if not (finished := [cell for cell in picked if cell.columns]):
        raise RobenchError(f"{folder} has no finished cell to show")
    places = set(map(place, finished))
    blank: dict[str, Any] = {
        "name": "run",
        "selection": "limit",
        "evidence": Evidence(sha256="0" * 64, bytes=0),
    }
    listed = [
        Listed(draft(cell, flags[cell], **blank), shown=cell in finished)
        for cell in whole
        if cell.columns and place(cell) in places
    ]
    holes = [
        f"{cell.record.attack} on {_model(cell)}, {cell.record.threat}: {': '.join(cell.status)}"
        for cell in picked
        if not cell.columns
    ]
    clouds = scene_as_html(browse_attacks(finished, list(map(str, ids))))
    return single_page(contests_of(listed), folder.resolve().name, clouds, holes)


def _model(cell: Cell) -> str:
    return pipeline_name(cell.record.victim, cell.record.defense)
