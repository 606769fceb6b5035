"""Converting a file for each sample into arrays of clouds of one size, one file at a time.

A `Layout` lists the samples of a folder or an archive, with their files and labels.
"""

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

_FILES_PER_PROGRESS_STEP = 100


def convert(layout: Layout, options: Options, path: Path) -> StoredClouds:
    """Read every sample. Each cloud is centred and scaled, but keeps its file's axes."""
    count, max_size = len(layout.samples), options.points or DEFAULT_POINTS
    with reading(path):
        if not count:
            raise BadFileError(f"it has no sample in the {options.split} split")
        check_size(count, max_size)
    arrays: dict[str, NDArray[Any]] = {}
    sizes, radii, has_meshes = np.empty(count, int), np.empty(count), False
    missing = 0  # Points that a scanner stored as NaN or (0, 0, 0), having measured nothing.
    for row, sample in enumerate(_with_progress(layout)):
        shape = layout.read(sample)
        has_meshes |= shape.triangles is not None
        with reading(sample.files[0]):
            stored_size = len(shape.points)
            shape = without_missing_returns(shape)
            missing += stored_size - len(shape.points)
            cloud, radii[row] = _cloud(shape, sample, max_size, layout.keep_first_points)
        sizes[row] = len(cloud.points)
        # Normals and part labels are kept only if every sample has them. `np.resize` pads a small
        # cloud by repeating its points.
        for field, dtype in (("points", "f4"), ("normals", "f4"), ("parts", "i8")):
            if (values := getattr(cloud, field)) is None:
                arrays.pop(field, None)
            elif not row:
                arrays[field] = np.empty((count, max_size, *values.shape[1:]), dtype)
            if field in arrays:
                arrays[field][row] = np.resize(values, arrays[field].shape[1:])

    size = options.points or int(sizes.max())
    if (padded_count := int((sizes < size).sum())) and not (layout.pad or options.pad):
        raise robench.RobenchError(
            f"{layout.samples[int(sizes.argmin())].files[0]}: too few points, {sizes.min()} of "
            f"{size}; give points={sizes.min()}, or files:path=...,pad=true to repeat points"
        )
    notes = []
    if has_meshes:
        notes.append("sampled from meshes")
    if padded_count:
        notes.append(f"{padded_count} padded")
    if missing:
        notes.append(f"{missing:,} missing returns left out")
    kept = {field: array[:, :size] for field, array in arrays.items()}
    # Repeating points has moved the mean of each padded cloud, so normalise those again.
    for row in np.flatnonzero(sizes < size).tolist():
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
        # Only the papers' files are mirror images, and those hold no meshes.
        mirrored=False if has_meshes else layout.mirrored,
        notes=(*notes, *layout.notes),
        scale=float(np.median(radii)),
    )


def _cloud(shape: Shape, sample: Sample, size: int, keep_first_points: bool) -> tuple[Shape, float]:
    """At most `size` points of the shape, normalised, and their radius before normalising.

    The seed comes from the file's name, so the points do not depend on the other files.
    """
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
    """The layout's samples, with a progress bar if there are many."""
    samples, per_step = layout.samples, _FILES_PER_PROGRESS_STEP
    steps = [samples[start : start + per_step] for start in range(0, len(samples), per_step)]
    work = [("files", f"converting {layout.name}", len(step)) for step in steps]
    for position in robench.Progress(shown=len(steps) > 1).track(work):
        yield from steps[position]
