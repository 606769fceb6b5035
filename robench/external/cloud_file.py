"""A list of clouds that is kept on disk, so that `judge` needs little memory for a large input."""

import hashlib
import weakref
from collections.abc import Iterable, Iterator
from copy import copy
from io import SEEK_END
from tempfile import TemporaryFile

import numpy as np
from numpy.typing import NDArray

from robench.base.errors import RobenchError

Cloud = NDArray[np.float32]


class CloudFile:
    """Clouds `[M, 3]` of any sizes, in a temporary file. Its `repr` is a hash of the clouds."""

    # Without a `__dict__`, `fingerprint` hashes the `repr` instead of the temporary file's name.
    __slots__ = ("__weakref__", "_file", "_offsets", "_owner", "sizes")

    def __init__(self, clouds: Iterable[Cloud] = ()) -> None:
        self._file = TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._owner: CloudFile | None = None
        self._offsets: list[int] = []
        self.sizes: list[int] = []
        self.extend(clouds)

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, row: int) -> Cloud:
        self._file.seek(self._offsets[row])
        return np.frombuffer(self._file.read(12 * self.sizes[row]), np.float32).reshape(-1, 3)

    def __iter__(self) -> Iterator[Cloud]:
        return map(self.__getitem__, range(len(self)))

    def __setitem__(self, row: int, cloud: Cloud) -> None:
        self.extend([cloud])
        self._offsets[row], self.sizes[row] = self._offsets.pop(), self.sizes.pop()

    def __repr__(self) -> str:
        digest = hashlib.sha256(repr(self.sizes).encode())
        for cloud in self:
            digest.update(cloud.data)
        return f"CloudFile({digest.hexdigest()})"

    def extend(self, clouds: Iterable[Cloud]) -> None:
        try:
            offset = self._file.seek(0, SEEK_END)
            # A coordinate that overflows becomes infinite, which the referee counts as a violation.
            with np.errstate(over="ignore", invalid="ignore"):
                for cloud in clouds:
                    self._offsets.append(offset)
                    self.sizes.append(len(cloud))
                    offset += self._file.write(cloud.astype(np.float32, copy=False).tobytes())
            self._file.flush()
        except OSError as error:
            raise RobenchError(
                f"cannot keep the clouds in the temporary folder ({error.strerror}); "
                "set TMPDIR to a folder with more room"
            ) from None

    def only(self, rows: list[int]) -> "CloudFile":
        """Return a view of these rows, which shares the temporary file."""
        part = copy(self)
        part._owner = self  # Keeps the original alive, since the file is closed with it.
        part._offsets = [self._offsets[row] for row in rows]
        part.sizes = [self.sizes[row] for row in rows]
        return part
