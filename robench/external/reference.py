"""Preparing the clean clouds, from which the perturbations are measured."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from robench import registry
from robench.base.data import Dataset
from robench.base.errors import RobenchError
from robench.base.frames import Axis, Frame
from robench.external.cloud_file import Cloud
from robench.external.cloud_set import CloudSet
from robench.threats.projection import RADIUS

_MIN_RADIUS = 0.5


def clean_part(file: CloudSet) -> CloudSet:
    """The clean clouds that a file holds beside its attacked ones, without duplicates."""
    clean = file.clean
    assert clean is not None
    keys = [hash(cloud.tobytes()) for cloud in clean] if file.ids is None else file.ids.tolist()
    firsts = sorted({key: row for row, key in reversed(list(enumerate(keys)))}.values())
    return replace(file, clouds=clean, clean=None).only(firsts)


def as_dataset(
    clean: CloudSet,
    labels: NDArray[np.int64] | None,
    classes: tuple[str, ...],
    up: Axis | None,
    mirrored: bool | None,
) -> Dataset:
    """Make a `Dataset` of a user's clean clouds. They are converted to z up, but not normalised."""
    # IF-Defense samples the papers' ModelNet40, and keeps its frame.
    if clean.is_if_defense and (not classes or registry.mirrored_when_y_up(classes)):
        up = up or "y"
        mirrored = up == "y" if mirrored is None else mirrored
    if up is None:
        raise RobenchError(
            f"{clean.source}: it does not say which axis is up; give --up y (as in the papers' "
            "ModelNet40 files) or --up z"
        )
    if labels is None:
        raise RobenchError(f"{clean.source}: it has no labels; give them as --labels FILE.npy")
    if mirrored is None:
        mirrored = up == "y" and _is_mirrored_modelnet(clean, labels, classes)
    if len(set(clean.clouds.sizes)) > 1:
        raise RobenchError(f"{clean.source}: clean clouds must all have the same number of points")
    try:
        return Dataset(
            name=clean.name,
            points=Frame(up, mirrored=mirrored).to_z_up(np.stack(list(clean.clouds))),
            labels=labels,
            classes=classes,
            ids=() if clean.ids is None else clean.ids.tolist(),
            note="own clean clouds",
            source_up=up,
            source_mirrored=mirrored,
        )
    except RobenchError as error:
        raise RobenchError(f"{clean.source}: {error}") from None


def _is_mirrored_modelnet(
    clean: CloudSet, labels: NDArray[np.int64], classes: tuple[str, ...]
) -> bool:
    if registry.mirrored_when_y_up(classes, int(labels.max()) + 1):
        return True
    if not classes:
        raise RobenchError(
            f"{clean.source}: nothing shows whether its y-up clouds are mirror images; give "
            "--mirrored if they come from the papers' ModelNet files, and otherwise --no-mirrored"
        )
    return False


def as_attacked(data: Dataset, points: int | None, normalise: bool | None) -> Dataset:
    """The dataset as the attack's code loaded it: cut to its first points, and then normalised."""
    stored = data.points.shape[1]
    if points is not None and not 0 < points <= stored:
        raise RobenchError(f"--points {points}, but the clouds of {data.name} have {stored}")
    if points not in (None, stored):
        cut = data.points[:, :points]
        data = replace(data, name=f"{data.name}-{points}pts", points=cut, normals=None, parts=None)
    if normalise:
        note = "; ".join(filter(None, [data.note, "normalised again"]))
        data = replace(data, points=normalised(data.points), note=note)
    return data


def check_scale(data: Dataset, source: str) -> None:
    """Refuse clouds that do not roughly fill the unit sphere, as the victims expect."""
    radius = np.median(np.linalg.norm(data.points.astype(np.float64), axis=2).max(1))
    if not _MIN_RADIUS <= radius <= RADIUS:
        raise RobenchError(
            f"{source}: its clean clouds have radius {radius:.3g}, not 1; if the attack's code "
            "normalised them on loading, give --normalise"
        )


def normalised(points: Cloud) -> Cloud:
    """Each cloud centred on its mean, with its farthest point at radius 1."""
    centred = points - points.mean(-2, keepdims=True, dtype=np.float64).astype(np.float32)
    radii = np.linalg.norm(centred, axis=-1, keepdims=True).max(-2, keepdims=True)
    return centred / np.where(radii > 0, radii, 1)
