"""The function that stands for a user's network among the victims."""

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
from robench.models.convention import Convention, discover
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
_OF_THE_CONVENTION = ("channels_first", "normals", "output")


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
        """A name that the constructor has is the constructor's."""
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
            kind = Annotated[Any, BeforeValidator(partial(constructor.read, name))]
            options.append(inspect.Parameter(name, _KEYWORD, annotation=kind))
        return inspect.Signature(options)

    def __call__(self, classes: Sequence[str] = (), /, **arguments: Any) -> nn.Module:
        """The network, frozen; or with `classes`, ready to be trained on them."""
        arguments.pop("source_file", None)
        options = {name: arguments.pop(name, None) for name in self._own_options}
        hints = {name: options.get(name) for name in _OF_THE_CONVENTION}
        checkpoint = checkpoints.load(path) if (path := options.get("weights")) else None
        network, arguments = self._network(arguments, checkpoint, classes, hints)
        as_it_comes = self.source is None and all(value is None for value in options.values())
        if recorded := checkpoints.frame_of(network):
            if as_it_comes:
                return network
            # One of robench's own, which would convert the clouds a second time.
            network = copy_of(network)
            network.frame = Frame()  # type: ignore[assignment]
        try:
            working = discover(network, self.name, **hints)
        except RobenchError:
            if as_it_comes:  # It may suit the real clouds, and if not, those show why.
                return network
            raise

        trial = Adapted(working.network, working.convention)
        trial.classes = trial.classes or (checkpoint.classes if checkpoint else ())
        checkpoints.settle(
            trial,
            working.logits,
            checkpoint.path.name if checkpoint else self.name,
            recorded=checkpoint.frame if checkpoint else recorded,
            up=options.get("up"),
            mirrored=options.get("mirrored"),
            scale=options.get("scale"),
            quiet=not checkpoint and (bool(classes) or working.convention == Convention()),
        )
        found = working.convention, trial.frame, trial.classes
        if as_it_comes and found == (Convention(), Frame(), classes_of(network)):
            return network
        adapted = Adapted(network, working.convention)
        adapted.frame = trial.frame
        adapted.classes = trial.classes if set(classes) <= set(trial.classes) else ()
        adapted.architecture_options = {
            **{name: value for name, value in arguments.items() if _suits_a_card(value)},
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
        def class_gaps(network: nn.Module) -> list[Any]:
            logits = discover(network, self.name, **hints).logits if classes else 0
            return [(logits, len(classes))] * (logits != len(classes))

        if (constructor := self._constructor) is None:
            network = copy_of(self.target) if checkpoint else self.target
        elif checkpoint:
            carded = {key: v for key, v in checkpoint.options.items() if constructor.accepts(key)}
            gaps = partial(_shape_gaps, checkpoint)
            network, arguments = constructor.fitted(carded | arguments, gaps)
        else:
            network, arguments = constructor.fitted(arguments, class_gaps)
            if not classes and weights_of(network) != weights_of(constructor.build(arguments)):
                logger.warning("%s runs on random weights; add weights=FILE.", self.name)
        if checkpoint:
            checkpoint.restore(network)
        return network, arguments


def _shape_gaps(checkpoint: Checkpoint, network: nn.Module) -> list[Any]:
    gaps: list[Any] = []
    for held, own in checkpoint.misfits(network).values():
        if held is None or own is None or len(held) != len(own):
            gaps.append((None, None))
        else:
            gaps += [pair for pair in zip(own, held, strict=True) if pair[0] != pair[1]]
    return gaps


def _suits_a_card(value: Any) -> bool:
    """JSON, and no local path."""
    if isinstance(value, list | tuple):
        return all(map(_suits_a_card, value))
    return value.isidentifier() if isinstance(value, str) else isinstance(value, int | float | None)
