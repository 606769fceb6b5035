"""Clouds as users bring them, in one layout."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from numpy.typing import NDArray

from robench.base.frames import Axis, Frame
from robench.external.cloud_file import CloudFile
from robench.external.sources import Columns, add_clouds, read_path
from robench.io import BadFileError, open_arrays, reading
from robench.tensors.clouds import Clouds

_LABELS = ("label", "labels", "test_label")
_TARGETS = ("target", "targets", "target_label")
_MAKERS = ("attack", "victim", "defense", "threat", "mode", "seed")
_FRAME = ("up", "mirrored")
_KEYS = (*_LABELS, *_TARGETS, *_MAKERS, "clean", "count", "id", "violation", "classes", *_FRAME)


@dataclass(frozen=True, eq=False)
class Contents:
    """Clouds `[M, 3]`, and what their file says about them.

    Attributes:
        source: What messages call the file.
        name: What tables call it.
        rows: Each cloud's row in the file.
        clean: The clean cloud of each, if the file has them.
        frame: The frame that the file states.
        is_if_defense: Whether it has the keys of IF-Defense's files.
        makers: In robench's own exports, each cloud's attack, victim and so on.
        violations: In those, how many clouds had been replaced by their clean ones.
    """

    source: str
    name: str
    clouds: CloudFile
    rows: NDArray[np.int64]
    labels: NDArray[np.int64] | None = None
    ids: NDArray[np.str_] | None = None
    clean: CloudFile | None = None
    classes: tuple[str, ...] = ()
    frame: Frame | None = None
    is_if_defense: bool = False
    has_targets: bool = False
    makers: dict[str, NDArray[np.str_]] = field(default_factory=dict)
    violations: int = 0

    def __len__(self) -> int:
        return len(self.clouds)

    def only(self, rows: list[int]) -> "Contents":
        return replace(
            self,
            clouds=self.clouds.only(rows),
            rows=self.rows[rows],
            labels=None if self.labels is None else self.labels[rows],
            ids=None if self.ids is None else self.ids[rows],
            clean=self.clean and self.clean.only(rows),
            makers={key: values[rows] for key, values in self.makers.items()},
        )

    def sets(self) -> list["Contents"]:
        """One for each attack, victim and threat of an export, named by what tells it apart."""
        varying = [key for key, values in self.makers.items() if len(set(values)) > 1]
        members = defaultdict(list)
        for row in range(len(self)):
            members[tuple(str(self.makers[key][row]) for key in varying)].append(row)
        return [
            replace(self.only(rows), name="/".join([self.name, *filter(None, maker)]))
            for maker, rows in members.items()
        ]


def read(source: Any, role: str) -> Contents:
    """A file, a folder, or clouds in memory, which are called by their `role`."""
    if not isinstance(source, str | Path):
        with reading(role):
            clouds = CloudFile()
            for array in _from_memory(source):
                add_clouds(clouds, array)
            return _contents({"data": clouds}, role, role)
    path = Path(source).expanduser()
    with reading(path):
        return _contents(read_path(path, _KEYS), str(path), path.resolve().stem)


def read_labels(source: Any, count: int) -> NDArray[np.int64]:
    """One label for each of `count` clouds, from a `.npy` file or from memory."""
    if not isinstance(source, str | Path):
        with reading("labels"):
            values = [value for array in _from_memory(source) for value in array.ravel()]
            return _numbers(_column(values, "the labels", count), "the labels")
    with reading(source), open_arrays(Path(source).expanduser()) as arrays:
        array = arrays["data"]
        if math.prod(array.shape) != count:
            raise BadFileError(f"{count} clouds, but {math.prod(array.shape)} values in the labels")
        return _numbers(array.read().ravel(), "the labels")


def _from_memory(value: Any) -> Iterator[NDArray[Any]]:
    if isinstance(value, Clouds):
        value = value.unbind()
    if isinstance(value, list | tuple):
        for item in value:
            yield from _from_memory(item)
    else:
        yield value.detach().cpu().numpy() if isinstance(value, torch.Tensor) else np.asarray(value)


def _contents(arrays: Columns, source: str, name: str) -> Contents:
    clouds, clean = arrays["data"], arrays.get("clean") or None
    if not clouds:
        raise BadFileError("there is no cloud")
    columns = {
        key: _column(arrays[key], f"`{key}`", len(clouds))
        for key in (*_LABELS, *_MAKERS, "count", "id", "violation")
        # A single attack or seed describes the whole file, and tells no rows apart.
        if key in arrays and (key not in _MAKERS or np.size(arrays[key]) == len(clouds))
    }
    if "count" in columns:
        _cut(clouds, _numbers(columns["count"], "`count`"))
    if clean and len(clean) != len(clouds):
        raise BadFileError(f"{len(clouds)} clouds, but {len(clean)} in `clean`")
    labels = [_numbers(columns[key], f"`{key}`") for key in _LABELS if key in columns]
    is_export = "violation" in columns
    up = "".join(_texts(arrays.get("up", "z" if is_export else ""))).lower()
    if up not in ("", "x", "y", "z"):
        raise BadFileError(f"`up` is {up[:20]!r}, not x, y or z")
    mirrored = "".join(_texts(arrays.get("mirrored", ""))).lower()
    if mirrored not in ("", "0", "false", "1", "true"):
        raise BadFileError(f"`mirrored` is {mirrored[:20]!r}, not true or false")
    return Contents(
        source=source,
        name=name,
        clouds=clouds,
        rows=np.arange(len(clouds)),
        labels=labels[0] if labels else None,
        ids=_texts(columns["id"]) if "id" in columns else None,
        clean=clean,
        classes=tuple(_texts(arrays.get("classes", ())).tolist()),
        frame=Frame(cast(Axis, up), mirrored=mirrored in ("1", "true")) if up else None,
        is_if_defense="test_label" in arrays,
        has_targets=any(key in arrays for key in _TARGETS),
        makers={key: _texts(columns[key]) for key in _MAKERS if key in columns},
        violations=int((_texts(columns.get("violation", ())) != "").sum()),
    )


def _cut(clouds: CloudFile, counts: NDArray[np.int64]) -> None:
    """Drop the padding that follows each cloud's own points."""
    for row, (size, count) in enumerate(zip(clouds.sizes, counts, strict=True)):
        if not 0 < count <= size:
            raise BadFileError(f"`count` is {count} for cloud {row}, of {size} points")
    clouds.sizes = counts.tolist()


def _column(value: Any, what: str, count: int) -> NDArray[Any]:
    if np.size(value) != count:
        raise BadFileError(f"{count} clouds, but {np.size(value)} values in {what}")
    return np.ravel(value)


def _numbers(values: NDArray[Any], what: str) -> NDArray[np.int64]:
    problem = BadFileError(f"{what} must be whole numbers from 0")
    try:
        numbers = values.astype(np.float64)
    except (TypeError, ValueError):
        raise problem from None
    if not ((numbers >= 0) & (numbers < 2**31) & (numbers == numbers.round())).all():
        raise problem
    return numbers.astype(np.int64)


def _texts(values: Any) -> NDArray[np.str_]:
    items = np.ravel(values).tolist()
    return np.array(
        [item.decode(errors="replace") if isinstance(item, bytes) else str(item) for item in items],
        str,
    )
