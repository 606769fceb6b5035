"""The input of `judge` in one common form, whichever format or layout it was read from."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from robench.base.frames import Frame
from robench.external.cloud_file import CloudFile
from robench.external.sources import Columns, add_clouds, read_array, read_path
from robench.io import BadFileError, as_frame, as_indices, as_texts, reading
from robench.tensors.clouds import Clouds

_LABELS = ("label", "labels", "test_label")
_TARGETS = ("target", "targets", "target_label")
_SETTINGS = ("attack", "victim", "defense", "threat", "mode", "seed")
_FRAME = ("up", "mirrored")
_KEYS = (*_LABELS, *_TARGETS, *_SETTINGS, "clean", "count", "id", "violation", "classes", *_FRAME)


@dataclass(frozen=True, eq=False)
class CloudSet:
    """Clouds `[M, 3]`, and what their file says about them.

    Attributes:
        source: The file's name in messages.
        name: The name in result tables.
        rows: Each cloud's row in the file.
        clean: The clean cloud of each, if the file has them.
        frame: The frame that the file states.
        is_if_defense: Whether it has the keys of IF-Defense's files.
        settings: In robench's own exports, each cloud's attack, victim and so on.
        violations: In such an export, the number of clouds that exceeded the threat's limits and
            were replaced by their clean clouds.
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
    settings: dict[str, NDArray[np.str_]] = field(default_factory=dict)
    violations: int = 0

    def __len__(self) -> int:
        return len(self.clouds)

    def only(self, rows: list[int]) -> "CloudSet":
        return replace(
            self,
            clouds=self.clouds.only(rows),
            rows=self.rows[rows],
            labels=None if self.labels is None else self.labels[rows],
            ids=None if self.ids is None else self.ids[rows],
            clean=self.clean and self.clean.only(rows),
            settings={key: values[rows] for key, values in self.settings.items()},
        )

    def by_attack(self) -> list["CloudSet"]:
        """Split an export into one set for each cell, named after the settings that differ."""
        varying = [key for key, values in self.settings.items() if len(set(values)) > 1]
        members = defaultdict(list)
        for row in range(len(self)):
            members[tuple(str(self.settings[key][row]) for key in varying)].append(row)
        return [
            replace(self.only(rows), name="/".join([self.name, *filter(None, setting)]))
            for setting, rows in members.items()
        ]


def read(source: Any, role: str) -> CloudSet:
    """Read a file, a folder or clouds in memory. Messages call clouds in memory by `role`."""
    if not isinstance(source, str | Path):
        with reading(role):
            clouds = CloudFile()
            for array in _from_memory(source):
                add_clouds(clouds, array)
            return _cloud_set({"data": clouds}, role, role)
    path = Path(source).expanduser()
    with reading(path):
        return _cloud_set(read_path(path, _KEYS), str(path), path.resolve().stem)


def read_labels(source: Any, count: int) -> NDArray[np.int64]:
    """One label for each of `count` clouds, from a `.npy` file or from memory."""
    is_file = isinstance(source, str | Path)
    with reading(source if is_file else "labels"):
        if is_file:
            source = read_array(Path(source).expanduser())
        values = [value for array in _from_memory(source) for value in array.ravel()]
        return as_indices(_column(values, "labels", count), "labels")


def _from_memory(value: Any) -> Iterator[NDArray[Any]]:
    if isinstance(value, Clouds):
        value = value.unbind()
    if isinstance(value, list | tuple):
        for item in value:
            yield from _from_memory(item)
    else:
        yield value.detach().cpu().numpy() if isinstance(value, torch.Tensor) else np.asarray(value)


def _cloud_set(arrays: Columns, source: str, name: str) -> CloudSet:
    clouds, clean = arrays["data"], arrays.get("clean") or None
    if not clouds:
        raise BadFileError("there is no cloud")
    columns = {
        key: _column(arrays[key], key, len(clouds))
        for key in (*_LABELS, *_SETTINGS, "count", "id", "violation")
        # A single attack or seed describes the whole file, and does not tell rows apart.
        if key in arrays and (key not in _SETTINGS or np.size(arrays[key]) == len(clouds))
    }
    if "count" in columns:
        _remove_padding(clouds, as_indices(columns["count"], "count"))
    if clean and len(clean) != len(clouds):
        raise BadFileError(f"{len(clouds)} clouds, but {len(clean)} in `clean`")
    labels = [as_indices(columns[key], key) for key in _LABELS if key in columns]
    is_export = "violation" in columns
    return CloudSet(
        source=source,
        name=name,
        clouds=clouds,
        rows=np.arange(len(clouds)),
        labels=labels[0] if labels else None,
        ids=np.array(as_texts(columns["id"])) if "id" in columns else None,
        clean=clean,
        classes=as_texts(arrays.get("classes")),
        frame=as_frame(arrays.get("up", "z" if is_export else None), arrays.get("mirrored")),
        is_if_defense="test_label" in arrays,
        has_targets=any(key in arrays for key in _TARGETS),
        settings={key: np.array(as_texts(columns[key])) for key in _SETTINGS if key in columns},
        violations=sum(map(bool, as_texts(columns.get("violation")))),
    )


def _remove_padding(clouds: CloudFile, counts: NDArray[np.int64]) -> None:
    """Shorten each cloud to its number of real points."""
    for row, (size, count) in enumerate(zip(clouds.sizes, counts, strict=True)):
        if not 0 < count <= size:
            raise BadFileError(f"`count` is {count} for cloud {row}, of {size} points")
    clouds.sizes = counts.tolist()


def _column(value: Any, key: str, count: int) -> NDArray[Any]:
    if np.size(value) != count:
        raise BadFileError(f"{count} clouds, but {np.size(value)} values in `{key}`")
    return np.ravel(value)
