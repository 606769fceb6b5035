"""The network and the samples of a training run, checked before it starts."""

import logging
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from robench.base.data import Dataset
from robench.base.errors import RobenchError
from robench.base.specs import parse_spec
from robench.components.catalog import Catalog, Use
from robench.components.component import Configured
from robench.models.victim import OwnModel
from robench.tensors.networks import copy_of, logits_of

logger = logging.getLogger("robench")

_HELD_OUT_ONE_IN = 10
# Far over any real dataset's; a stray label must not size the last layer.
_MOST_UNNAMED_CLASSES = 100_000


@dataclass(frozen=True, eq=False)
class Samples:
    """Some rows of a dataset. `labels`, for all of its rows, index the network's logits."""

    dataset: Dataset
    rows: NDArray[np.int64]
    labels: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, positions: Tensor, device: torch.device) -> tuple[Tensor, Tensor]:
        rows = self.rows[positions.numpy()]
        points, labels = self.dataset.points[rows], self.labels[rows]
        return torch.from_numpy(points).to(device), torch.from_numpy(labels).to(device)

    def described(self) -> dict[str, Any]:
        return {
            "name": self.dataset.name,
            "fingerprint": self.dataset.fingerprint,
            "samples": len(self),
            "points": self.dataset.points.shape[1],
            "note": self.dataset.note,
        }


def training_split(catalog: Catalog, wanted: Any) -> Configured:
    """A dataset's reader. Its option `split`, unless it is given, turns from `test` to `train`."""
    reader = catalog.resolve("dataset", wanted)
    use = wanted if isinstance(wanted, Use) else Use(wanted)
    typed = parse_spec(use.what)[1] if isinstance(use.what, str) else {}
    if reader.options.get("split") != "test" or "split" in typed | use.options:
        return reader
    return catalog.resolve("dataset", replace(use, options=use.options | {"split": "train"}))


def build(victim: Configured, data: Dataset) -> nn.Module:
    """The network to train. One that comes wholly frozen is thawed."""
    injected = {"classes": _names(data)} if victim.takes("classes") else {}
    is_own = isinstance(victim.component.function, OwnModel)
    if not isinstance(network := victim(_names(data)) if is_own else victim(**injected), nn.Module):
        raise RobenchError(f"{victim.label} returned {type(network).__name__}, not a nn.Module")
    # It may be the caller's own, which must stay as it is.
    network = copy_of(network)
    if not list(network.parameters()):
        raise RobenchError(f"{victim.label} has no parameters to train")
    if not any(weight.requires_grad for weight in network.parameters()):
        network.requires_grad_()
    if injected and hasattr(network, "classes"):
        network.classes = data.classes  # type: ignore[assignment]
    return network


def _names(data: Dataset) -> tuple[str, ...]:
    """Its classes, or else numerals."""
    if data.classes:
        return tuple(data.classes)
    if (highest := int(data.labels.max())) >= _MOST_UNNAMED_CLASSES:
        raise RobenchError(f"dataset {data.name}: label {highest}; number the classes from 0")
    return tuple(map(str, range(highest + 1)))


def count_logits(network: nn.Module, clouds: Tensor, name: str) -> int:
    """Try the network on a few clouds."""
    network.eval()
    try:
        output = network(clouds)
    except Exception as error:
        problem = f"{type(error).__name__}: {error}"
        raise RobenchError(f"{name} fails on clouds {list(clouds.shape)}: {problem}") from error
    try:
        return logits_of(output, len(clouds)).shape[1]
    except TypeError as error:
        raise RobenchError(f"{name} must give logits: {error}") from None


def split(
    data: Dataset, test: Dataset | None, limit: int | None, classes: tuple[str, ...], logits: int
) -> tuple[Samples, Samples]:
    """What to train on and what to test on: `test`, or else a share of each class."""
    chosen = _labelled(data, data.select(limit), classes, logits)
    if test is None:
        held = max(1, len(chosen) // _HELD_OUT_ONE_IN)
        training = replace(chosen, rows=chosen.rows[held:])
        testing = replace(chosen, rows=chosen.rows[:held])
    else:
        training, testing = chosen, _labelled(test, np.arange(len(test)), classes, logits)
        if test.fingerprint == data.fingerprint:
            logger.warning("The test data is the training data, so the accuracy will flatter.")
    if len(training) < 2:
        raise RobenchError(f"dataset {data.name}: {len(training)} to train on; it takes 2 samples")
    return training, testing


def _labelled(
    data: Dataset, rows: NDArray[np.int64], classes: tuple[str, ...], logits: int
) -> Samples:
    labels = data.labels_for(classes)
    if labels.max() >= logits:
        raise RobenchError(
            f"dataset {data.name} has the label {labels.max()}, but the victim has {logits} logits"
        )
    return Samples(data, rows, labels)
