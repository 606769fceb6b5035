"""From a layout's files to clouds of one size, reading one file at a time."""

import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import robench
from robench.io import BadFileError, Shape, reading, without_missing_returns
from robench_datasets.common import DEFAULT_POINTS, MIN_POINTS
from robench_datasets.layouts.layout import Layout, Options, Sample
from robench_datasets.stored import frame, sampling
from robench_datasets.stored.clouds import StoredClouds, check_size

_FILES_A_STEP = 100


def convert(layout: Layout, options: Options, path: Path) -> StoredClouds:
    """Each cloud centred and scaled, but still in its file's frame."""
    count, most = len(layout.samples), options.points or DEFAULT_POINTS
    with reading(path):
        if not count:
            raise BadFileError(f"it has no sample in the {options.split} split")
        check_size(count, most)
    columns: dict[str, NDArray[Any]] = {}
    sizes, radii, has_meshes = np.empty(count, int), np.empty(count), False
    missing = 0
    for row, sample in enumerate(_with_progress(layout)):
        shape = layout.read(sample)
        has_meshes |= shape.triangles is not None
        with reading(sample.files[0]):
            stored = len(shape.points)
            shape = without_missing_returns(shape)
            missing += stored - len(shape.points)
            cloud, radii[row] = _cloud(shape, sample, most, layout.keep_first_points)
        sizes[row] = len(cloud.points)
        for field, kind in (("points", "f4"), ("normals", "f4"), ("parts", "i8")):
            if (values := getattr(cloud, field)) is None:
                columns.pop(field, None)
            elif not row:
                columns[field] = np.empty((count, most, *values.shape[1:]), kind)
            if field in columns:
                columns[field][row] = np.resize(values, columns[field].shape[1:])

    size = options.points or int(sizes.max())
    if (short := int((sizes < size).sum())) and not (layout.pad or options.pad):
        raise robench.RobenchError(
            f"{layout.samples[int(sizes.argmin())].files[0]}: too few points, {sizes.min()} of "
            f"{size}; give points={sizes.min()}, or files:path=...,pad=true to repeat points"
        )
    notes = ("sampled from meshes",) * has_meshes + (f"{short} padded",) * bool(short)
    notes += (f"{missing:,} missing returns left out",) * bool(missing)
    kept = {field: array[:, :size] for field, array in columns.items()}
    for row in np.flatnonzero(sizes < size).tolist():  # The repeats moved their means.
        kept["points"][row] = frame.normalised(kept["points"][row])[0]
    return StoredClouds(
        name=layout.name,
        points=kept["points"],
        labels=np.array([sample.label for sample in layout.samples]),
        ids=np.array([sample.id for sample in layout.samples]),
        normals=kept.get("normals"),
        parts=kept.get("parts"),
        classes=layout.classes,
        part_names=layout.part_names,
        up=layout.up,
        # The papers' files are clouds, so meshes do not come from them.
        mirrored=False if has_meshes else layout.mirrored,
        notes=(*notes, *layout.notes),
        scale=float(np.median(radii)),
    )


def _cloud(shape: Shape, sample: Sample, size: int, keep_first_points: bool) -> tuple[Shape, float]:
    """The normalised sample and its radius. It depends on the file's name and contents alone."""
    seed = zlib.crc32(sample.files[0].stem.encode(errors="replace"))
    if shape.triangles is not None:
        cloud = sampling.from_mesh(shape, size, seed)
    else:
        cloud = sampling.from_cloud(shape, size, None if keep_first_points else seed)
    if len(cloud.points) < MIN_POINTS:
        raise BadFileError(f"too few points: {len(cloud.points)}; a cloud needs {MIN_POINTS}")
    points, radius = frame.normalised(cloud.points)
    if not radius:
        raise BadFileError("its points all coincide; remove that cloud")
    with np.errstate(all="ignore"):
        normals = None if cloud.normals is None else frame.unit_normals(cloud.normals.astype("f8"))
    return cloud._replace(points=points, normals=normals), radius


def _with_progress(layout: Layout) -> Iterator[Sample]:
    samples = layout.samples
    steps = [samples[at : at + _FILES_A_STEP] for at in range(0, len(samples), _FILES_A_STEP)]
    work = [("files", f"converting {layout.name}", len(step)) for step in steps]
    for position in robench.Progress(shown=len(steps) > 1).track(work):
        yield from steps[position]
