"""Listing the files of a folder or of a zip archive, through one interface."""

import os
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from robench.base.errors import RobenchError
from robench.io.files import FilePath, check_archive, check_is_data, reading

_MAX_FILES = 3_000_000
_SYSTEM_FILES = {"__macosx", "__pycache__", "@eadir", "$recycle.bin", "thumbs.db", "desktop.ini"}
_DOCUMENTS = re.compile(
    r"(read_?me[^.]*|licen[cs]e(-[^.]*)?|copying|citation|changelog|notes)(\.txt)?"
)


class Tree(NamedTuple):
    """A folder, an archive or a single file. `files` maps sorted relative paths to the files."""

    path: Path
    name: str
    files: dict[PurePosixPath, FilePath]

    def named(self, name: str) -> list[PurePosixPath]:
        return [key for key in self.files if key.name.lower() == name]


def is_zip(path: Path) -> bool:
    return path.suffix.lower() == ".zip" and path.is_file()


@contextmanager
def open_tree(path: Path) -> Iterator[Tree]:
    """List the files at a path, without hidden files, system files and documents like READMEs.

    If a folder holds nothing but one zip archive, the archive's files are listed.
    """
    if is_zip(path):
        with _archive(path) as archive:
            yield _tree_of_archive(path, archive)
    elif path.is_dir():
        with reading(path):
            found = list(islice(walk(path), _MAX_FILES + 1))
        if len(found) > _MAX_FILES:
            raise RobenchError(f"{path}: past the limit of {_MAX_FILES:,} files; name a part")
        if len(found) == 1 and is_zip(found[0]):
            with open_tree(found[0]) as tree:
                yield tree
        else:
            files = {PurePosixPath(file.relative_to(path).as_posix()): file for file in found}
            yield Tree(path, path.resolve().name, dict(sorted(files.items())))
    else:
        yield Tree(path, path.name, {PurePosixPath(path.name): path})


def walk(folder: Path, ancestors: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Yield the files below a folder. Symbolic links are followed, unless they form a cycle."""
    if (real := folder.resolve()) in ancestors:
        return
    with os.scandir(folder) as entries:
        listed = [(Path(entry.path), entry.is_dir()) for entry in entries]
    for path, is_folder in listed:
        if not _is_ignored(path.name, is_folder):
            yield from walk(path, (*ancestors, real)) if is_folder else (path,)


def _is_ignored(name: str, is_folder: bool) -> bool:
    name = name.lower()
    is_document = not is_folder and _DOCUMENTS.fullmatch(name) is not None
    return name.startswith((".", "~$")) or name in _SYSTEM_FILES or is_document


def _archive(path: Path) -> zipfile.ZipFile:
    with reading(path):
        if not zipfile.is_zipfile(path):
            check_is_data(path)
        return zipfile.ZipFile(path)


def _tree_of_archive(path: Path, archive: zipfile.ZipFile) -> Tree:
    with reading(path):
        check_archive(archive, path.stat().st_size)
    files: dict[PurePosixPath, FilePath] = {}
    for member in archive.infolist():
        key = PurePosixPath(member.filename.replace("\\", "/").lstrip("/"))
        if member.filename.endswith(("/", "\\")) or not key.parts or _is_ignored(key.name, False):
            continue
        if not any(_is_ignored(folder, True) for folder in key.parent.parts):
            files[key] = zipfile.Path(archive, member.filename)
    name = path.stem
    if len({key.parts[0] for key in files}) == 1 and all(key.parent.parts for key in files):
        name = next(iter(files)).parts[0]
        files = {key.relative_to(name): file for key, file in files.items()}
    return Tree(path, name, dict(sorted(files.items())))
