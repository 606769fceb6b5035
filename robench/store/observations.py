"""Records of the files that a component read and the logits that it gave.

They reveal a change in a component whose code is unchanged. Both are stored as blocks. A block of
files has a row for each path. A block of logits has a row for each behaviour, which is a distinct
output of the same code on the same clouds.
"""

import json
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from robench.store.blocks import Blocks, Store

# The tolerance, as a fraction of the logits' range. It is wide because another processor may choose
# another nearest neighbour when two distances are almost equal.
_LOGIT_TOLERANCE = 0.01


def stored_files(store: Store, key: str) -> dict[str, str]:
    """The hash that each file had when it was first read."""
    if not (ids := store.ids(key)):
        return {}
    return dict(zip(map(json.loads, ids), store.read(key, ids)["sha256"].tolist(), strict=True))


def store_files(store: Store, key: str, hashes: Mapping[str, str]) -> None:
    # As JSON, since a path need not be valid UTF-8.
    store.write(key, list(map(json.dumps, hashes)), {"sha256": list(hashes.values())})


def behaviour_of(store: Store, key: str, logits: NDArray[np.float32]) -> str:
    """Return the id of the stored logits that match these, or else the next unused id."""
    numbers = store.ids(key)
    stored = ((number, store.read(key, [number])["logits"][0]) for number in numbers)
    return next((n for n, other in stored if _are_close(logits, other)), str(len(numbers)))


def store_behaviour(store: Store, key: str, number: str, logits: NDArray[np.float32]) -> None:
    if store.missing(key, [number]):
        store.write(key, [number], {"logits": logits[None]})


def disagreement(one: Blocks, other: Blocks, key: str) -> str:
    """Describe how two folders' records under one key differ, or return an empty string."""
    for name in sorted({*one.ids(key)} & {*other.ids(key)}):
        ours, theirs = one.read(key, [name]), other.read(key, [name])
        if "sha256" in ours and ours["sha256"] != theirs["sha256"]:
            return f"the file {json.loads(name)} had other contents"
        if "logits" in ours and not _are_close(ours["logits"], theirs["logits"]):
            return "a victim or defense gave other outputs on the same clouds"
    return ""


def _are_close(one: NDArray[np.float32], other: NDArray[np.float32]) -> bool:
    finite = one[np.isfinite(one)]
    tolerance = _LOGIT_TOLERANCE * np.ptp(finite) if finite.size else 0
    return one.shape == other.shape and np.allclose(one, other, 0, tolerance, equal_nan=True)
