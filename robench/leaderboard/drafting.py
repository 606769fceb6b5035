"""An entry from a run's cell."""

from typing import Any

from numpy.typing import NDArray
from pydantic import ValidationError

from robench.base.errors import RobenchError
from robench.leaderboard.entry import FORMAT, Entry, explained
from robench.leaderboard.privacy import public_id, without_folders
from robench.reports.defenses import certified_of, is_registered
from robench.reports.rows import NAMES, Cell
from robench.threats.builtin import BUILT_IN
from robench.threats.threat import Threat

_FROM_THE_ROW = (
    *("samples", "seed", "draws", "shuffle", "dataset_size", "fingerprint"),
    *("forward_passes", "backward_passes", "seconds"),
)


def draft(cell: Cell, flags: list[str], **known: Any) -> Entry:
    """`known` has the name and the evidence, and whatever else the run folder cannot say."""
    record, row, made = cell.record, cell.row(None), cell.made_by
    fields = {
        "robench_format": FORMAT,
        **{name: without_folders(row[name]) for name in (*NAMES, "dataset_note")},
        **{name: row[name] for name in _FROM_THE_ROW},
        "date": made.started[:10],
        "device": made.device,
        "versions": made.versions,
        "custom": [kind for kind in record.sources if not is_registered(record, kind)],
        "weights": record.tensors or record.weights,
        "weights_with_code": not record.tensors,
        "defense_weights": record.defense_weights,
        "selection": "ids",
        "draws_if_random": record.draws_if_random,
        "flags": flags,
        "rates": {},
        "classes": list(map(without_folders, cell.samples.classes)),
        "verdicts": _verdicts(cell),
    }
    try:
        entry = Entry(**fields | known)
    except ValidationError as error:
        raise RobenchError(f"{record.attack} on {record.victim}: {explained(error)}") from None
    entry.rates = entry.true_rates()
    return entry


def _verdicts(cell: Cell) -> dict[str, Any]:
    verdicts = cell.verdicts
    bits = {
        "clean_right": verdicts.clean_right,
        "attacked_right": verdicts.attacked_right,
        "violation": verdicts.violations,
        "on_target": verdicts.success if cell.record.targeted else None,
        "certified": certified_of(cell),
    }
    return {
        "ids": list(map(public_id, cell.ids)),
        "labels": cell.labels.tolist(),
        **{name: each.astype(int).tolist() for name, each in bits.items() if each is not None},
        "distances": {
            name: [float(f"{size:.8g}") for size in _distances(cell, name)]
            for name in dict.fromkeys(["l2", Threat.read(cell.record.threat).measure])
        },
    }


def _distances(cell: Cell, name: str) -> NDArray[Any]:
    if f"metric.{name}" in cell.columns:
        return cell.columns[f"metric.{name}"]
    if name not in BUILT_IN:
        raise RobenchError(f"the run lacks the metric {name}; run its command again")
    # Runs of robench 0.3.0 did not store every distance.
    from torch import from_numpy

    from robench.tensors.clouds import Clouds

    attacked = Clouds(from_numpy(cell.attacked["points"]), from_numpy(cell.attacked["mask"]))
    return (
        BUILT_IN[name](name, 0).distance(from_numpy(cell.clean_points).double(), attacked).numpy()
    )
