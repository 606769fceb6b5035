"""Per-sample arrays, in HDF5 blocks under the hash of all that decides them."""

import hashlib
import json
import logging
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from robench.errors import RobenchError
from robench.store.hdf5 import new_hdf5

Columns = dict[str, NDArray[Any]]

logger = logging.getLogger("robench")


def key_of(*parts: object) -> str:
    """The name of the results that these parts decide."""
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:24]


@dataclass(frozen=True)
class _Place:
    path: Path
    row: int
    complete: bool


class Blocks:
    """Results are found by sample, so it does not matter how they were cut into blocks.

    In a block, the table `rows` holds the ids and each column of one value a sample. Every other
    column is a dataset of its own.
    """

    def __init__(self, run_folder: Path) -> None:
        self._root = run_folder / "blocks"
        self._places: dict[str, dict[str, _Place]] = {}

    def missing(self, key: str, ids: Sequence[str], *, whole: bool = True) -> list[str]:
        """The ids with no result yet. Without `whole`, an incomplete result will do."""
        places = self._index(key)
        return [name for name in ids if name not in places or (whole and not places[name].complete)]

    def write(
        self, key: str, ids: Sequence[str], columns: Mapping[str, Any], *, complete: bool = True
    ) -> None:
        """Store one block. One that is not `complete` can be read, but is made again."""
        arrays = {name: np.asarray(values) for name, values in {"id": ids, **columns}.items()}
        flat = {name: _encoded(array) for name, array in arrays.items() if array.ndim == 1}
        layout = [(name, array.dtype) for name, array in flat.items()]
        path = self._root / key / f"{key_of(*ids)}.h5"
        with new_hdf5(path) as block:
            block.attrs["complete"] = complete
            block["rows"] = np.rec.fromarrays(list(flat.values()), dtype=layout)
            for name in arrays.keys() - flat.keys():
                block.create_dataset(name, data=arrays[name], fletcher32=True)
        self._index(key).update({name: _Place(path, row, complete) for row, name in enumerate(ids)})

    def read(self, key: str, ids: Sequence[str], skip: Collection[str] = ()) -> Columns:
        """The columns for these samples, in this order. Ragged ones are padded with zeros."""
        places = self._index(key)
        wanted: dict[Path, list[tuple[int, int]]] = defaultdict(list)
        for position, name in enumerate(ids):
            wanted[places[name].path].append((position, places[name].row))
        pieces: dict[str, list[NDArray[Any]]] = defaultdict(list)
        for path, pairs in wanted.items():
            for name, array in _load(path, skip).items():
                pieces[name].append(array[[row for _, row in pairs]])
        order = np.argsort([position for pairs in wanted.values() for position, _ in pairs])
        return {name: stack_ragged(arrays)[order] for name, arrays in pieces.items()}

    def _index(self, key: str) -> dict[str, _Place]:
        if key not in self._places:
            places = self._places[key] = {}
            # Where a sample was made again, the later block counts.
            for path in sorted((self._root / key).glob("*.h5"), key=lambda p: p.stat().st_mtime_ns):
                try:
                    with h5py.File(path, "r", locking=False) as block:
                        ids, complete = block["rows"][()]["id"], bool(block.attrs["complete"])
                except (OSError, KeyError, ValueError):
                    logger.warning("%s is damaged, and counts as not done", path)
                    continue
                for row, name in enumerate(ids):
                    places[name.decode()] = _Place(path, row, complete)
        return self._places[key]


def stack_ragged(arrays: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """Concatenate along the first axis, padding the second with zeros."""
    if arrays[0].ndim > 1:
        width = max(array.shape[1] for array in arrays)
        rest = [(0, 0)] * (arrays[0].ndim - 2)
        arrays = [np.pad(array, [(0, 0), (0, width - array.shape[1]), *rest]) for array in arrays]
    return np.concatenate(arrays)


def _load(path: Path, skip: Collection[str]) -> Columns:
    try:
        with h5py.File(path, "r", locking=False) as block:
            columns = {name: block[name][()] for name in block if name not in skip}
    except (OSError, KeyError, RuntimeError):
        raise RobenchError(f"{path} is damaged; delete it, and run its command again") from None
    rows = columns.pop("rows")
    return {name: _decoded(rows[name]) for name in rows.dtype.names} | columns


def _encoded(array: NDArray[Any]) -> NDArray[Any]:
    return np.strings.encode(array, "utf-8") if array.dtype.kind == "U" else array


def _decoded(array: NDArray[Any]) -> NDArray[Any]:
    return np.strings.decode(array, "utf-8") if array.dtype.kind == "S" else array
