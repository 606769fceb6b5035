"""A network's `state_dict` with its card, and loading it into a module."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from torch import Tensor, nn

from robench.base.errors import CheckpointError
from robench.base.frames import Frame

Value = TypeVar("Value")

_MAX_KEYS_SHOWN = 3
# DataParallel, torch.compile and training harnesses hold the network under these names.
_WRAPPERS = ("module.", "_orig_mod.", "model.", "net.", "network.")


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """A network's tensors, and what its card says.

    Attributes:
        path: The file.
        tensors: The `state_dict`, in the types that the file stores.
        classes: Class names in the order of the logits; empty if unknown.
        options: The options that the architecture was trained with.
        training: What `robench train` recorded: victim, dataset, recipe and accuracy.
        frame: The frame that it was trained with; None if unknown.
    """

    path: Path
    tensors: dict[str, Tensor]
    classes: tuple[str, ...] = ()
    options: dict[str, Any] = field(default_factory=dict)
    training: dict[str, Any] = field(default_factory=dict)
    frame: Frame | None = None

    @property
    def accuracy(self) -> float | None:
        """The test accuracy on its card, if that has one."""
        match self.training:
            case {"accuracy": {"right": int(right), "samples": int(samples)}} if samples > 0:
                return right / samples
        return None

    def class_count(self, key: str) -> int:
        """The number of logits, read from the last layer's weight, which is under `key`."""
        weight = self.tensors.get(key)
        if weight is None or weight.ndim != 2 or not weight.numel():
            problem = f"has no matrix '{key}', but {first_few(list(self.tensors)) or 'nothing'}"
            raise bad_file(self.path, f"{problem}; is it for another architecture?")
        if self.classes and len(self.classes) != len(weight):
            raise bad_file(
                self.path, f"names {len(self.classes)} classes but has {len(weight)} logits"
            )
        return len(weight)

    def shape_mismatches(self, module: nn.Module) -> dict[str, tuple[Any, Any]]:
        """The keys whose shapes differ here and in the module. A missing one's shape is None."""
        wanted = without_prefixes(module.state_dict())
        ours, theirs = (
            {key: list(value.shape) for key, value in tensors.items()}
            for tensors in (self._with_batch_counters(wanted), wanted)
        )
        shapes = {key: (ours.get(key), theirs.get(key)) for key in theirs | ours}
        return {key: pair for key, pair in shapes.items() if pair[0] != pair[1]}

    def restore(self, module: nn.Module) -> None:
        """Load the class names and tensors into a module. Keys and shapes must match exactly."""
        name_classes(module, self.classes)
        vars(module)["_robench_card_accuracy"] = self.accuracy
        module = module.module if isinstance(module, nn.DataParallel) else module
        unfit = f"does not fit {type(module).__name__}"
        if shape_mismatches := self.shape_mismatches(module):
            raise bad_file(self.path, f"{unfit}: {_describe_mismatches(shape_mismatches)}")
        state = module.state_dict()
        wanted = without_prefixes(state)
        tensors = self._with_batch_counters(wanted)
        module.load_state_dict({own: tensors[key] for own, key in zip(state, wanted, strict=True)})
        # NaN and infinity survive a sum, which is much faster than a test of each value.
        if broken := [key for key, value in wanted.items() if not value.float().sum().isfinite()]:
            raise bad_file(self.path, f"has NaN or infinite values in {first_few(broken)}")
        # Of two keys for one tensor, the later has silently won.
        first_keys: dict[tuple[int, int], str] = {}
        for key, value in wanted.items():
            first_key = first_keys.setdefault((value.data_ptr(), value.numel()), key)
            if first_key != key and value.ndim and not tensors[first_key].equal(tensors[key]):
                raise bad_file(
                    self.path, f"{unfit}: {first_key} and {key} differ, but are one tensor"
                )

    def _with_batch_counters(self, wanted: Mapping[str, Tensor]) -> dict[str, Tensor]:
        # Exporters often drop the batch norms' counters, which no result depends on.
        counters = {key: wanted[key] for key in wanted if key.endswith(".num_batches_tracked")}
        return counters | without_prefixes(self.tensors)


def frame_of(network: nn.Module) -> Frame | None:
    """The frame that a network converts its input to, if it is one that does."""
    frame = getattr(network, "frame", None)
    return frame if isinstance(frame, Frame) else None


def name_classes(module: nn.Module, classes: Sequence[str]) -> None:
    """Set `classes`, by which labels are matched, unless the module keeps something else there."""
    if classes and isinstance(getattr(module, "classes", ()), list | tuple):
        module.classes = tuple(classes)  # type: ignore[assignment]


def without_prefixes(state: Mapping[str, Value]) -> dict[str, Value]:
    """Remove the prefixes, such as `module.`, that all keys start with."""
    for prefix in _WRAPPERS:
        if state and all(key.startswith(prefix) for key in state):
            return without_prefixes(
                {key.removeprefix(prefix): value for key, value in state.items()}
            )
    return dict(state)


def first_few(keys: Sequence[str]) -> str:
    more = len(keys) - _MAX_KEYS_SHOWN
    return ", ".join(keys[:_MAX_KEYS_SHOWN]) + (f" and {more} more" if more > 0 else "")


def bad_file(path: Path, problem: str) -> CheckpointError:
    return CheckpointError(" ".join(f"checkpoint {path} {problem}".splitlines()))


def _describe_mismatches(shape_mismatches: Mapping[str, tuple[Any, Any]]) -> str:
    kinds = {
        "it lacks": [key for key, (stored, _) in shape_mismatches.items() if stored is None],
        "it has unknown keys": [
            key for key, (_, wanted) in shape_mismatches.items() if wanted is None
        ],
        "shapes differ:": [
            f"{key} is {stored}, not {wanted}"
            for key, (stored, wanted) in shape_mismatches.items()
            if None not in (stored, wanted)
        ],
    }
    return "; ".join(f"{what} {first_few(keys)}" for what, keys in kinds.items() if keys)
