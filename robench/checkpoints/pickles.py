"""The tensors of a file that `torch.save` wrote, read without running any of it."""

import re
import warnings
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from robench.base.errors import RobenchError
from robench.checkpoints.checkpoint import Checkpoint, bad_file, first_few, without_prefixes

MAX_BYTES = 4 << 30

_STATE_DICT_KEYS = ("model_state_dict", "state_dict", "model_state", "net", "model")
_CLASS_KEYS = ("classes", "class_names", "class_to_idx")
# What training scripts save beside the weights. None of it is needed, so none of it is built.
_IGNORED_GLOBALS = (
    *(
        f"numpy.{core}.multiarray.{name}"
        for core in ("core", "_core")
        for name in ("scalar", "_reconstruct")
    ),
    "numpy.dtype",
    "numpy.ndarray",
    "argparse.Namespace",
    "pathlib.PosixPath",
    "pathlib.WindowsPath",
    "pathlib._local.PosixPath",
    "pathlib._local.WindowsPath",
)


class _Placeholder:
    """Takes the place of a pickled object that is ignored."""

    def __init__(self, *_: object) -> None:
        pass

    def __setstate__(self, _: object) -> None:
        pass


def read(path: Path) -> Checkpoint:
    """The `state_dict` in a file of torch's zip format or of its older one, and any class names."""
    tensors = _state_dict(path, contents := _contents(path))
    if odd := [key for key, value in tensors.items() if not _is_plain(value)]:
        raise bad_file(path, f"has sparse, quantised or empty (meta) tensors: {first_few(odd)}")
    # A view can be far larger than the file, and a network would be built to its size.
    check_size(path, sum(value.nbytes for value in tensors.values()))
    tensors = {key: value.detach() for key, value in without_prefixes(tensors).items()}
    return Checkpoint(path, tensors, _class_names(contents))


def _class_names(contents: Mapping[str, Any]) -> tuple[str, ...]:
    for names in map(contents.get, _CLASS_KEYS):
        if isinstance(names, Mapping):
            places = {place: name for name, place in names.items() if isinstance(place, int)}
            names = [places.get(place) for place in range(len(names))]
        if not isinstance(names, list | tuple):
            continue
        if all(isinstance(name, str) for name in names) and len(set(names)) == len(names) > 1:
            return tuple(names)
    return ()


def check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise bad_file(path, f"holds {size / 2**30:,.1f} GiB; the limit is {MAX_BYTES >> 30} GiB")


def _contents(path: Path) -> Any:
    placeholders: list[Any] = [(_Placeholder, name) for name in _IGNORED_GLOBALS]
    try:
        check_size(path, _unpacked_size(path))
        with (
            path.open("rb") as file,
            torch.serialization.safe_globals(placeholders),
            warnings.catch_warnings(action="ignore"),
        ):
            # Python 2 wrote NumPy's bytes as text.
            return torch.load(file, "cpu", weights_only=True, encoding="latin1")
    except RobenchError:
        raise
    except Exception as error:  # A damaged pickle raises errors of any type.
        raise bad_file(path, _cause(str(error))) from None


def _unpacked_size(path: Path) -> int:
    if not zipfile.is_zipfile(path):
        return 0
    with zipfile.ZipFile(path) as archive:
        return sum(member.file_size for member in archive.infolist())


def _cause(message: str) -> str:
    """torch's own message is many lines, and advises loading the file unsafely."""
    advice = "save the network's state_dict() alone"
    if named := re.search(r"GLOBAL (\S+)", message):
        return f"holds a pickled {named[1]}, and loading that could run code; {advice}"
    if "TorchScript" in message:
        return f"is a TorchScript program, which is code; {advice}"
    if "Unsupported operand 149" in message:
        return "uses a pickle protocol over 3, which cannot be read safely; use torch.save's own"
    return "is cut short or damaged, or was not written by torch.save"


def _state_dict(path: Path, contents: Any) -> dict[str, Tensor]:
    if not isinstance(contents, Mapping):
        raise bad_file(path, f"holds a {type(contents).__name__}, not a state_dict")
    places = [key for key, value in contents.items() if _tensors_of(value)]
    if usual := [key for key in _STATE_DICT_KEYS if key in places]:
        places = usual[:1]
    if len(places) > 1:
        listed = first_few(list(map(str, places)))
        raise bad_file(path, f"holds several state_dicts ({listed}); save the network's alone")
    if tensors := _tensors_of(contents[places[0]] if places else contents):
        return tensors
    raise bad_file(
        path, f"holds no weights, but {first_few(list(map(str, contents))) or 'nothing'}"
    )


def _tensors_of(value: Any) -> dict[str, Tensor]:
    items = value.items() if isinstance(value, Mapping) else ()
    return {key: item for key, item in items if isinstance(key, str) and isinstance(item, Tensor)}


def _is_plain(tensor: Tensor) -> bool:
    special = tensor.is_quantized or tensor.is_meta or tensor.is_nested
    return tensor.layout == torch.strided and not special
