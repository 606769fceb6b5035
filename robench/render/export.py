"""A run's attacked clouds, as files for other programs."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import h5py
import numpy as np

from robench.base.errors import RobenchError
from robench.base.files import atomically
from robench.io import write_cloud
from robench.render.documents import as_csv
from robench.results.cells import Cell
from robench.store.blocks import Columns, stack_ragged
from robench.store.hdf5 import new_hdf5

_CHUNK = 256


def export(cells: Sequence[Cell], path: Path, *, overwrite: bool) -> int:
    """Write the cells' clouds, and return how many. The suffix picks the format."""
    writers = {".h5": _write_hdf5, ".hdf5": _write_hdf5, ".npz": _write_npz, ".ply": _write_ply}
    suffix = path.suffix.lower() or ".ply"
    if suffix not in writers:
        raise RobenchError(f"cannot export to {path}: name a .h5 or .npz file, or a folder for PLY")
    if not overwrite and path.exists() and (path.is_file() or any(path.iterdir())):
        raise RobenchError(f"{path} exists; choose another name, or overwrite it with --force")
    if len(datasets := {cell.samples.fingerprint: cell.samples.dataset for cell in cells}) > 1:
        raise RobenchError(
            f"the run has the datasets {', '.join(datasets.values())}; pick one with -d"
        )
    # Clouds are made once for all defenses, and once for all sample lists.
    sets: dict[str, tuple[Cell, dict[str, None]]] = {}
    for cell in cells:
        sets.setdefault(cell.record.attack_key, (cell, {}))[1].update(
            dict.fromkeys(cell.samples.ids)
        )
    chunks = (chunk for cell, ids in sets.values() for chunk in _chunks(cell, list(ids)))
    writers[suffix](chunks, cells[0].samples.classes, path)
    return sum(len(ids) for _, ids in sets.values())


def _chunks(cell: Cell, ids: Sequence[str]) -> Iterator[Columns]:
    for start in range(0, len(ids), _CHUNK):
        chosen = ids[start : start + _CHUNK]
        attacked = cell.stored(cell.record.attack_key, chosen)
        clean = cell.stored(cell.samples.fingerprint, chosen)
        count = attacked["mask"].sum(1)
        kept_first = np.argsort(~attacked["mask"], axis=1, kind="stable")[:, : count.max(), None]
        names = cell.record.model_dump(include={"victim", "attack", "threat", "mode", "seed"})
        # What the clouds were made on.
        names["victim"] = cell.record.surrogate or cell.record.victim
        names["defense"] = cell.record.defense if cell.record.mode == "adaptive" else ""
        yield {
            "data": np.take_along_axis(attacked["points"], kept_first, axis=1),
            "clean": clean["points"],
            "label": clean["label"],
            "id": clean["id"],
            "count": count,
            "violation": attacked["violation"],
            **{name: np.full(len(chosen), value) for name, value in names.items()},
        }


def _write_hdf5(chunks: Iterator[Columns], classes: Sequence[str], path: Path) -> None:
    with new_hdf5(path) as file:
        file.attrs["up"] = "z"
        if classes:
            file.attrs["classes"] = list(classes)
        for chunk in chunks:
            for name, array in chunk.items():
                text = array.dtype.kind == "U"
                if name not in file:
                    shape, dtype = (
                        (0, *array.shape[1:]),
                        h5py.string_dtype() if text else array.dtype,
                    )
                    layout = (16, *shape[1:]) if array.ndim > 1 else (_CHUNK,)
                    file.create_dataset(
                        name, shape, dtype, maxshape=(None,) * array.ndim, chunks=layout
                    )
                column = file[name]
                start = len(column)
                column.resize((start + len(array), *np.maximum(column.shape, array.shape)[1:]))
                where = (slice(start, None), *map(slice, array.shape[1:]))
                column[where] = array.astype(object) if text else array


def _write_npz(chunks: Iterator[Columns], classes: Sequence[str], path: Path) -> None:
    pieces = list(chunks)
    columns = {name: stack_ragged([piece[name] for piece in pieces]) for name in pieces[0]}
    with atomically(path) as partial, partial.open("wb") as file:
        np.savez(file, allow_pickle=False, classes=np.array(classes, dtype=str), **columns)


def _write_ply(chunks: Iterator[Columns], _classes: Sequence[str], folder: Path) -> None:
    """One file for each cloud, and `index.csv`, which says what each is."""
    folder.mkdir(parents=True, exist_ok=True)
    for earlier in folder.glob("[0-9]" * 5 + "*-*.ply"):
        earlier.unlink()
    index: list[dict[str, object]] = []
    for chunk in chunks:
        for row, count in enumerate(chunk["count"]):
            facts = {name: array[row].item() for name, array in chunk.items() if array.ndim == 1}
            title = re.sub(r"[^\w.-]+", "_", f"{facts['victim']}-{facts['attack']}-{facts['id']}")
            name = f"{len(index):05d}-{title[-60:]}.ply"
            with atomically(folder / name) as partial:
                write_cloud(partial, chunk["data"][row, :count], ".ply")
            index.append({"file": name, **facts})
    with atomically(folder / "index.csv") as partial:
        partial.write_text(as_csv(index), encoding="utf-8")
