"""A user's network as a victim component, with options."""

import inspect
import keyword
import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, PositiveFloat
from torch import nn

from robench import checkpoints
from robench.base.errors import RobenchError, did_you_mean
from robench.checkpoints import Axis, Checkpoint, Frame
from robench.models.adapter import Adapted
from robench.models.constructor import Constructor
from robench.models.convention import Convention, detect_convention
from robench.tensors.networks import classes_of, copy_of, frozen_copy, weights_of

logger = logging.getLogger("robench")

_KEYWORD = inspect.Parameter.KEYWORD_ONLY
_OPTIONS: dict[str, Any] = {
    "weights": Path | None,
    "up": Axis | None,
    "mirrored": bool | None,
    "scale": PositiveFloat | None,
    "channels_first": bool | None,
    "normals": bool | None,
    "output": Annotated[int | str, Field(union_mode="left_to_right")] | None,
}
_CONVENTION_OPTIONS = ("channels_first", "normals", "output")


@dataclass(frozen=True, eq=False)
class OwnModel:
    """Your own network."""

    target: Any
    name: str
    given: Collection[str]
    source: Path | str | None = None

    @property
    def _constructor(self) -> Constructor | None:
        return None if isinstance(self.target, nn.Module) else Constructor(self.target, self.name)

    @property
    def _own_options(self) -> dict[str, Any]:
        """robench's options, except those whose names the constructor takes itself."""
        taken = self._constructor.parameters if self._constructor else {}
        return {name: kind for name, kind in _OPTIONS.items() if name not in taken}

    @property
    def __signature__(self) -> inspect.Signature:
        """robench's options, and those of the constructor's arguments that are given."""
        own, constructor = self._own_options, self._constructor
        options = [inspect.Parameter(n, _KEYWORD, default=None, annotation=own[n]) for n in own]
        if isinstance(self.source, Path):
            # As an option, it tells files of one name apart.
            options.append(inspect.Parameter("source_file", _KEYWORD, default=self.source))
        for name in self.given:
            if name in own or name in ("shuffle", "source_file"):
                continue
            usable = name.isidentifier() and not keyword.iskeyword(name)
            if not (usable and constructor and constructor.accepts(name)):
                known = [*own, "shuffle", *(constructor.parameters if constructor else ())]
                raise RobenchError(f"unknown option '{name}' {did_you_mean(name, known)}")
            kind = Annotated[Any, BeforeValidator(partial(constructor.parse_argument, name))]
            options.append(inspect.Parameter(name, _KEYWORD, annotation=kind))
        return inspect.Signature(options)

    def __call__(self, classes: Sequence[str] = (), /, **arguments: Any) -> nn.Module:
        """The network, frozen; or with `classes`, ready to be trained on them."""
        arguments.pop("source_file", None)
        options = {name: arguments.pop(name, None) for name in self._own_options}
        hints = {name: options.get(name) for name in _CONVENTION_OPTIONS}
        checkpoint = checkpoints.load(path) if (path := options.get("weights")) else None
        network, arguments = self._network(arguments, checkpoint, classes, hints)
        is_plain_module = self.source is None and all(value is None for value in options.values())
        if recorded := checkpoints.frame_of(network):
            if is_plain_module:
                return network
            # One of robench's own, which would convert the clouds a second time.
            network = copy_of(network)
            network.frame = Frame()  # type: ignore[assignment]
        try:
            detected = detect_convention(network, self.name, **hints)
        except RobenchError:
            if is_plain_module:  # It may work on the real clouds; if not, their error says why.
                return network
            raise

        trial = Adapted(detected.network, detected.convention)
        trial.classes = trial.classes or (checkpoint.classes if checkpoint else ())
        checkpoints.infer_frame(
            trial,
            detected.logits,
            checkpoint.path.name if checkpoint else self.name,
            recorded=checkpoint.frame if checkpoint else recorded,
            up=options.get("up"),
            mirrored=options.get("mirrored"),
            scale=options.get("scale"),
            quiet=not checkpoint and (bool(classes) or detected.convention == Convention()),
        )
        found = detected.convention, trial.frame, trial.classes
        if is_plain_module and found == (Convention(), Frame(), classes_of(network)):
            return network
        adapted = Adapted(network, detected.convention)
        adapted.frame = trial.frame
        adapted.classes = trial.classes if set(classes) <= set(trial.classes) else ()
        adapted.architecture_options = {
            **{name: value for name, value in arguments.items() if _can_be_stored(value)},
            **getattr(network, "architecture_options", {}),
        }
        return adapted if classes else frozen_copy(adapted)

    def _network(
        self,
        arguments: dict[str, Any],
        checkpoint: Checkpoint | None,
        classes: Sequence[str],
        hints: dict[str, Any],
    ) -> tuple[nn.Module, dict[str, Any]]:
        def class_mismatches(network: nn.Module) -> list[Any]:
            logits = detect_convention(network, self.name, **hints).logits if classes else 0
            return [(logits, len(classes))] * (logits != len(classes))

        if (constructor := self._constructor) is None:
            network = copy_of(self.target) if checkpoint else self.target
        elif checkpoint:
            from_card = {
                key: v for key, v in checkpoint.options.items() if constructor.accepts(key)
            }
            mismatches = partial(_size_mismatches, checkpoint)
            network, arguments = constructor.build_to_match(from_card | arguments, mismatches)
        else:
            network, arguments = constructor.build_to_match(arguments, class_mismatches)
            if not classes and weights_of(network) != weights_of(constructor.build(arguments)):
                logger.warning("%s runs on random weights; add weights=FILE.", self.name)
        if checkpoint:
            checkpoint.restore(network)
        return network, arguments


def _size_mismatches(checkpoint: Checkpoint, network: nn.Module) -> list[Any]:
    mismatches: list[Any] = []
    for stored, own in checkpoint.shape_mismatches(network).values():
        if stored is None or own is None or len(stored) != len(own):
            mismatches.append((None, None))
        else:
            mismatches += [pair for pair in zip(own, stored, strict=True) if pair[0] != pair[1]]
    return mismatches


def _can_be_stored(value: Any) -> bool:
    """Whether a checkpoint's card may hold it: a JSON value that is not a local path."""
    if isinstance(value, list | tuple):
        return all(map(_can_be_stored, value))
    return value.isidentifier() if isinstance(value, str) else isinstance(value, int | float | None)
