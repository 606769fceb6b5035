"""One file, on disk or inside a zip archive, and how its faults are told."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import cast

import robench
from robench import RobenchError
from robench_datasets.common import MOST_FILE_BYTES

Place = Path | zipfile.Path

_BOUNDED_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
# Real clouds shrink to a tenth at best.
_MOST_EXPANSION = 100
_HARMLESS_BYTES = 2**28


class FileFaultError(Exception):
    """What is wrong with the file being read; `reading` adds its path."""


@contextmanager
def reading(file: Place) -> Iterator[None]:
    """Turn a fault into an error that names the file."""
    try:
        yield
    except FileFaultError as fault:
        raise RobenchError(f"{file}: {fault}") from None
    except MemoryError:
        raise RobenchError(f"{file}: there is not enough memory to read it; thin it out") from None
    except OSError as error:
        raise RobenchError(f"{file}: cannot read it ({error.strerror or error})") from None
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, UnicodeError):
        raise RobenchError(
            f"{file}: the archive is cut short or damaged; fetch or write it again"
        ) from None


def folder_of(file: Place) -> Place:
    return cast(Place, file.parent)


def size_of(file: Place) -> int:
    if isinstance(file, Path):
        return file.stat().st_size
    return file.root.getinfo(file.at).file_size


def stamp_of(file: Place) -> tuple[int, ...]:
    """What changes when the file does."""
    if isinstance(file, Path):
        status = file.stat()
        return status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return size_of(file), file.root.getinfo(file.at).CRC


def bytes_of(file: Place, most: int = MOST_FILE_BYTES) -> bytes:
    if (size := size_of(file)) > most:
        raise FileFaultError(f"{size:,} bytes are past the limit of {most:,}; keep a part of it")
    if not file.is_file():
        raise FileFaultError("not a regular file")
    with file.open("rb") as stream:
        # With a size, no more is unpacked than the archive declares.
        return stream.read(size)


def as_utf8(data: bytes) -> bytes:
    """Text, however it was saved, as UTF-8 with Unix line ends."""
    if (text := robench.text_of(data)) is None:
        raise FileFaultError("not text, or damaged; save it as UTF-8")
    return text.encode()


def refuse_impostor(head: bytes) -> None:
    """Name what a failed download leaves in a data file's place."""
    head = head[:512].lower()
    if not head:
        raise FileFaultError("the file is empty; fetch or write it again")
    if head.startswith(b"version https://git-lfs"):
        raise FileFaultError("a Git LFS pointer, not the data; run `git lfs pull`")
    if b"<html" in head or b"<!doctype html" in head:
        raise FileFaultError(
            "a web page, not the data; download the file itself rather than the page that shows it"
        )


def check_archive(archive: zipfile.ZipFile, packed: int) -> None:
    """Refuse, from its index alone, an archive of `packed` bytes that is unsafe to unpack."""
    members = archive.infolist()
    if any(member.flag_bits & 1 for member in members):
        raise FileFaultError("the archive has a password; unpack it first")
    if any(member.compress_type not in _BOUNDED_METHODS for member in members):
        raise FileFaultError("the archive is packed by another method than deflate; unpack it")
    if any(not 0 <= member.header_offset < packed for member in members):
        raise zipfile.BadZipFile("its index points outside it")
    unpacked = sum(member.file_size for member in members)
    if unpacked > max(_HARMLESS_BYTES, _MOST_EXPANSION * packed):
        raise FileFaultError(
            f"it would unpack to {unpacked:,} bytes, past the limit of {_MOST_EXPANSION} times "
            "its size; if you trust it, unpack it yourself"
        )
