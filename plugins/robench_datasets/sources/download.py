"""Fetching an archive: resumed where it stopped, and checked before it takes its place."""

import hashlib
import zipfile
import zlib
from collections.abc import Mapping
from http import HTTPStatus
from pathlib import Path

import requests
from filelock import FileLock
from rich import progress as bars
from rich.console import Console

from robench_datasets.common import MOST_FILE_BYTES

_PATIENCE_SECONDS = 30
_CHUNK_BYTES = 2**16


class DownloadError(Exception):
    """Why a download failed, in a few words."""


def download(url: str, target: Path, checksums: Mapping[str, str]) -> None:
    """`checksums` gives `algorithm:digest` by name, for the archive or for files in it."""
    partial = target.with_name(f".{target.name}.partial")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(target.with_name(f".{target.name}.lock")):
            if target.exists():  # Another run fetched it while this one waited.
                return
            _fetch_rest(url, partial)
            if not all(_matches(partial, target.name, *entry) for entry in checksums.items()):
                partial.unlink()
                raise DownloadError("what arrived has the wrong checksum")
            partial.replace(target)
    except requests.HTTPError as error:
        raise DownloadError(f"the server answered {error.response.status_code}") from None
    except requests.exceptions.SSLError:
        raise DownloadError("the server's certificate is not valid") from None
    except requests.RequestException:
        resumable = partial.exists() and partial.stat().st_size
        cause = "the connection broke; run again to resume" if resumable else "no connection"
        raise DownloadError(cause) from None
    except OSError as error:
        raise DownloadError(f"cannot write in {target.parent}: {error.strerror}") from None


def _fetch_rest(url: str, partial: Path) -> None:
    have = partial.stat().st_size if partial.exists() else 0
    headers = {"Range": f"bytes={have}-", "Accept-Encoding": "identity"}
    with requests.get(url, headers=headers, stream=True, timeout=_PATIENCE_SECONDS) as response:
        if have and response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            return
        response.raise_for_status()
        if response.status_code != HTTPStatus.PARTIAL_CONTENT:
            have = 0
        length = response.headers.get("Content-Length", "")
        total = have + int(length) if length.isdecimal() else None
        with partial.open("ab" if have else "wb") as file, _bar() as bar:
            task = bar.add_task(f"Fetching {url}", total=total, completed=have)
            for chunk in response.iter_content(_CHUNK_BYTES):
                if max(total or 0, file.tell()) > MOST_FILE_BYTES:
                    raise DownloadError(f"it is past the limit of {MOST_FILE_BYTES:,} bytes")
                bar.advance(task, file.write(chunk))


def _bar() -> bars.Progress:
    return bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.DownloadColumn(),
        bars.TimeRemainingColumn(),
        console=Console(stderr=True),
    )


def _matches(partial: Path, archive_name: str, name: str, checksum: str) -> bool:
    algorithm, _, digest = checksum.partition(":")
    try:
        file = partial if name == archive_name else zipfile.Path(partial, name)
        with file.open("rb") as stream:
            return hashlib.file_digest(stream, algorithm).hexdigest() == digest  # type: ignore[call-overload]
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, FileNotFoundError):
        return False
