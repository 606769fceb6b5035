"""Loading stored clouds as a `Dataset`: centred, in the unit sphere, z up, and named for tables."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from robench import Dataset, Frame, RobenchError, registry
from robench_datasets.common import DEFAULT_POINTS
from robench_datasets.layouts.layout import Options
from robench_datasets.sources import random_copy
from robench_datasets.sources.home import home_of, sha256_of
from robench_datasets.stored import frame
from robench_datasets.stored.cache import cached
from robench_datasets.stored.clouds import StoredClouds
from robench_datasets.stored.copies import (
    has_published_classes,
    known_copy,
    needs_archive_checksum,
    published_copy,
)
from robench_datasets.stored.opening import Picker, contents_at
from robench_datasets.stored.relabelling import relabelled
from robench_datasets.stored.stacks import PAPERS_PREFIX


def load(path: Path | None, options: Options, pick: Picker | None = None) -> Dataset:
    """Read a file, a folder or an archive; with no path, the published dataset `options.card`."""
    path = Path(path).expanduser() if path else home_of(options.card or "")
    contents = _contents_at(path, options, pick)
    # If the options override the files' frame, the result is no longer the published data.
    same_up = options.up in (None, contents.up or "z")
    same_handedness = options.mirrored in (None, bool(contents.mirrored))
    published = same_up and same_handedness and published_copy(contents.checksums, options.split)
    if published:
        notes = (published.note, *contents.notes)
        contents = replace(contents, name=published.name, notes=notes)
    if options.card:
        contents = relabelled(contents, options.card, path)
    return _named(_with_frame(contents, options), options.points, path, bool(published))


def _contents_at(path: Path, options: Options, pick: Picker | None) -> StoredClouds:
    """The stored clouds, with the archive's checksum if that is needed to recognise them."""
    may_be_random_copy = (path.is_dir() or path.suffix.lower() == ".zip") and not options.label
    if may_be_random_copy and (contents := random_copy.read(path, options.split)):
        return contents
    if not (needs_archive_checksum(path) and path.is_file()):
        return contents_at(path, options, pick)

    def with_checksum() -> StoredClouds:
        return replace(contents_at(path, options, pick), checksums=(f"sha256:{sha256_of(path)}",))

    return cached((path.resolve(), options, "with checksum"), (), [path], with_checksum)


def _with_frame(contents: StoredClouds, options: Options) -> StoredClouds:
    """Set the up axis and the handedness: from the options, else the files, else the classes."""
    up, mirrored, notes = options.up or contents.up, options.mirrored, contents.notes
    # The files' `mirrored=True` refers to their own up axis, so it is ignored under another one.
    if mirrored is None and (up == contents.up or not contents.mirrored):
        mirrored = contents.mirrored
    count = int(contents.labels.max()) + 1
    if mirrored is None and up == "y" and registry.mirrored_when_y_up(contents.classes, count):
        mirrored, notes = True, (*notes, "papers' frame assumed")
    return replace(contents, up=up, mirrored=mirrored, notes=notes)


def _named(contents: StoredClouds, points: int | None, path: Path, is_published: bool) -> Dataset:
    """The dataset, with the name and note that head its tables. `points` is the user's option."""
    stored_size = contents.points.shape[1]
    is_converted = contents.scale is not None
    # Converted clouds were already sampled to `points`, so their size says nothing of the default.
    default_size = DEFAULT_POINTS if is_converted and points else min(stored_size, DEFAULT_POINTS)
    default_size = stored_size if contents.keep_all_points else default_size
    if points and points > stored_size:
        raise RobenchError(
            f"{path}: points={points}, but its clouds have {stored_size}; ask for at most that many"
        )
    dataset = _dataset(contents, points or default_size, path)
    is_default_size = points in (None, default_size)
    # The fingerprints on the dataset cards are those of the clouds at the default size.
    if copy := known_copy(dataset if is_default_size else _dataset(contents, default_size, path)):
        name, note = copy
    else:
        looks_published = has_published_classes(dataset) or PAPERS_PREFIX in contents.name
        is_doubtful = looks_published and not (is_published or contents.keep_all_points)
        notes = (
            "maybe not the papers' copy" if is_doubtful else "",
            "z up assumed" if contents.up is None else "",
            *contents.notes,
            dataset.note,
            f"first {default_size} pts" if is_default_size and stored_size > default_size else "",
        )
        name, note = contents.name, "; ".join(filter(None, notes))
    return replace(dataset, name=name if is_default_size else f"{name}-{points}pts", note=note)


def _dataset(contents: StoredClouds, size: int, path: Path) -> Dataset:
    """The first `size` points of each cloud, with z up, and normalised if not stored so."""
    if not (finite := np.isfinite(contents.points).all(axis=(1, 2))).all():
        raise RobenchError(
            f"{path}: row {finite.argmin()} has NaN or infinite coordinates; remove that cloud"
        )
    to_z_up = Frame(contents.up or "z", mirrored=bool(contents.mirrored)).to_z_up
    points = to_z_up(contents.points[:, :size])
    # Test the whole stored clouds. Papers take the first points of a normalised cloud as they are,
    # so these must not be normalised again.
    unnormalised = np.flatnonzero(~frame.is_normalised(contents.points))
    if len(unnormalised):
        points = points.copy()
    radii = np.ones(len(points))
    for row in unnormalised:
        points[row], radii[row] = frame.normalised(points[row])
        if not radii[row]:
            raise RobenchError(f"{path}: the points of row {row} coincide; remove that cloud")
    scale = contents.scale or float(np.median(radii))

    normals = contents.normals
    if normals is not None:
        normals = frame.unit_normals(to_z_up(normals[:, :size]))
    try:
        return Dataset(
            name=contents.name,
            note="normalised" if len(unnormalised) or not frame.is_unit(scale) else "",
            points=points,
            labels=contents.labels,
            classes=contents.classes,
            ids=() if contents.ids is None else contents.ids.tolist(),
            normals=normals,
            parts=None if contents.parts is None else contents.parts[:, :size],
            part_names=contents.part_names,
            source_up=contents.up,
            source_scale=scale,
            source_mirrored=bool(contents.mirrored),
        )
    except RobenchError as error:
        raise RobenchError(f"{path}: {error}") from None
