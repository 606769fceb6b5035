"""Reading one file, on disk or inside a zip archive, with errors that name the file."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import cast

from robench.base.errors import RobenchError
from robench.base.text import text_of

FilePath = Path | zipfile.Path

MAX_BYTES = 2**32
_BOUNDED_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
# This limit stops zip bombs. Real clouds compress by a factor of about 10 at most.
_MAX_EXPANSION = 100
_HARMLESS_BYTES = 2**28


class BadFileError(Exception):
    """What is wrong with the file being read. `reading` adds the file's path."""


@contextmanager
def reading(file: object) -> Iterator[None]:
    """Turn what goes wrong while a file is read into a `RobenchError` that names the file."""
    try:
        yield
    except BadFileError as error:
        raise RobenchError(f"{file}: {error}") from None
    except MemoryError:
        raise RobenchError(f"{file}: there is not enough memory to read it") from None
    except OSError as error:
        raise RobenchError(f"{file}: cannot read it ({error.strerror or error})") from None
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, UnicodeError):
        raise RobenchError(
            f"{file}: the archive is cut short or damaged; fetch or write it again"
        ) from None


@contextmanager
def parsing(format_name: str) -> Iterator[None]:
    """Wrap a call into a format's library, which may report damage by any type of exception."""
    try:
        yield
    except (BadFileError, MemoryError):
        raise
    except Exception as error:
        detail = " ".join(str(error).split())[:100] or type(error).__name__
        raise BadFileError(
            f"the file is cut short, damaged or not {format_name} ({detail})"
        ) from None


def cut_short(what: str) -> BadFileError:
    return BadFileError(f"the file is cut short ({what}); fetch or write it again")


def folder_of(file: FilePath) -> FilePath:
    return cast(FilePath, file.parent)


def size_of(file: FilePath) -> int:
    if isinstance(file, Path):
        return file.stat().st_size
    return file.root.getinfo(file.at).file_size


def read_bytes(file: FilePath, limit: int = MAX_BYTES) -> bytes:
    if (size := size_of(file)) > limit:
        raise BadFileError(f"{size:,} bytes are past the limit of {limit:,}; keep a part of it")
    if not file.is_file():
        raise BadFileError("not a regular file")
    with file.open("rb") as stream:
        # With a size, no more is unpacked than the archive declares.
        return stream.read(size)


def read_text(file: FilePath, limit: int = MAX_BYTES) -> str:
    """A text file in any usual encoding, with Unix line ends."""
    return decode(read_bytes(file, limit))


def decode(data: bytes) -> str:
    if (text := text_of(data)) is None:
        raise BadFileError("not text, or damaged; save it as UTF-8")
    return text


def check_is_data(file: FilePath) -> None:
    """Refuse an empty file, a Git LFS pointer or a web page, as a failed download leaves behind."""
    if not size_of(file):
        raise BadFileError("the file is empty; fetch or write it again")
    with file.open("rb") as stream:
        head = stream.read(512).lower()
    if head.startswith(b"version https://git-lfs"):
        raise BadFileError("a Git LFS pointer, not the data; run `git lfs pull`")
    if b"<html" in head or b"<!doctype html" in head:
        raise BadFileError(
            "a web page, not the data; download the file itself rather than the page that shows it"
        )


def check_archive(archive: zipfile.ZipFile, packed: int) -> None:
    """Refuse, from its index alone, an archive of `packed` bytes that is unsafe to unpack."""
    members = archive.infolist()
    if any(member.flag_bits & 1 for member in members):
        raise BadFileError("the archive has a password; unpack it first")
    if any(member.compress_type not in _BOUNDED_METHODS for member in members):
        raise BadFileError("the archive uses a compression method other than deflate; unpack it")
    if any(not 0 <= member.header_offset < packed for member in members):
        raise zipfile.BadZipFile("its index points outside it")
    unpacked = sum(member.file_size for member in members)
    if unpacked > max(_HARMLESS_BYTES, _MAX_EXPANSION * packed):
        raise BadFileError(
            f"it would unpack to {unpacked:,} bytes, past the limit of {_MAX_EXPANSION} times "
            "its size; if you trust it, unpack it yourself"
        )
