"""Reading and writing checkpoint files, and their cards."""

import hashlib
import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import safetensors.torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from robench import registry
from robench.base.errors import RobenchError
from robench.base.files import atomically
from robench.base.frames import Frame
from robench.checkpoints import pickles
from robench.checkpoints.checkpoint import Checkpoint, bad_file, frame_of

# Format 2 adds `mirrored`, which a reader of format 1 would silently ignore.
FORMAT = 2
_CARD_KEY = "robench"

# A safetensors file starts with its header's length, which can look like anything else.
_SAFETENSORS = re.compile(rb"(?s).{4}\x00{4}")
_TORCH = re.compile(rb"PK\x03\x04|\x80[\x02-\x05]")
_COMMON_WRONG_FILES = {
    rb"\Z": "is empty",
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|!--|html|head|body|meta|script|\?xml)": (
        "is an HTML page, not weights: the download saved the site's page. Fetch the raw file"
    ),
    rb"(\xef\xbb\xbf)?version https://git-lfs": (
        "is a Git LFS pointer, not weights: run `git lfs pull` in its repository"
    ),
    rb"(?s)\x1f\x8b|Rar!|7z\xbc\xaf|.{257}ustar": "is an archive: unpack it first",
}


def shipped(name: str) -> Checkpoint:
    """A checkpoint of the registry, checked against its card's SHA-256."""
    card = registry.card("checkpoints", name)
    path = registry.folder("checkpoints") / f"{name}.safetensors"
    try:
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise bad_file(path, f"cannot be read ({error.strerror}); reinstall robench") from None
    if digest != card["sha256"]:
        raise bad_file(path, f"has SHA-256 {digest}, not {card['sha256']}; reinstall robench")
    listed = card["dataset"] in registry.names("datasets")
    classes = registry.card("datasets", card["dataset"])["classes"] if listed else ()
    frame = Frame(card["up"], card["scale"])
    return replace(
        load(path),
        classes=tuple(classes),
        options=card.get("options", {}),
        training={"accuracy": card.get("accuracy")},
        frame=frame,
    )


def load(path: str | os.PathLike[str]) -> Checkpoint:
    """A safetensors file with its card, or the `state_dict` in a file of `torch.save`.

    The contents tell which it is, not the name. `module.` is taken off the keys.
    """
    path = Path(path).expanduser()
    if not path.is_file():
        raise bad_file(path, "is a folder, not a file" if path.is_dir() else "does not exist")
    try:
        pickles.check_size(path, path.stat().st_size)
        with path.open("rb") as file:
            start = file.read(1024)
        if _SAFETENSORS.match(start):
            return _read_safetensors(path)
    except OSError as error:
        raise bad_file(path, f"cannot be read ({error.strerror or error})") from None
    if _TORCH.match(start):
        return pickles.read(path)
    known = (problem for sign, problem in _COMMON_WRONG_FILES.items() if re.match(sign, start))
    raise bad_file(path, next(known, "is neither a safetensors file nor one of torch.save"))


def _read_safetensors(path: Path) -> Checkpoint:
    try:
        with safe_open(path, framework="pt") as file:
            card = _read_card(path, (file.metadata() or {}).get(_CARD_KEY))
            keys = file.keys()
            # Copies, so that nothing maps a file that may be overwritten.
            tensors = {key.removeprefix("module."): file.get_tensor(key).clone() for key in keys}
    except SafetensorError as error:
        raise bad_file(path, f"is not a whole safetensors file ({error})") from None
    return Checkpoint(path, tensors, **card)


def save(
    path: str | os.PathLike[str],
    weights: nn.Module | Mapping[str, Tensor],
    *,
    classes: Sequence[str] = (),
    options: Mapping[str, Any] | None = None,
    training: Mapping[str, Any] | None = None,
    frame: Frame | None = None,
) -> None:
    """Write a module's weights, or a `state_dict`, and a card, whole or not at all.

    Args:
        path: The file; its folder is made if need be.
        weights: The module or its `state_dict`.
        classes: Class names in the order of the logits.
        options: The architecture's options, as JSON values.
        training: How the weights came about, as JSON values.
        frame: The frame of its training. Left out, a built-in victim's own.
    """
    path = Path(path).expanduser()
    state = weights.state_dict() if isinstance(weights, nn.Module) else weights
    # Copies, because safetensors refuses keys that share memory, as DGCNN's do.
    tensors = {key: value.detach().cpu().contiguous().clone() for key, value in state.items()}
    card = {"format": FORMAT, "classes": list(map(str, classes)), "options": dict(options or {})}
    if training:
        card["training"] = dict(training)
    if frame := frame or (frame_of(weights) if isinstance(weights, nn.Module) else None):
        card |= asdict(frame)
    content = safetensors.torch.save(tensors, {_CARD_KEY: json.dumps(card)})
    try:
        with atomically(path) as partial:
            partial.write_bytes(content)
    except OSError as error:
        raise bad_file(path, f"cannot be written ({error.strerror})") from None


def _read_card(path: Path, text: str | None) -> dict[str, Any]:
    if text is None:
        return {}
    try:
        card = json.loads(text)
    except json.JSONDecodeError as error:
        raise bad_file(path, f"has a card that is not JSON ({error})") from None
    if not isinstance(card, dict) or type(card.get("format")) is not int or card["format"] < 1:
        raise bad_file(path, "has a card with no format number")
    if card["format"] > FORMAT:
        raise bad_file(
            path,
            f"has format {card['format']}, newer than this robench reads ({FORMAT}); "
            "upgrade robench",
        )
    classes, options = card.get("classes", []), card.get("options", {})
    if not isinstance(classes, list) or not all(isinstance(name, str) for name in classes):
        raise bad_file(path, "has a card whose classes are not a list of names")
    if len(set(classes)) < len(classes):
        raise bad_file(path, "has a card that names a class twice")
    if not isinstance(options, dict):
        raise bad_file(path, "has a card whose options are not a JSON object")
    if not isinstance(training := card.get("training", {}), dict):
        raise bad_file(path, "has a card whose training is not a JSON object")
    up = card.get("up", training.get("up"))
    try:
        frame = Frame(up or "z", card.get("scale", 1.0), card.get("mirrored", False))
    except RobenchError as error:
        raise bad_file(path, f"has a card whose {error}") from None
    recorded = frame if up or card.keys() & {"scale", "mirrored"} else None
    return {"classes": tuple(classes), "options": options, "training": training, "frame": recorded}
