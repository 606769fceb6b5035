"""An entry from a run's cell."""

from collections.abc import Sequence
from math import isnan
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import ValidationError

from robench.base.errors import RobenchError
from robench.leaderboard.entry import FORMAT, STANDARD_METRICS, Entry, explained
from robench.leaderboard.privacy import public_id, without_folders
from robench.results.cells import Cell
from robench.results.result import NAMES, Result
from robench.threats.builtin import BUILT_IN

_FROM_THE_RECORD = (
    *("samples", "seed", "draws", "shuffle", "dataset_size", "fingerprint"),
    *("forward_passes", "backward_passes", "seconds"),
)


def draft(cell: Cell, flags: Sequence[str], **known: Any) -> Entry:
    """The cell's entry. `known` holds the fields that do not come from the run, such as `name`."""
    stored, result, command = cell.record, cell.result(), cell.made_by
    record = result.record()
    fields = {
        "robench_format": FORMAT,
        **{name: without_folders(record[name]) for name in (*NAMES, "dataset_note")},
        **{name: record[name] for name in _FROM_THE_RECORD},
        "date": command.started[:10],
        "device": command.device,
        "versions": command.versions,
        "custom": [kind for kind in stored.sources if not cell.is_registered(kind)],
        "weights": stored.tensors or stored.weights,
        "weights_with_code": not stored.tensors,
        "defense_weights": stored.defense_weights,
        "dataset_spec": cell.samples.spec,
        "selection": cell.samples.selection or "ids",
        "draws_if_random": stored.draws_if_random,
        "flags": list(flags),
        "rates": {},
        "classes": list(map(without_folders, cell.samples.classes)),
        "verdicts": _verdicts(cell, result),
    }
    try:
        entry = Entry(**fields | known)
    except ValidationError as error:
        raise RobenchError(f"{stored.attack} on {stored.victim}: {explained(error)}") from None
    entry.rates = entry.true_rates()
    return entry


def _verdicts(cell: Cell, result: Result) -> dict[str, Any]:
    outcomes, threat = result.outcomes, result.setting.threat_model
    bits = {
        "clean_right": outcomes.clean_correct,
        "attacked_right": outcomes.attacked_correct,
        "violation": outcomes.violations,
        "on_target": outcomes.success if threat.targeted else None,
        "certified": outcomes.certified,
    }
    return {
        "ids": list(map(public_id, cell.ids)),
        "labels": cell.labels.tolist(),
        **{name: each.astype(int).tolist() for name, each in bits.items() if each is not None},
        "distances": {
            name: _rounded(_distances(cell, result, name)) for name in ("l2", threat.measure)
        },
        "metrics": {
            name: {"summary": each.summary, "shown": each.shown, "values": _rounded(each.values)}
            for name, each in result.metrics.items()
            # JSON has no infinity.
            if name not in (*STANDARD_METRICS, threat.measure) and not np.isinf(each.values).any()
        },
    }


def _rounded(values: NDArray[Any]) -> list[float | None]:
    return [None if isnan(value) else float(f"{value:.8g}") for value in values.tolist()]


def _distances(cell: Cell, result: Result, name: str) -> NDArray[Any]:
    if name in result.metrics:
        return result.metrics[name].values
    if name not in BUILT_IN:
        raise RobenchError(f"the run lacks the metric {name}; run its command again")
    # Runs of robench 0.3.0 did not store every distance. Only they need torch here.
    from torch import from_numpy

    from robench.tensors.clouds import Clouds

    clean = from_numpy(cell.clean_points).double()
    attacked = Clouds(from_numpy(cell.attacked["points"]), from_numpy(cell.attacked["mask"]))
    return BUILT_IN[name](name, 0).distance(clean, attacked).numpy()
