"""Labelled clouds, and the fixed order in which `--limit` takes them."""

import hashlib
import json
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from robench.base.errors import RobenchError, did_you_mean
from robench.base.frames import Axis, Frame


@dataclass(frozen=True, eq=False)
class Dataset:
    """Labelled clouds: centred, in the unit sphere, z up.

    Attributes:
        name: The dataset's name in result tables.
        points: `[samples, N, 3]`; kept as float32.
        labels: `[samples]`, indices into `classes`.
        classes: Class names. Without them, labels index the victim's logits.
        ids: A unique name for each sample; row numbers by default.
        normals: `[samples, N, 3]` unit normals, if the data has them.
        parts: `[samples, N]` indices into `part_names`, if the data has them.
        part_names: The names of the parts.
        note: A remark that is printed with its results, such as "synthetic".
        source_up: The axis that pointed up in the source, before it was rotated to z. None if
            the source did not say, and z was assumed.
        source_scale: The median radius of the clouds in the source's units, before scaling.
        inside: For solids, `inside(row, points)` says which of the points `[Q, 3]` lie within
            that sample.
        source_mirrored: Whether the source's clouds were mirror images of these.
    """

    name: str
    points: NDArray[np.float32]
    labels: NDArray[np.int64]
    classes: Sequence[str] = ()
    ids: Sequence[str] = ()
    normals: NDArray[np.float32] | None = None
    parts: NDArray[np.int64] | None = None
    part_names: Sequence[str] = ()
    note: str = ""
    source_up: Axis | None = "z"
    source_scale: float = 1.0
    inside: Callable[[int, NDArray[np.float32]], NDArray[np.bool_]] | None = None
    source_mirrored: bool = False

    def __post_init__(self) -> None:
        points = np.ascontiguousarray(self.points, dtype=np.float32)
        if points.ndim != 3 or points.shape[2] != 3 or not points.size:
            raise self._error(f"points have shape {list(points.shape)}, not [samples, N, 3]")
        labels = np.asarray(self.labels).reshape(-1)
        if labels.dtype.kind not in "iuf" or (labels != labels.round()).any():
            raise self._error("labels must be whole numbers")
        converted = {
            "points": points,
            "labels": labels.astype(np.int64),
            "classes": tuple(map(str, self.classes)),
            "ids": tuple(map(str, self.ids if len(self.ids) else range(len(points)))),
            "normals": None if self.normals is None else np.asarray(self.normals, np.float32),
            "parts": None if self.parts is None else np.asarray(self.parts, np.int64),
            "part_names": tuple(map(str, self.part_names)),
        }
        for field, value in converted.items():
            object.__setattr__(self, field, value)
        self._validate()

    def _error(self, problem: str) -> RobenchError:
        return RobenchError(f"dataset {self.name}: {problem}")

    def _validate(self) -> None:
        for what, values in (("labels", self.labels), ("ids", self.ids)):
            if len(values) != len(self):
                raise self._error(f"{len(self)} clouds but {len(values)} {what}")
        for what, array, shape in (
            ("normals", self.normals, self.points.shape),
            ("parts", self.parts, self.points.shape[:2]),
        ):
            if array is not None and array.shape != shape:
                raise self._error(f"{what} have shape {list(array.shape)}, not {list(shape)}")
        if not (finite := np.isfinite(self.points).all(axis=(1, 2))).all():
            raise self._error(f"sample {self.ids[int(finite.argmin())]} has NaN or infinite values")
        if self.labels.min() < 0:
            raise self._error(f"label {self.labels.min()} is negative")
        if self.classes and self.labels.max() >= len(self.classes):
            raise self._error(f"label {self.labels.max()}, but only {len(self.classes)} classes")
        if duplicates := [name for name, times in Counter(self.classes).items() if times > 1]:
            raise self._error(f"two classes are called '{duplicates[0]}'")
        most_common_id, times = Counter(self.ids).most_common(1)[0]
        if times > 1:
            raise self._error(
                f"the id '{most_common_id}' names {times} samples; ids must be unique"
            )

    def __len__(self) -> int:
        return len(self.points)

    @property
    def source_frame(self) -> Frame:
        """The frame that the clouds were converted from."""
        return Frame(self.source_up or "z", float(self.source_scale), self.source_mirrored)

    @cached_property
    def fingerprint(self) -> str:
        """SHA-256 of the points, labels, class names, ids and normals."""
        digest = hashlib.sha256(json.dumps([self.points.shape, self.classes, self.ids]).encode())
        for array in (self.points, self.labels, self.normals):
            if array is not None:
                digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()

    def select(self, limit: int | None = None, ids: Sequence[str] = ()) -> NDArray[np.int64]:
        """Return the rows with these ids, or else a fixed subset that is stratified by class.

        A smaller `limit` gives a prefix of a larger one, whatever the seed or the file's order.
        """
        if not ids:
            return self._stratified_order()[:limit]
        rows = self._rows
        for name in ids:
            if name not in rows:
                raise self._error(f"no sample has the id '{name}' {did_you_mean(name, rows)}")
        return np.array([rows[name] for name in dict.fromkeys(ids)])[:limit]

    def selection_of(self, ids: Sequence[str]) -> Literal["limit", "ids"]:
        """Return `limit` if `select(len(ids))` gives exactly these samples, and otherwise `ids`."""
        return "limit" if [self.ids[row] for row in self.select(len(ids))] == list(ids) else "ids"

    @cached_property
    def _rows(self) -> dict[str, int]:
        return {name: row for row, name in enumerate(self.ids)}

    def _stratified_order(self) -> NDArray[np.int64]:
        shuffled = np.argsort([hashlib.sha256(name.encode()).hexdigest() for name in self.ids])
        labels = self.labels[shuffled]
        # Interleave the classes, so that every prefix is stratified: the k-th sample of a class is
        # sorted by (k + 1/2) / class size. This is the Sainte-Lague method.
        quantiles = np.empty(len(self))
        for label in np.unique(labels):
            members = labels == label
            quantiles[members] = (np.arange(members.sum()) + 0.5) / members.sum()
        return shuffled[np.argsort(quantiles, kind="stable")]

    @staticmethod
    def plain_name(name: str) -> str:
        """Normalise a class name for matching: `Night Stand` becomes `nightstand`."""
        return re.sub(r"[\s_\-\u2010-\u2015]", "", unicodedata.normalize("NFKC", name).casefold())

    def labels_for(self, classes: Sequence[str]) -> NDArray[np.int64]:
        """The labels as indices into another list of classes, matched by name.

        An exact match is preferred. Otherwise case, spaces, dashes and underscores are ignored.
        """
        if not classes or not self.classes:
            return self.labels
        exact = {name: position for position, name in enumerate(classes)}
        by_plain_name = defaultdict(list)
        for name in exact:
            by_plain_name[self.plain_name(name)].append(name)
        positions = np.full(len(self.classes), -1)
        for label in np.unique(self.labels):
            name = self.classes[label]
            matches = [name] if name in exact else by_plain_name[self.plain_name(name)]
            if not matches:
                raise self._error(f"the victim has no class '{name}' {did_you_mean(name, exact)}")
            if len(matches) > 1:
                raise self._error(f"'{name}' may be the victim's '{matches[0]}' or '{matches[1]}'")
            positions[label] = exact[matches[0]]
        return positions[self.labels]
