"""Atomic writes: a file is either written completely or left as it was."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4


@contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write to. It replaces `path` if the block raises no error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # The name is unique, so that two writers of one file do not mix their bytes.
    partial = path.with_name(f".{uuid4().hex}.partial")
    try:
        yield partial
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        partial.replace(path)
    except OSError as error:
        # Name the real path in the error, which otherwise names the temporary file or none.
        if error.errno and str(error.filename or partial) == str(partial):
            raise OSError(error.errno, os.strerror(error.errno), str(path)) from None
        raise
    finally:
        with suppress(OSError):
            partial.unlink()
