"""Clouds as users bring them, in one layout."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from numpy.typing import NDArray

from robench.base.frames import Axis, Frame
from robench.clouds import Clouds
from robench.judging.formats import Arrays, UnreadableError, check_count, naming, read_arrays

Cloud = NDArray[np.float32]

_LABELS = ("label", "labels", "test_label")
_TARGETS = ("target", "targets", "target_label")
_MAKERS = ("attack", "victim", "defense", "threat", "mode", "seed")
_FRAME = ("up", "mirrored")
_KEYS = (*_LABELS, *_TARGETS, *_MAKERS, "clean", "count", "id", "violation", "classes", *_FRAME)
# Coordinates alone, or followed by normals.
_CHANNELS = (3, 6)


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
    clouds: list[Cloud]
    rows: NDArray[np.int64]
    labels: NDArray[np.int64] | None = None
    ids: NDArray[np.str_] | None = None
    clean: list[Cloud] | None = None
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
            clouds=[self.clouds[row] for row in rows],
            rows=self.rows[rows],
            labels=None if self.labels is None else self.labels[rows],
            ids=None if self.ids is None else self.ids[rows],
            clean=self.clean and [self.clean[row] for row in rows],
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
        with naming(role):
            return _contents({"data": _from_memory(source)}, role, role)
    path = Path(source).expanduser()
    with naming(path):
        return _contents(read_arrays(path, _KEYS), str(path), path.resolve().stem)


def read_labels(source: Any, count: int) -> NDArray[np.int64]:
    """One label for each of `count` clouds, from a `.npy` file or from memory."""
    is_file = isinstance(source, str | Path)
    with naming(source if is_file else "labels"):
        values = read_arrays(Path(source).expanduser(), ())["data"] if is_file else source
        return _numbers(_column(_from_memory(values), "the labels", count), "the labels")


def _from_memory(value: Any) -> Any:
    if isinstance(value, Clouds):
        value = value.unbind()
    if isinstance(value, list | tuple):
        return [_from_memory(item) for item in value]
    return value.detach().cpu().numpy() if isinstance(value, torch.Tensor) else np.asarray(value)


def _contents(arrays: Arrays, source: str, name: str) -> Contents:
    clouds = _clouds(arrays["data"], "the clouds")
    columns = {
        key: _column(arrays[key], f"`{key}`", len(clouds))
        for key in (*_LABELS, *_MAKERS, "count", "id", "violation")
        # A single attack or seed describes the whole file, and tells no rows apart.
        if key in arrays and (key not in _MAKERS or np.size(arrays[key]) == len(clouds))
    }
    if "count" in columns:
        clouds = _cut(clouds, _numbers(columns["count"], "`count`"))
    clean = _clouds(arrays["clean"], "the `clean` clouds") if "clean" in arrays else None
    if clean and len(clean) != len(clouds):
        raise UnreadableError(f"{len(clouds)} clouds, but {len(clean)} in `clean`")
    labels = [_numbers(columns[key], f"`{key}`") for key in _LABELS if key in columns]
    is_export = "violation" in columns
    up = "".join(_texts(arrays.get("up", "z" if is_export else ""))).lower()
    if up not in ("", "x", "y", "z"):
        raise UnreadableError(f"`up` is {up[:20]!r}, not x, y or z")
    mirrored = "".join(_texts(arrays.get("mirrored", ""))).lower()
    if mirrored not in ("", "0", "false", "1", "true"):
        raise UnreadableError(f"`mirrored` is {mirrored[:20]!r}, not true or false")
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


def _clouds(value: Any, what: str) -> list[Cloud]:
    if isinstance(value, list):
        clouds = [cloud for item in value for cloud in _clouds(item, what)]
        if not clouds:
            raise UnreadableError("there is no cloud")
        return clouds
    if value.dtype.kind != "f":
        raise UnreadableError(f"{what} hold {value.dtype}, not floats")
    if value.ndim < 2 or not value.size or not set(value.shape[-2:]) & set(_CHANNELS):
        raise UnreadableError(
            f"{what} have the shape {list(value.shape)}, not [clouds, points, 3] or "
            "[clouds, 3, points], with 6 for 3 where normals follow"
        )
    if value.shape[-1] not in _CHANNELS:
        value = value.swapaxes(-1, -2)
    check_count(value[..., 0, 0].size)
    # What overflows is infinite, and so a violation.
    with np.errstate(over="ignore", invalid="ignore"):
        points = np.ascontiguousarray(value[..., :3], np.float32)
    return list(points.reshape(-1, *points.shape[-2:]))


def _cut(clouds: list[Cloud], counts: NDArray[np.int64]) -> list[Cloud]:
    for row, (cloud, count) in enumerate(zip(clouds, counts, strict=True)):
        if not 0 < count <= len(cloud):
            raise UnreadableError(f"`count` is {count} for cloud {row}, of {len(cloud)} points")
    return [cloud[:count] for cloud, count in zip(clouds, counts, strict=True)]


def _column(value: Any, what: str, count: int) -> NDArray[Any]:
    if np.size(value) != count:
        raise UnreadableError(f"{count} clouds, but {np.size(value)} values in {what}")
    return np.ravel(value)


def _numbers(values: NDArray[Any], what: str) -> NDArray[np.int64]:
    problem = UnreadableError(f"{what} must be whole numbers from 0")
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
        [item.decode() if isinstance(item, bytes) else str(item) for item in items], str
    )
