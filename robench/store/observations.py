"""What a run folder has seen of a component beyond its code: the files it read, and its outputs.

Both are stored as blocks. A block of files has a row for each path, and a block of outputs has a
row for each behaviour that the same code has shown.
"""

import json
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from robench.store.blocks import Blocks, Store

# Of the logits' range. Another processor may find another nearest neighbour in a near-tie.
_SAME_OUTPUTS = 0.01


def stored_files(store: Store, key: str) -> dict[str, str]:
    """The hash that each file had when it was first read."""
    if not (ids := store.ids(key)):
        return {}
    return dict(zip(map(json.loads, ids), store.read(key, ids)["sha256"].tolist(), strict=True))


def store_files(store: Store, key: str, hashes: Mapping[str, str]) -> None:
    # As JSON, since a path need not be valid UTF-8.
    store.write(key, list(map(json.dumps, hashes)), {"sha256": list(hashes.values())})


def behaviour_of(store: Store, key: str, logits: NDArray[np.float32]) -> str:
    """The number of the stored outputs that these equal, or else the next free number."""
    numbers = store.ids(key)
    stored = ((number, store.read(key, [number])["logits"][0]) for number in numbers)
    return next((n for n, other in stored if _are_close(logits, other)), str(len(numbers)))


def store_behaviour(store: Store, key: str, number: str, logits: NDArray[np.float32]) -> None:
    if store.missing(key, [number]):
        store.write(key, [number], {"logits": logits[None]})


def disagreement(one: Blocks, other: Blocks, key: str) -> str:
    """How two folders mean different things by one key, if they do."""
    for name in sorted({*one.ids(key)} & {*other.ids(key)}):
        ours, theirs = one.read(key, [name]), other.read(key, [name])
        if "sha256" in ours and ours["sha256"] != theirs["sha256"]:
            return f"the file {json.loads(name)} had other contents"
        if "logits" in ours and not _are_close(ours["logits"], theirs["logits"]):
            return "a victim or defense gave other outputs on the same clouds"
    return ""


def _are_close(one: NDArray[np.float32], other: NDArray[np.float32]) -> bool:
    finite = one[np.isfinite(one)]
    tolerance = _SAME_OUTPUTS * np.ptp(finite) if finite.size else 0
    return one.shape == other.shape and np.allclose(one, other, 0, tolerance, equal_nan=True)
