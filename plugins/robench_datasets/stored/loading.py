"""From a path to a named dataset in the benchmark's frame."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from robench import Dataset, RobenchError
from robench_datasets.common import USUAL_POINTS, Split
from robench_datasets.stored import frame
from robench_datasets.stored.contents import Contents
from robench_datasets.stored.copies import has_published_classes, known_copy
from robench_datasets.stored.folders import files_of, series_name
from robench_datasets.stored.reader import USUAL_PREFIX, read


def load(
    path: Path,
    *,
    split: Split,
    points: int | None,
    up: frame.Axis | None = None,
    relabel: Callable[[Contents], Contents] | None = None,
) -> Dataset:
    """Read a file or a folder. `relabel` may change the classes and leave samples out."""
    path = Path(path).expanduser()
    try:
        contents = _read_all(files_of(path, split))
    except OSError as error:
        raise RobenchError(f"{error.filename or path}: cannot read it ({error.strerror})") from None
    if relabel:
        contents = relabel(contents)
    if up:
        contents = replace(contents, up=up)

    stored = contents.points.shape[1]
    usual = min(stored, USUAL_POINTS)
    if points and points > stored:
        raise RobenchError(
            f"{path}: points={points}, but its clouds have {stored}; ask for at most that many"
        )
    dataset = _dataset(contents, points or usual, path)
    is_usual_size = points in (None, usual)
    # Cards know a copy by what it gives at the usual size.
    if copy := known_copy(dataset if is_usual_size else _dataset(contents, usual, path)):
        name, note = copy
    else:
        looks_published = has_published_classes(dataset) or USUAL_PREFIX in contents.name
        remarks = (
            "maybe not the papers' copy" if looks_published else "",
            "z up assumed" if contents.up is None else "",
            dataset.note,
            f"first {usual} pts" if is_usual_size and stored > usual else "",
        )
        name, note = contents.name, "; ".join(filter(None, remarks))
    return replace(dataset, name=name if is_usual_size else f"{name}-{points}pts", note=note)


def _read_all(files: list[Path]) -> Contents:
    pieces: list[Contents] = []
    for file in files:
        pieces.append(read(file, points_so_far=sum(piece.points.size // 3 for piece in pieces)))
        for trait, value in pieces[0].traits().items():
            if pieces[-1].traits()[trait] != value:
                raise RobenchError(
                    f"{file}: it differs from {files[0].name} in its {trait}; name one file"
                )
    first, *rest = pieces
    return replace(first.followed_by(rest), name=series_name(files[0]) or "hdf5") if rest else first


def _dataset(contents: Contents, size: int, path: Path) -> Dataset:
    """The first `size` points of each cloud, upright, and normalised where they were not."""
    if not (finite := np.isfinite(contents.points).all(axis=(1, 2))).all():
        raise RobenchError(
            f"{path}: row {finite.argmin()} has NaN or infinite coordinates; remove that cloud"
        )
    up = contents.up or "z"
    points = frame.upright(contents.points[:, :size], up)
    # Whole clouds are tested, as papers take the first points without normalising them again.
    strays = np.flatnonzero(~frame.is_normalised(contents.points))
    if len(strays):
        points = points.copy()
    for row in strays:
        if (cloud := frame.normalised(points[row])) is None:
            raise RobenchError(f"{path}: the points of row {row} coincide; remove that cloud")
        points[row] = cloud

    normals = contents.normals
    if normals is not None:
        normals = frame.unit_normals(frame.upright(normals[:, :size], up))
    try:
        return Dataset(
            name=contents.name,
            note="normalised" if len(strays) else "",
            points=points,
            labels=contents.labels,
            classes=contents.classes,
            ids=() if contents.ids is None else contents.ids.tolist(),
            normals=normals,
            parts=None if contents.parts is None else contents.parts[:, :size],
            part_names=contents.part_names,
        )
    except RobenchError as error:
        raise RobenchError(f"{path}: {error}") from None
