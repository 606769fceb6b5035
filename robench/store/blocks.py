"""Storing per-sample results in HDF5 files, `blocks/<key>/<hash of the sample ids>.h5`."""

import hashlib
import json
import logging
import shutil
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Protocol

import h5py
import numpy as np
from numpy.typing import NDArray

from robench.base.errors import RobenchError
from robench.base.files import atomically
from robench.store.hdf5 import new_hdf5

Columns = dict[str, NDArray[Any]]

logger = logging.getLogger("robench")


def key_of(*parts: object) -> str:
    """Hash everything that determines some results into the key that they are stored under."""
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:24]


class Store(Protocol):
    """The interface for reading and writing per-sample results, on disk or in memory."""

    def ids(self, key: str) -> list[str]: ...

    def missing(self, key: str, ids: Sequence[str]) -> list[str]: ...

    def read(self, key: str, ids: Sequence[str]) -> Columns: ...

    def write(
        self, key: str, ids: Sequence[str], columns: Mapping[str, Any], *, complete: bool = True
    ) -> None: ...


class _Index:
    """The file and row of each sample under one key. It is compact, as a run may have many keys."""

    def __init__(self, numbers: dict[str, int]) -> None:
        self._numbers = numbers
        self._files: list[tuple[str, bool]] = []
        self._locations = np.empty((0, 2), np.int32)

    def add(self, file: str, ids: Sequence[str], complete: bool) -> None:
        numbers = [self._numbers.setdefault(name, len(self._numbers)) for name in ids]
        if new_count := len(self._numbers) - len(self._locations):
            self._locations = np.pad(self._locations, [(0, new_count), (0, 0)], constant_values=-1)
        self._locations[numbers] = [(len(self._files), row) for row in range(len(ids))]
        self._files.append((file, complete))

    def find(self, ids: Sequence[str]) -> dict[str, tuple[str, bool, int]]:
        """Map each stored sample to its file, whether that file is complete, and its row."""
        size = len(self._locations)
        known = [name for name in ids if self._numbers.get(name, size) < size]
        locations = self._locations[[self._numbers[name] for name in known]].tolist()
        return {
            name: (*self._files[file], row)
            for name, (file, row) in zip(known, locations, strict=True)
            if file >= 0
        }


class Blocks:
    """The results of one run folder. They are looked up by sample id, whichever block holds them.

    In a block, the table `rows` holds the ids and every column with one value per sample. Each
    other column is a separate HDF5 dataset.
    """

    def __init__(self, run_folder: Path) -> None:
        self._root = run_folder / "blocks"
        self._indexes: dict[str, _Index] = {}
        self._numbers: dict[str, int] = {}

    def ids(self, key: str) -> list[str]:
        """Every id that has a result under this key."""
        index = self._index(key)
        return list(index.find(list(self._numbers)))

    def missing(self, key: str, ids: Sequence[str], *, whole: bool = True) -> list[str]:
        """The ids that have no result yet. With `whole=False`, an incomplete result counts too."""
        locations = self._index(key).find(ids)
        done = {name for name, (_, complete, _) in locations.items() if complete or not whole}
        return [name for name in ids if name not in done]

    def write(
        self, key: str, ids: Sequence[str], columns: Mapping[str, Any], *, complete: bool = True
    ) -> None:
        """Store one block. An incomplete block can be read, but a later run computes it again."""
        arrays = {name: np.asarray(values) for name, values in {"id": ids, **columns}.items()}
        flat = {name: _encoded(array) for name, array in arrays.items() if array.ndim == 1}
        layout = [(name, array.dtype) for name, array in flat.items()]
        path = self._root / key / f"{key_of(*ids)}.h5"
        with new_hdf5(path) as block:
            block.attrs["complete"] = complete
            block["rows"] = np.rec.fromarrays(list(flat.values()), dtype=layout)
            for name in arrays.keys() - flat.keys():
                block.create_dataset(name, data=arrays[name], fletcher32=True)
        self._index(key).add(path.name, ids, complete)

    def read(self, key: str, ids: Sequence[str], skip: Collection[str] = ()) -> Columns:
        """The columns for these samples, in this order. Ragged ones are padded with zeros."""
        locations = self._index(key).find(ids)
        wanted: dict[str, list[tuple[int, int]]] = defaultdict(list)
        for position, name in enumerate(ids):
            file, _, row = locations[name]
            wanted[file].append((position, row))
        pieces: dict[str, list[NDArray[Any]]] = defaultdict(list)
        for file, pairs in wanted.items():
            for name, array in _load(self._root / key / file, skip).items():
                pieces[name].append(array[[row for _, row in pairs]])
        order = np.argsort([position for pairs in wanted.values() for position, _ in pairs])
        return {name: stack_ragged(arrays)[order] for name, arrays in pieces.items()}

    def last_written(self, key: str, ids: Sequence[str]) -> str:
        """When the newest block of these samples was written, in UTC and ISO format."""
        files = {file for file, _, _ in self._index(key).find(ids).values()}
        seconds = max(((self._root / key / file).stat().st_mtime for file in files), default=0)
        return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")

    def take(self, other: "Blocks") -> None:
        """Copy from another run folder every block that has a result which this folder lacks."""
        for key in (folder.name for folder in other._root.glob("*/")):
            # Check the newest blocks first, so that the blocks which they replaced are not copied.
            wanted, taken = [], set[str]()
            for path, ids, complete in reversed(list(other._blocks_of(key))):
                if set(self.missing(key, ids, whole=complete)) - taken:
                    wanted.append((path, ids, complete))
                    taken.update(ids)
            for path, ids, complete in reversed(wanted):
                with atomically(self._root / key / path.name) as partial:
                    shutil.copyfile(path, partial)
                self._index(key).add(path.name, ids, complete)

    def _index(self, key: str) -> _Index:
        if key not in self._indexes:
            index = self._indexes[key] = _Index(self._numbers)
            # If a sample was computed twice, the newer block wins.
            for path, ids, complete in self._blocks_of(key):
                index.add(path.name, ids, complete)
        return self._indexes[key]

    def _blocks_of(self, key: str) -> Iterator[tuple[Path, list[str], bool]]:
        """Yield (path, ids, complete) for each readable block of a key, the oldest first."""
        for path in sorted((self._root / key).glob("*.h5"), key=lambda p: p.stat().st_mtime_ns):
            try:
                with h5py.File(path, "r", locking=False) as block:
                    ids, complete = block["rows"][()]["id"], bool(block.attrs["complete"])
            except (OSError, KeyError, ValueError):
                logger.warning("%s is damaged, so its results are treated as missing", path)
                continue
            yield path, [name.decode() for name in ids], complete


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
    return np.char.encode(array, "utf-8") if array.dtype.kind == "U" else array


def _decoded(array: NDArray[Any]) -> NDArray[Any]:
    return np.char.decode(array, "utf-8") if array.dtype.kind == "S" else array
