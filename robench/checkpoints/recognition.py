"""Finding out a network's up axis and classes, where no card records them.

Public checkpoints hold neither, and a wrong guess costs most of the accuracy without any error. So
the network classifies a few of the default dataset's shapes, stood on each likely axis.
"""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import torch

from robench import registry
from robench.base.frames import Axis, Frame
from robench.data import Dataset
from robench.engine.isolation import isolated

logger = logging.getLogger("robench")

_LIKELY_AXES: tuple[Axis, ...] = ("z", "y")
_SHAPES = 16
_AT_ONCE = 4
# The chance that a network of other classes passes.
_FLUKE = 1e-3


@dataclass(frozen=True)
class _Trial:
    dataset: str
    classes: tuple[str, ...]
    up: Axis
    right: int
    convincing: bool


def settle(
    network: Any,
    logits: int,
    name: str,
    *,
    recorded: Frame | None = None,
    up: Axis | None = None,
    scale: float | None = None,
    quiet: bool = False,
) -> None:
    """Set a network's `frame`: as given, or else as recorded, or else as a trial shows.

    A trial also fills in empty `classes`, and a warning tells what was found or assumed.

    Args:
        network: A module from `[B, N, 3]` to logits, which converts its input to its `frame`.
        logits: How many it gives.
        name: What the warning calls it.
        recorded: The frame on its checkpoint's card.
        up: The axis that the user gave.
        scale: The scale that the user gave.
        quiet: Warn only if the trial changes something.
    """
    usual = recorded or Frame()
    frame = network.frame = Frame(up or usual.up, usual.scale if scale is None else scale)
    if recorded or (up and network.classes):
        return
    trials = list(_trials(network, logits, frame, [up] if up else _LIKELY_AXES))
    best = max((each for each in trials if each.convincing), key=lambda t: t.right, default=None)
    network.frame = replace(frame, up=best.up) if best else frame
    if best is None:
        if not up and not quiet:
            logger.warning(
                "%s records no up axis, so z is assumed. If it was trained with y up, as on the "
                "usual ModelNet, ShapeNet and ScanObjectNN files, add up=y "
                "(from Python, robench.use(network, up='y')); up=z ends this warning.",
                name,
            )
        return
    found = [] if up or (quiet and best.up == "z") else [f"up={best.up}"]
    if not network.classes:
        network.classes = best.classes
        found.append(f"the classes of {best.dataset}")
    if found:
        rivals = [each for each in trials if each.classes == best.classes]
        logger.warning(
            "%s is taken to have %s: of %d built-in shapes it gets right %s.",
            *(name, " and ".join(found), _SHAPES),
            " and ".join(f"{each.right} with {each.up} up" for each in rivals),
        )


def _trials(network: Any, logits: int, frame: Frame, axes: Sequence[Axis]) -> Iterator[_Trial]:
    for dataset, classes in _class_lists(network).items():
        if len(classes) != logits or not (rows := _rows_among(classes)):
            continue
        labels = np.array([classes.index(_shapes().classes[at]) for at in _shapes().labels[rows]])
        for up in axes:
            network.frame = replace(frame, up=up)
            right = int((_predictions(network, _shapes().points[rows]) == labels).sum())
            yield _Trial(dataset, classes, up, right, _beats_chance(right, len(set(labels))))


def _class_lists(network: Any) -> dict[str, tuple[str, ...]]:
    if network.classes:
        return {"its card": tuple(network.classes)}
    cards = {name: registry.card("datasets", name) for name in registry.names("datasets")}
    return {name: tuple(card.get("classes", ())) for name, card in cards.items()}


def _rows_among(classes: Sequence[str]) -> list[int]:
    """Shapes of these classes, spread evenly; none if there are too few."""
    if not set(classes) & _known_names():
        return []
    shapes = _shapes()
    rows = [row for row in shapes.select() if shapes.classes[shapes.labels[row]] in classes]
    return rows[:_SHAPES] if len(rows) >= _SHAPES else []


def _known_names() -> set[str]:
    cards = (registry.card("datasets", name) for name in registry.names("datasets"))
    return {name for card in cards for name in card.get("classes", ())}


@cache
def _shapes() -> Dataset:
    from robench.api import dataset

    return dataset(registry.card("suites", "default")["dataset"])


def _predictions(network: Any, clouds: np.ndarray) -> np.ndarray:
    """None is right where it fails, as one that takes another number of points does."""
    device = next(network.parameters(), torch.empty(0)).device
    with isolated(0, device, gradients=False):
        try:
            logits = [network(part) for part in torch.tensor(clouds, device=device).split(_AT_ONCE)]
        except Exception:
            return np.full(len(clouds), -1)
    return torch.cat(logits).argmax(dim=1).cpu().numpy()


def _beats_chance(right: int, classes: int) -> bool:
    from scipy.special import bdtrc  # Slow to import.

    return right > 0 and bdtrc(right - 1, _SHAPES, 1 / classes) < _FLUKE
