"""`robench report --format html`: a run's boards and some of its clouds, in one file."""

from base64 import b64encode
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robench.base.errors import RobenchError, did_you_mean
from robench.leaderboard.contest import Listed, contests_of
from robench.leaderboard.drafting import draft
from robench.leaderboard.entry import Evidence
from robench.leaderboard.site.pages import single_page
from robench.reports.defenses import pipeline_name
from robench.reports.rows import Cell

_SAMPLES = 6
_MOST_POINTS = 2_000_000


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
    clouds = _clouds(finished, list(map(str, ids)))
    return single_page(contests_of(listed), folder.resolve().name, clouds, holes)


def _model(cell: Cell) -> str:
    return pipeline_name(cell.record.victim, cell.record.defense)


def _clouds(cells: Sequence[Cell], ids: list[str]) -> dict[str, Any]:
    """Each cloud once, however many cells judge it, and fewer samples the more cells there are."""
    known = {name for cell in cells for name in cell.ids}
    for name in ids:
        if name not in known:
            raise RobenchError(f"the run has no sample '{name}' {did_you_mean(name, known)}")
    size = cells[0].of_samples(cells[0].ids[:1]).clean_points.shape[1]
    sets = len({cell.record.attack_key for cell in cells})
    count = min(_SAMPLES, max(1, _MOST_POINTS // (size * sets)))
    clouds: dict[str, Any] = {}
    views = []
    for cell in cells:
        if not (chosen := [name for name in cell.ids if name in ids] if ids else cell.ids[:count]):
            continue
        part, record = cell.of_samples(chosen), cell.record
        clean, attacked, samples = part.clean_points, part.attacked, []
        for row, name in enumerate(part.ids):
            keys = f"{cell.samples.fingerprint[:12]} {name}", f"{record.attack_key} {name}"
            clouds[keys[0]] = _packed(clean[row])
            clouds[keys[1]] = _changed(clean[row], attacked["points"][row], attacked["mask"][row])
            right = [bool(part.verdicts.clean_right[row]), bool(part.verdicts.attacked_right[row])]
            samples.append({"name": f"{name} ({part.classes[row]})", "keys": keys, "right": right})
        how = f"from {record.surrogate}" if record.surrogate else record.mode
        name = f"{record.attack} ({how}) on {_model(cell)}, {record.threat}"
        views.append({"name": name, "samples": samples})
    return {"views": views, "clouds": clouds}


def _packed(points: NDArray[np.float32]) -> str:
    """To a ten-thousandth, as 16-bit integers."""
    return b64encode((points.clip(-3.2, 3.2) * 1e4).round().astype("<i2").tobytes()).decode()


def _changed(clean: NDArray[np.float32], points: NDArray[np.float32], mask: Any) -> dict[str, str]:
    size = len(clean)
    own, kept = points[:size], mask[:size]
    moved = kept & (own != clean).any(1)
    return {
        "kept": _packed(own[kept & ~moved]),
        "moved": _packed(own[moved]),
        "added": _packed(points[size:][mask[size:]]),
        "dropped": _packed(clean[~kept]),
    }
