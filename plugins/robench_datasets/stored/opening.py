"""Detecting the layout of a file, folder or archive, and reading its clouds."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from robench import RobenchError, did_you_mean
from robench.io import (
    ARRAY_SUFFIXES,
    HDF5_SUFFIXES,
    FilePath,
    Tree,
    is_hdf5,
    is_zip,
    open_tree,
    reading,
)
from robench_datasets.layouts import modelnet40_c
from robench_datasets.layouts.class_folders import class_folders, cloud_keys
from robench_datasets.layouts.layout import Options
from robench_datasets.layouts.shapenet import shapenet_text
from robench_datasets.stored import series
from robench_datasets.stored.cache import cached
from robench_datasets.stored.clouds import StoredClouds
from robench_datasets.stored.conversion import convert
from robench_datasets.stored.stacks import holds_one_cloud, read_stack

Picker = Callable[[Tree], tuple[list[FilePath], str]]


def contents_at(path: Path, options: Options, pick: Picker | None = None) -> StoredClouds:
    """Read the clouds at a path. If it holds several datasets, `pick` selects and names one."""
    with reading(path):
        _check_exists(path)
        pick = pick if path.is_dir() or is_zip(path) else None
        if not pick and (contents := _stacks_at(path, options)):
            return contents
        with open_tree(path) as tree:
            files, name = pick(tree) if pick else (_hdf5_series_in(tree, options), "")
            contents = (
                _read_hdf5_series(tree, files, options) if files else _converted(tree, options)
            )
            return replace(contents, name=name or contents.name)


def _check_exists(path: Path) -> None:
    if not path.exists():
        nearby = [file.name for file in path.parent.glob("[!.]*")]
        hint = did_you_mean(path.name, nearby) if nearby else ""
        raise RobenchError(f"{path}: no such file or folder {hint}".rstrip())
    if not (path.is_file() or path.is_dir()):
        raise RobenchError(f"{path}: not a regular file; name a file or a folder")


def _stacks_at(path: Path, options: Options) -> StoredClouds | None:
    """Read arrays `[samples, N, 3]`, which need no conversion. Return None if the path has none."""
    if path.is_dir():
        if stack := modelnet40_c.file_to_read(path):
            return read_stack(stack, options)
        found = series.hdf5_files(path)
        if not series.are_series(found):
            return None
        return series.read_series(series.files_of(found, options.split), options)
    has_arrays = path.suffix.lower() in ARRAY_SUFFIXES or is_hdf5(path)
    is_stack = has_arrays and not holds_one_cloud(path, options.split)
    return read_stack(path, options) if is_stack else None


def _hdf5_series_in(tree: Tree, options: Options) -> list[FilePath]:
    """The split's files, if the tree's clouds are one folder of labelled HDF5 files."""
    keys = [key for key in tree.files if key.suffix.lower() in HDF5_SUFFIXES]
    if {key.suffix.lower() for key in cloud_keys(tree)} - {".txt", *HDF5_SUFFIXES}:
        return []
    found = [tree.files[key] for key in keys]
    if len({key.parent for key in keys}) != 1 or not series.are_series(found):
        return []
    return series.files_of(found, options.split)


def _read_hdf5_series(tree: Tree, files: list[FilePath], options: Options) -> StoredClouds:
    read_all = partial(series.read_series, files, options)
    if not is_zip(tree.path):
        return read_all()
    return cached(
        (tree.path.resolve(), options.split, options.label, *map(str, files)),
        (),
        [tree.path],
        read_all,
    )


def _converted(tree: Tree, options: Options) -> StoredClouds:
    layout = shapenet_text(tree, options) or class_folders(tree, options)
    # The clouds are brought to z up afterwards, so one conversion serves every frame.
    options = options._replace(up=None, mirrored=None)
    samples = [each[:2] for each in layout.samples]
    facts = layout.name, layout.classes, layout.up, layout.mirrored, layout.notes, samples
    sources = (file for sample in layout.samples for file in sample.files)
    make = partial(convert, layout, options, tree.path)
    return cached((tree.path.resolve(), options), facts, sources, make)
