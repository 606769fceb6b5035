"""From a path to its contents, whatever the layout."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from robench import RobenchError, did_you_mean
from robench.io import HDF5_SUFFIXES, FilePath, Tree, is_hdf5, is_zip, open_tree, reading
from robench_datasets.layouts.class_folders import class_folders, cloud_keys
from robench_datasets.layouts.plan import Request
from robench_datasets.layouts.shapenet import shapenet_text
from robench_datasets.stored import folders
from robench_datasets.stored.cache import cached
from robench_datasets.stored.contents import Contents
from robench_datasets.stored.conversion import convert
from robench_datasets.stored.reader import holds_one_cloud, read
from robench_datasets.stored.stacks import read_stack, stack_of_folder

Picker = Callable[[Tree], tuple[list[FilePath], str]]


def contents_at(path: Path, request: Request, pick: Picker | None = None) -> Contents:
    """`pick` chooses and names the HDF5 files of a folder or archive with several datasets."""
    with reading(path):
        _check_exists(path)
        pick = pick if path.is_dir() or is_zip(path) else None
        if not pick and (contents := _direct(path, request)):
            return contents
        with open_tree(path) as tree:
            files, name = pick(tree) if pick else (_series_in(tree, request), "")
            contents = _series(tree, files) if files else _converted(tree, request)
            return replace(contents, name=name or contents.name)


def _check_exists(path: Path) -> None:
    if not path.exists():
        nearby = [file.name for file in path.parent.glob("[!.]*")]
        hint = did_you_mean(path.name, nearby) if nearby else ""
        raise RobenchError(f"{path}: no such file or folder {hint}".rstrip())
    if not (path.is_file() or path.is_dir()):
        raise RobenchError(f"{path}: not a regular file; name a file or a folder")


def _direct(path: Path, request: Request) -> Contents | None:
    """Arrays of many clouds need no conversion."""
    if path.is_dir():
        if stack := stack_of_folder(path):
            return read_stack(stack, request)
        found = folders.hdf5_files(path)
        is_series = folders.are_series(found)
        return folders.read_series(folders.files_of(found, request.split)) if is_series else None
    if path.suffix.lower() in (".npy", ".npz"):
        return read_stack(path, request)
    in_hdf5 = folders.holds_hdf5(path) or is_hdf5(path)
    return read(path) if in_hdf5 and not holds_one_cloud(path) else None


def _series_in(tree: Tree, request: Request) -> list[FilePath]:
    """The split's files, if the tree's clouds are one folder of labelled HDF5 files."""
    keys = [key for key in tree.files if key.suffix.lower() in HDF5_SUFFIXES]
    if {key.suffix.lower() for key in cloud_keys(tree)} - {".txt", *HDF5_SUFFIXES}:
        return []
    found = [tree.files[key] for key in keys]
    if len({key.parent for key in keys}) != 1 or not folders.are_series(found):
        return []
    return folders.files_of(found, request.split)


def _series(tree: Tree, files: list[FilePath]) -> Contents:
    read_all = partial(folders.read_series, files)
    if not is_zip(tree.path):
        return read_all()
    return cached((tree.path.resolve(), *map(str, files)), (), [tree.path], read_all)


def _converted(tree: Tree, request: Request) -> Contents:
    plan = shapenet_text(tree, request) or class_folders(tree, request)
    # The clouds are brought to z up afterwards, so one conversion serves every frame.
    request = request._replace(up=None, mirrored=None)
    members = [each[:2] for each in plan.members]
    facts = plan.name, plan.classes, plan.up, plan.mirrored, plan.remarks, members
    sources = (file for member in plan.members for file in member.files)
    make = partial(convert, plan, request, tree.path)
    return cached((tree.path.resolve(), request), facts, sources, make)
