"""Names, labels and frames, from the small arrays and attributes that accompany clouds."""

from typing import Any, cast, get_args

import numpy as np
from numpy.typing import NDArray

from robench.base.frames import Axis, Frame
from robench.io.files import BadFileError


def as_texts(values: Any) -> tuple[str, ...]:
    """The strings in an array of text, bytes or numbers. Empty for None."""
    items = [] if values is None else np.ravel(values).tolist()
    try:
        return tuple(item.decode() if isinstance(item, bytes) else str(item) for item in items)
    except UnicodeDecodeError:
        raise BadFileError("an id or a name is not UTF-8; store them as UTF-8") from None


def as_indices(values: NDArray[Any], key: str) -> NDArray[np.int64]:
    """Labels, counts or part numbers, which may be stored as floats or as text."""
    if values.dtype.kind not in "iuf":
        try:
            values = values.astype(str).astype(np.float64)
        except (TypeError, ValueError) as error:
            raise BadFileError(f"`{key}` must hold whole numbers from 0 ({error})") from None
    is_index = (values >= 0) & (values < np.float64(2**31)) & (values == values.round())
    if not is_index.all():
        raise BadFileError(f"`{key}` holds {values[~is_index][0]}; store whole numbers from 0")
    return np.asarray(values, np.int64)


def as_frame(up: Any, mirrored: Any) -> Frame | None:
    """The frame that a file states as `up` and `mirrored`. None if it has no `up`."""
    up, mirrored = ("".join(as_texts(value)).lower() for value in (up, mirrored))
    if up not in ("", *get_args(Axis)):
        raise BadFileError(f"`up` is {up[:20]!r}; store x, y or z")
    if mirrored not in ("", "0", "false", "1", "true"):
        raise BadFileError(f"`mirrored` is {mirrored[:20]!r}; store true or false")
    return Frame(cast(Axis, up), mirrored=mirrored in ("1", "true")) if up else None


def as_scale(value: Any) -> float:
    """The factor by which a file's attribute `scale` multiplies its coordinates."""
    scale = np.asarray(1 if value is None else value)
    if scale.size != 1 or scale.dtype.kind not in "iuf" or not 0 < scale.item() < np.inf:
        raise BadFileError(f"the attribute `scale` is {scale}; store one positive number")
    return float(scale.item())
