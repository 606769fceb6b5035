"""Weights: the checkpoints that ship with robench, and users' safetensors files.

Nothing is ever unpickled. A file may carry a card, as JSON under the metadata key `robench`.
"""

import hashlib
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import safetensors.torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from robench import registry
from robench.errors import RobenchError
from robench.store.files import atomically

FORMAT = 1
_CARD_KEY = "robench"
_MOST_KEYS_SHOWN = 3


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """A network's tensors, and what its card says.

    Attributes:
        path: The file.
        tensors: The `state_dict`, in the types that the file stores.
        classes: Class names in the order of the logits; empty if unknown.
        options: The options that the architecture was trained with.
        training: What `robench train` recorded: victim, dataset, recipe, accuracy and up axis.
    """

    path: Path
    tensors: dict[str, Tensor]
    classes: tuple[str, ...] = ()
    options: dict[str, Any] = field(default_factory=dict)
    training: dict[str, Any] = field(default_factory=dict)

    def class_count(self, key: str) -> int:
        """The number of logits, read from the last layer's weight, which is under `key`."""
        weight = self.tensors.get(key)
        if weight is None or weight.ndim != 2 or not len(weight):
            raise _error(self.path, f"has no matrix '{key}'; is it for another architecture?")
        if self.classes and len(self.classes) != len(weight):
            raise _error(
                self.path, f"names {len(self.classes)} classes but has {len(weight)} logits"
            )
        return len(weight)

    def restore(self, module: nn.Module) -> None:
        """Give a module the class names and the tensors, whose keys and shapes must be its own."""
        name_classes(module, self.classes)
        module = module.module if isinstance(module, nn.DataParallel) else module
        wanted = module.state_dict()
        # Exporters often drop the batch norms' counters, which no result depends on.
        counters = {key: wanted[key] for key in wanted if key.endswith(".num_batches_tracked")}
        tensors = counters | self.tensors
        misfits = {
            "it lacks": [key for key in wanted if key not in tensors],
            "it has unknown keys": [key for key in tensors if key not in wanted],
            "shapes differ:": [
                f"{key} is {list(tensors[key].shape)}, not {list(value.shape)}"
                for key, value in wanted.items()
                if key in tensors and tensors[key].shape != value.shape
            ],
        }
        if problems := [f"{what} {_some(keys)}" for what, keys in misfits.items() if keys]:
            raise _error(self.path, f"does not fit {type(module).__name__}: {'; '.join(problems)}")
        module.load_state_dict(tensors)
        # NaN and infinity survive a sum, which is much faster than a test of each value.
        if broken := [key for key, value in wanted.items() if not value.sum().isfinite()]:
            raise _error(self.path, f"has NaN or infinite values in {_some(broken)}")


def name_classes(module: nn.Module, classes: Sequence[str]) -> None:
    """Set `classes`, by which labels are matched, unless the module keeps something else there."""
    if classes and isinstance(getattr(module, "classes", ()), list | tuple):
        module.classes = tuple(classes)  # type: ignore[assignment]


def shipped(name: str) -> Checkpoint:
    """A checkpoint of the registry, checked against its card's SHA-256."""
    card = registry.card("checkpoints", name)
    path = registry.folder("checkpoints") / f"{name}.safetensors"
    try:
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise _error(path, f"cannot be read ({error.strerror}); reinstall robench") from None
    if digest != card["sha256"]:
        raise _error(path, f"has SHA-256 {digest}, not {card['sha256']}; reinstall robench")
    classes = registry.card("datasets", card["dataset"])["classes"]
    return Checkpoint(path, load(path).tensors, tuple(classes), card.get("options", {}))


def load(path: str | os.PathLike[str]) -> Checkpoint:
    """A safetensors file, with its card if it has one. `module.` is taken off the keys."""
    path = Path(path).expanduser()
    if not path.is_file():
        raise _error(path, "is a folder, not a file" if path.is_dir() else "does not exist")
    try:
        with safe_open(path, framework="pt") as file:
            card = _read_card(path, (file.metadata() or {}).get(_CARD_KEY))
            keys = file.keys()
            # Copies, so that nothing maps a file that may be overwritten.
            tensors = {key.removeprefix("module."): file.get_tensor(key).clone() for key in keys}
    except OSError as error:
        raise _error(path, f"cannot be read ({error})") from None
    except SafetensorError as error:
        raise _error(
            path,
            f"is not a whole safetensors file ({error}). Pickles (.pt, .pth, .t7) are never "
            "loaded: convert one that you trust with robench.checkpoints.save",
        ) from None
    return Checkpoint(path, tensors, *card)


def save(
    path: str | os.PathLike[str],
    weights: nn.Module | Mapping[str, Tensor],
    *,
    classes: Sequence[str] = (),
    options: Mapping[str, Any] | None = None,
    training: Mapping[str, Any] | None = None,
) -> None:
    """Write a module's weights, or a `state_dict`, and a card, whole or not at all.

    Args:
        path: The file; its folder is made if need be.
        weights: The module or its `state_dict`.
        classes: Class names in the order of the logits.
        options: The architecture's options, as JSON values.
        training: How the weights came about, as JSON values.
    """
    path = Path(path).expanduser()
    state = weights.state_dict() if isinstance(weights, nn.Module) else weights
    # Copies, because safetensors refuses keys that share memory, as DGCNN's do.
    tensors = {key: value.detach().cpu().contiguous().clone() for key, value in state.items()}
    card = {"format": FORMAT, "classes": list(map(str, classes)), "options": dict(options or {})}
    if training:
        card["training"] = dict(training)
    content = safetensors.torch.save(tensors, {_CARD_KEY: json.dumps(card)})
    try:
        with atomically(path) as partial:
            partial.write_bytes(content)
    except OSError as error:
        raise _error(path, f"cannot be written ({error.strerror})") from None


def _read_card(path: Path, text: str | None) -> tuple[tuple[str, ...], dict, dict]:
    if text is None:
        return (), {}, {}
    try:
        card = json.loads(text)
    except json.JSONDecodeError as error:
        raise _error(path, f"has a card that is not JSON ({error})") from None
    if not isinstance(card, dict) or type(card.get("format")) is not int or card["format"] < 1:
        raise _error(path, "has a card with no format number")
    if card["format"] > FORMAT:
        raise _error(
            path,
            f"has format {card['format']}, newer than this robench reads ({FORMAT}); "
            "upgrade robench",
        )
    classes, options = card.get("classes", []), card.get("options", {})
    if not isinstance(classes, list) or not all(isinstance(name, str) for name in classes):
        raise _error(path, "has a card whose classes are not a list of names")
    if len(set(classes)) < len(classes):
        raise _error(path, "has a card that names a class twice")
    if not isinstance(options, dict):
        raise _error(path, "has a card whose options are not a JSON object")
    if not isinstance(training := card.get("training", {}), dict):
        raise _error(path, "has a card whose training is not a JSON object")
    return tuple(classes), options, training


def _some(keys: list[str]) -> str:
    more = len(keys) - _MOST_KEYS_SHOWN
    return ", ".join(keys[:_MOST_KEYS_SHOWN]) + (f" and {more} more" if more > 0 else "")


def _error(path: Path, problem: str) -> RobenchError:
    return RobenchError(f"checkpoint {path} {problem}")
