"""Finding out a network's frame and classes, where no card records them.

Public checkpoints hold neither, and a wrong guess costs accuracy without any error. So the network
classifies a few of the default dataset's shapes, with each likely axis up.

Nearly all shapes are symmetric, so handedness shows only in the way that they face: the two y-up
frames differ by a swap of front and back. Most of ModelNet's chairs face the way that the built-in
ones do, and a network that was trained without rotations is less sure of a reversed chair.
"""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import torch

from robench import registry
from robench.base.data import Dataset
from robench.base.frames import Axis, Frame
from robench.base.plugins import Plugins
from robench.tensors.isolation import isolated

logger = logging.getLogger("robench")

_LIKELY_AXES: tuple[Axis, ...] = ("z", "y")
_SHAPE_COUNT = 16
_BATCH_SIZE = 4
# The probability that a network trained on other classes passes the trial by chance.
_SIGNIFICANCE_LEVEL = 1e-3
_CHAIR_COUNT = 8
# In mean cross-entropy. Networks that were trained with random mirrors stay below 0.02.
_MIN_LOSS_DIFFERENCE = 0.25


@dataclass(frozen=True)
class _Trial:
    dataset: str
    classes: tuple[str, ...]
    up: Axis
    correct: int
    above_chance: bool


def infer_frame(
    network: Any,
    logits: int,
    name: str,
    *,
    recorded: Frame | None = None,
    up: Axis | None = None,
    mirrored: bool | None = None,
    scale: float | None = None,
    quiet: bool = False,
) -> None:
    """Set a network's `frame` from the options, or else its card, or else a trial.

    The trial classifies a few built-in shapes in each likely frame. It also fills in empty
    `classes`. A warning tells the user what was found or assumed.

    Args:
        network: A module from `[B, N, 3]` to logits, which converts its input to its `frame`.
        logits: The number of its output classes.
        name: What the warning calls it.
        recorded: The frame on its checkpoint's card.
        up: The axis that the user gave.
        mirrored: The handedness that the user gave.
        scale: The scale that the user gave.
        quiet: Warn only if the trial changes something.
    """
    default = recorded or Frame()
    frame = network.frame = Frame(
        up or default.up, default.scale if scale is None else scale, bool(mirrored)
    )
    if mirrored is None and recorded and frame.up == recorded.up:
        network.frame = replace(frame, mirrored=recorded.mirrored)
        return
    if not (recorded or (up and network.classes)):
        _infer_axis_and_classes(network, logits, name, up, quiet)
    is_y_up = network.frame.up == "y"
    if mirrored is None and is_y_up and registry.mirrored_when_y_up(network.classes, logits):
        _infer_handedness(network, name)


def _infer_handedness(network: Any, name: str) -> None:
    """The papers' frame, unless the network clearly prefers chairs that were rotated instead."""
    frame, loss_differences = network.frame, torch.zeros(1)
    if "chair" in network.classes:
        shapes, label = _default_dataset(), network.classes.index("chair")
        chairs = shapes.points[shapes.labels == shapes.classes.index("chair")][:_CHAIR_COUNT]
        mirror, rotation = (
            _logits(network, replace(frame, mirrored=each), chairs) for each in (True, False)
        )
        if mirror is not None and rotation is not None:
            loss_differences = (rotation.log_softmax(1) - mirror.log_softmax(1))[:, label]
    # The median keeps one odd chair from deciding.
    is_rotated = bool(
        min(loss_differences.mean(), loss_differences.median()) > _MIN_LOSS_DIFFERENCE
    )
    network.frame = replace(frame, mirrored=not is_rotated)
    if is_rotated:
        logger.warning(
            "%s is taken to have mirrored=false, unlike the papers' ModelNet files: it recognises "
            "the built-in chairs better when they are rotated to y up than when they are mirrored.",
            name,
        )
    else:
        logger.warning("%s is taken to have mirrored=true, like the papers' ModelNet files.", name)


def _infer_axis_and_classes(
    network: Any, logits: int, name: str, up: Axis | None, quiet: bool
) -> None:
    frame = network.frame
    trials = list(_trials(network, logits, frame, [up] if up else _LIKELY_AXES))
    best = max(
        (each for each in trials if each.above_chance), key=lambda t: t.correct, default=None
    )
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
        compared = [each for each in trials if each.classes == best.classes]
        logger.warning(
            "%s is taken to have %s: of %d built-in shapes it correctly classifies %s.",
            *(name, " and ".join(found), _SHAPE_COUNT),
            " and ".join(f"{each.correct} with {each.up} up" for each in compared),
        )


def _trials(network: Any, logits: int, frame: Frame, axes: Sequence[Axis]) -> Iterator[_Trial]:
    for classes, dataset in _class_lists(network).items():
        if len(classes) != logits or not (rows := _rows_among(classes)):
            continue
        labels = np.array(
            [
                classes.index(_default_dataset().classes[at])
                for at in _default_dataset().labels[rows]
            ]
        )
        for up in axes:
            scores = _logits(network, replace(frame, up=up), _default_dataset().points[rows])
            correct = 0 if scores is None else int((scores.argmax(1).numpy() == labels).sum())
            yield _Trial(dataset, classes, up, correct, _beats_chance(correct, len(set(labels))))


def _class_lists(network: Any) -> dict[tuple[str, ...], str]:
    """Each list of classes that the network may have, and the first dataset that has it."""
    if network.classes:
        return {tuple(network.classes): "its card"}
    names = sorted(registry.names("datasets"), reverse=True)
    return {tuple(registry.card("datasets", name)["classes"]): name for name in names}


def _rows_among(classes: Sequence[str]) -> list[int]:
    """The rows of a stratified sample of shapes with these classes; none if there are too few."""
    if not set(classes) & _published_classes():
        return []
    shapes = _default_dataset()
    rows = [row for row in shapes.select() if shapes.classes[shapes.labels[row]] in classes]
    return rows[:_SHAPE_COUNT] if len(rows) >= _SHAPE_COUNT else []


def _published_classes() -> set[str]:
    cards = (registry.card("datasets", name) for name in registry.names("datasets"))
    return {name for card in cards for name in card.get("classes", ())}


@cache
def _default_dataset() -> Dataset:
    wanted = registry.card("suites", "default")["dataset"]
    return next(read for name, read, _ in Plugins().offers("robench_datasets") if name == wanted)()


def _logits(network: Any, frame: Frame, clouds: np.ndarray) -> torch.Tensor | None:
    """None if the network fails, as one that takes another number of points does."""
    network.frame = frame
    device = next(network.parameters(), torch.empty(0)).device
    with isolated(0, device, gradients=False):
        try:
            logits = [
                network(part) for part in torch.tensor(clouds, device=device).split(_BATCH_SIZE)
            ]
        except Exception:
            return None
    return torch.cat(logits).float().cpu()


def _beats_chance(correct: int, classes: int) -> bool:
    from scipy.special import bdtrc  # Slow to import.

    return correct > 0 and bdtrc(correct - 1, _SHAPE_COUNT, 1 / classes) < _SIGNIFICANCE_LEVEL
