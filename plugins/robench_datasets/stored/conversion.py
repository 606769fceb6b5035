"""From a plan's files to clouds of one size, reading one file at a time."""

import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import robench
from robench.io import BadFileError, Shape, reading, without_missing_returns
from robench_datasets.common import FEWEST_POINTS, USUAL_POINTS
from robench_datasets.layouts.plan import Member, Plan, Request
from robench_datasets.stored import frame, sampling
from robench_datasets.stored.contents import Contents, check_size

_FILES_A_STEP = 100


def convert(plan: Plan, request: Request, path: Path) -> Contents:
    """Each cloud centred and scaled, but not yet turned upright."""
    count, most = len(plan.members), request.points or USUAL_POINTS
    with reading(path):
        if not count:
            raise BadFileError(f"it has no sample in the {request.split} split")
        check_size(count, most)
    columns: dict[str, NDArray[Any]] = {}
    sizes, radii, has_meshes = np.empty(count, int), np.empty(count), False
    missing = 0
    for row, member in enumerate(_with_progress(plan)):
        shape = plan.read(member)
        has_meshes |= shape.triangles is not None
        with reading(member.files[0]):
            stored = len(shape.points)
            shape = without_missing_returns(shape)
            missing += stored - len(shape.points)
            cloud, radii[row] = _cloud(shape, member, most, plan.takes_first)
        sizes[row] = len(cloud.points)
        for field, kind in (("points", "f4"), ("normals", "f4"), ("parts", "i8")):
            if (values := getattr(cloud, field)) is None:
                columns.pop(field, None)
            elif not row:
                columns[field] = np.empty((count, most, *values.shape[1:]), kind)
            if field in columns:
                columns[field][row] = np.resize(values, columns[field].shape[1:])

    size = request.points or int(sizes.max())
    if (short := int((sizes < size).sum())) and not (plan.pad or request.pad):
        raise robench.RobenchError(
            f"{plan.members[int(sizes.argmin())].files[0]}: too few points, {sizes.min()} of "
            f"{size}; give points={sizes.min()}, or files:path=...,pad=true to repeat points"
        )
    remarks = ("sampled from meshes",) * has_meshes + (f"{short} padded",) * bool(short)
    remarks += (f"{missing:,} missing returns left out",) * bool(missing)
    kept = {field: array[:, :size] for field, array in columns.items()}
    for row in np.flatnonzero(sizes < size).tolist():  # The repeats moved their means.
        kept["points"][row] = frame.normalised(kept["points"][row])[0]
    return Contents(
        name=plan.name,
        points=kept["points"],
        labels=np.array([member.label for member in plan.members]),
        ids=np.array([member.id for member in plan.members]),
        normals=kept.get("normals"),
        parts=kept.get("parts"),
        classes=plan.classes,
        part_names=plan.part_names,
        up=plan.up,
        # The papers' files are clouds, so meshes do not come from them.
        mirrored=False if has_meshes else plan.mirrored,
        remarks=(*remarks, *plan.remarks),
        scale=float(np.median(radii)),
    )


def _cloud(shape: Shape, member: Member, size: int, takes_first: bool) -> tuple[Shape, float]:
    """The normalised sample and its radius. It depends on the file's name and contents alone."""
    seed = zlib.crc32(member.files[0].stem.encode(errors="replace"))
    if shape.triangles is not None:
        cloud = sampling.from_mesh(shape, size, seed)
    else:
        cloud = sampling.from_cloud(shape, size, None if takes_first else seed)
    if len(cloud.points) < FEWEST_POINTS:
        raise BadFileError(f"too few points: {len(cloud.points)}; a cloud needs {FEWEST_POINTS}")
    points, radius = frame.normalised(cloud.points)
    if not radius:
        raise BadFileError("its points all coincide; remove that cloud")
    with np.errstate(all="ignore"):
        normals = None if cloud.normals is None else frame.unit_normals(cloud.normals.astype("f8"))
    return cloud._replace(points=points, normals=normals), radius


def _with_progress(plan: Plan) -> Iterator[Member]:
    members = plan.members
    steps = [members[at : at + _FILES_A_STEP] for at in range(0, len(members), _FILES_A_STEP)]
    work = [("files", f"converting {plan.name}", len(step)) for step in steps]
    for position in robench.Progress(shown=len(steps) > 1).track(work):
        yield from steps[position]
