"""Calling a component of each kind inside a real run, and keeping its outputs."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from logging.handlers import BufferingHandler
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from robench import api
from robench.base.about import about
from robench.base.data import Dataset
from robench.base.errors import RobenchError
from robench.base.tracebacks import one_line, plugins_traceback
from robench.base.verdicts import Verdicts
from robench.components.component import Configured, Kind
from robench.plugin_dev.toys import ToyVictim, toy_dataset
from robench.runs import Results
from robench.tensors.clouds import Clouds
from robench.tensors.networks import frozen_copy, logits_of
from robench.threats.threat import Threat
from robench.toolkit.batch import Batch
from robench.toolkit.model import Model

THREATS = (
    "l2=0.1",
    "linf=0.005",
    "shift=0.02,moved=20",
    "total_shift=0.5",
    "chamfer=0.005,hausdorff=0.02",
    "added=32",
    "dropped=32",
    "added=128,chamfer=0.05,hausdorff=0.5",
    "l2=0.1,targeted",
    "l2=0.1,queries=3",
)


class CheckFailedError(AssertionError):
    """The component breaks its contract."""


class NotCheckedError(Exception):
    """The check does not apply to this component."""


@contextmanager
def failing_on_error() -> Iterator[None]:
    """An error inside the component fails the check, with the component's own traceback."""
    try:
        yield
    except (CheckFailedError, NotCheckedError):
        raise
    except (Exception, SystemExit) as error:
        raise CheckFailedError(one_line(error) + plugins_traceback(error)) from None


@dataclass
class Outputs:
    """What a component gave for each sample, and the inputs that it wrote to."""

    values: dict[str, Tensor] = field(default_factory=dict)
    modified: list[str] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class Trial:
    """One component under test. What several checks need is computed once."""

    subject: Configured
    wanted: Any

    @property
    def kind(self) -> Kind:
        return self.subject.component.kind

    @cached_property
    def network(self) -> nn.Module:
        if not isinstance(network := self.subject(), nn.Module):
            raise RobenchError(f"it returned {type(network).__name__}, not a torch.nn.Module")
        return frozen_copy(network).cpu().float()

    @cached_property
    def default_outputs(self) -> Outputs:
        return self.outputs(toy_dataset())

    def outputs(
        self,
        data: Dataset,
        batch_size: int = 16,
        padding: float = 0.0,
        threats: Sequence[str] = (*THREATS, "unbounded"),
    ) -> Outputs:
        """Call it on these clouds from inside an attack, which has a real `Model` and `Draws`."""
        outputs, errors = Outputs(), []

        def probe(model: Model, batch: Batch, threat: Threat) -> Tensor:
            clean = batch.points.clone()
            try:
                values = self._call(model, batch, threat, padding, outputs.modified)
                outputs.values.update(zip(batch.ids, (v.detach() for v in values), strict=True))
            except (Exception, SystemExit) as error:
                errors.append(error)
            return clean

        attack = self._with_same_declarations(probe) if self.kind == "attack" else probe
        # Use the first threat under which it is applicable.
        for threat in threats:
            _, log = run_quietly(
                dataset=data, attacks=[attack], threats=[threat], batch_size=batch_size
            )
            if errors:
                raise errors[0]
            if outputs.values:
                return outputs
            if log:
                raise CheckFailedError(log)
        raise CheckFailedError("it is not applicable under any threat that is tried")

    def _with_same_declarations(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Give a function the attack's `about`, so that the referee treats it as that attack."""
        facts, options = self.subject.about, self.subject.options

        def refuses(threat: Threat, _: object) -> str | None:
            return facts.refuses(threat, options) if facts.refuses else None

        declared: dict[str, Any] = dict(facts) | {"refuses": refuses}
        return about(**declared)(function)

    def _call(
        self, model: Model, batch: Batch, threat: Threat, padding: float, modified: list[str]
    ) -> Sequence[Tensor]:
        inputs = {"the points": batch.points, "the labels": batch.labels}
        if self.kind == "metric":
            attacked = _ragged(batch, padding)
            inputs |= {"the attacked points": attacked.points, "the mask": attacked.mask}
        before = {name: tensor.clone() for name, tensor in inputs.items()}
        if self.kind == "attack":
            values = _clouds(self.subject(model, batch, threat), batch)
        elif self.kind == "defense":
            values = self._defend(model, batch)
        elif self.kind == "victim":
            values = logits_of(self.network(batch.points), len(batch)).unbind()
        elif self.kind == "ranking":
            values = _with_shape(self.subject(model, batch), batch.points.shape[:2])
        else:
            values = _with_shape(
                self.subject(batch.points, attacked, _verdicts(batch)), [len(batch)]
            )
        modified += [name for name in inputs if not torch.equal(inputs[name], before[name])]
        return values

    def _defend(self, model: Model, batch: Batch) -> Sequence[Tensor]:
        offered = {"draws": batch.draws, "model": model}
        injected = {name: value for name, value in offered.items() if self.subject.takes(name)}
        result = self.subject(batch.points, **injected)
        if "model" in injected:
            return logits_of(result, len(batch)).unbind()
        return _clouds(result, batch)


def run_quietly(**choices: Any) -> tuple[Results, str]:
    """A run on the toy victim, and the errors that it logged."""
    logger, log = logging.getLogger("robench"), BufferingHandler(capacity=10_000)
    propagated, logger.propagate = logger.propagate, False
    logger.addHandler(log)
    choices.setdefault("dataset", toy_dataset())
    try:
        results = api.run(victims=[ToyVictim()], device="cpu", progress=False, **choices)
    finally:
        logger.removeHandler(log)
        logger.propagate = propagated
    errors = [record.getMessage() for record in log.buffer if record.levelno >= logging.ERROR]
    return results, "\n".join(errors)


def _clouds(result: Any, batch: Batch) -> Sequence[Tensor]:
    try:
        clouds = Clouds.of(result)
    except RobenchError as error:
        raise RobenchError(f"it returned {error}") from None
    if len(clouds) != len(batch):
        raise RobenchError(f"it returned {len(clouds)} clouds for {len(batch)}")
    return clouds.unbind()


def _with_shape(result: Any, shape: Sequence[int]) -> Sequence[Tensor]:
    values = torch.as_tensor(result)
    if list(values.shape) != list(shape):
        raise RobenchError(f"it returned the shape {list(values.shape)}, not {list(shape)}")
    return values.unbind()


def _ragged(batch: Batch, padding: float) -> Clouds:
    """Every point moved, and a share that differs from cloud to cloud dropped."""
    size = batch.points.shape[1]
    mask = batch.draws.uniform(size) > 0.1 + batch.labels[:, None] / 10
    mask[:, -1] = True
    moved = batch.points + 0.01 * batch.draws.normal(size, 3)
    return Clouds(torch.where(mask[..., None], moved, padding), mask)


def _verdicts(batch: Batch) -> Verdicts:
    """Verdicts in which the attack fooled the victim on all but the first class."""
    labels = batch.labels.numpy().copy()
    votes = labels[:, None].copy()
    return Verdicts(labels, votes, np.zeros_like(votes), np.zeros(len(labels), np.bool_))
