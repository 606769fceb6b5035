"""The fields of an entry that run folders of formats 1 and 2 did not record."""

import logging
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Literal

import torch

from robench.components.component import Configured
from robench.components.weights import defense_weights_of
from robench.engine.pipeline import Victim
from robench.leaderboard.privacy import without_folders
from robench.leaderboard.resolver import Resolver, UnavailableError
from robench.results.cells import Cell
from robench.tensors.networks import weights_of

logger = logging.getLogger("robench")

Fields = dict[str, Any]


def missing_fields(cells: Sequence[Cell], resolver: Resolver) -> dict[Cell, Fields]:
    """Find each cell's data and components again, for the data's name and the weights' hashes."""
    found: dict[Hashable, Fields] = {}

    def once(find: Callable[[Cell, Resolver], Fields], cell: Cell, *key: Hashable) -> Fields:
        if (find, key) not in found:
            try:
                found[find, key] = find(cell, resolver)
            except UnavailableError as error:
                logger.warning("the entries will say less than they could: %s", error)
        return found.setdefault((find, key), {})

    fields: dict[Cell, Fields] = {cell: {} for cell in cells}
    for cell, own in fields.items():
        record = cell.record
        if not cell.samples.selection:
            own |= once(_data, cell, record.samples)
        if not record.tensors:
            own |= once(_victim, cell, record.victim, record.weights)
            own |= once(_defense, cell, record.defense, record.versions["defense"])
    return fields


def _data(cell: Cell, resolver: Resolver) -> Fields:
    data, spec = resolver.dataset(cell.samples.fingerprint, cell.samples.dataset)
    return {"dataset_spec": spec, "selection": data.selection_of(cell.ids)}


def _victim(cell: Cell, resolver: Resolver) -> Fields:
    trial = torch.from_numpy(cell.stored(cell.samples.fingerprint, cell.ids[:2])["points"])
    victim = Victim.build(_component(cell, "victim", resolver), trial)
    # The hash includes robench's code, so only a user's own files are worth a warning.
    if victim.fingerprint != cell.record.weights and not cell.is_registered("victim"):
        logger.warning(
            "the weights of %s may have changed since the run; `robench verify` shows whether its "
            "verdicts hold",
            cell.record.victim,
        )
    return {"weights": weights_of(victim.network), "weights_with_code": False}


def _defense(cell: Cell, resolver: Resolver) -> Fields:
    return {"defense_weights": defense_weights_of(_component(cell, "defense", resolver))}


def _component(cell: Cell, kind: Literal["victim", "defense"], resolver: Resolver) -> Configured:
    label, custom = without_folders(getattr(cell.record, kind)), not cell.is_registered(kind)
    found = [each for each, _ in resolver.components(kind, label, custom=custom)]
    # Of two files with one name, the one that the run had.
    return next((each for each in found if each.source == cell.record.sources[kind]), found[0])
