"""Downloading an archive. Its checksum is verified before it gets its final name."""

import sys
from collections.abc import Callable
from io import BufferedWriter, FileIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pooch
import requests
from tqdm import tqdm

from robench_datasets.common import MAX_FILE_BYTES

_TIMEOUT_SECONDS = 30
_CHUNK_BYTES = 2**16


class DownloadError(Exception):
    """Why a download failed, in a few words."""


class _LimitedFile(BufferedWriter):
    """Keeps a server that never stops sending from filling the disk."""

    def write(self, data: Any) -> int:
        if self.tell() + len(data) > MAX_FILE_BYTES:
            raise DownloadError(f"it is past the limit of {MAX_FILE_BYTES:,} bytes")
        return super().write(data)


def download(url: str, target: Path, is_intact: Callable[[Path], bool]) -> None:
    """Download `url` to `target`. No lock is needed, as each process has its own temporary file."""
    print(f"Downloading {target.name} to {target.parent}", file=sys.stderr)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".download-", dir=target.parent) as folder:
            _save(url, partial := Path(folder, target.name))
            if not is_intact(partial):
                raise DownloadError("what arrived has the wrong checksum")
            partial.replace(target)
    except requests.HTTPError as error:
        raise DownloadError(f"the server answered {error.response.status_code}") from None
    except requests.exceptions.SSLError:
        raise DownloadError("the server's certificate is not valid") from None
    except requests.exceptions.ChunkedEncodingError:
        raise DownloadError("the connection broke") from None
    except requests.RequestException as error:
        # The errors of a malformed address are also ValueErrors.
        cause = "the address is not valid" if isinstance(error, ValueError) else "no connection"
        raise DownloadError(cause) from None
    except OSError as error:
        raise DownloadError(f"cannot write in {target.parent}: {error.strerror}") from None


def _save(url: str, path: Path) -> None:
    # With `disable=None`, the bar is drawn on a terminal only.
    with (
        tqdm(total=1, unit="B", unit_scale=True, leave=False, disable=None) as bar,
        _LimitedFile(FileIO(path, "w")) as file,
    ):
        pooch.HTTPDownloader(bar, _CHUNK_BYTES, timeout=_TIMEOUT_SECONDS)(url, file, None)
