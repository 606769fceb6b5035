"""From a victim's options to its network, with weights."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import torch

import robench
from robench import checkpoints, registry
from robench_victims.parts import Classifier

Network = TypeVar("Network", bound=Classifier)


def open_checkpoint(
    name: str, weights: Path | None, classes: Sequence[str], public: str = ""
) -> checkpoints.Checkpoint | None:
    """The checkpoint in `weights`. Without it, the shipped one, or None when training.

    `public` says where to get weights, for a victim that ships none.
    """
    if weights is None and classes:
        return None
    if weights is not None and str(weights) != "shipped":
        return checkpoints.load(weights)
    if name not in registry.names("checkpoints"):
        raise robench.RobenchError(
            f"no weights ship for {name}: give {name}:weights=FILE, with the checkpoint of "
            f"{public}, or one from `robench train -v {name} -d DATASET --out FILE.safetensors`"
        )
    return checkpoints.shipped(name)


def renamed(
    checkpoint: checkpoints.Checkpoint | None, patterns: Mapping[str, str]
) -> checkpoints.Checkpoint | None:
    """The checkpoint under other keys: each pattern, at the start of a key, is replaced."""
    if checkpoint is None:
        return None
    tensors = checkpoint.tensors
    for old, new in patterns.items():
        tensors = {re.sub(f"^{old}", new, key): value for key, value in tensors.items()}
    return replace(checkpoint, tensors=tensors)


def has_shape(checkpoint: checkpoints.Checkpoint | None, key: str, *shape: int) -> bool:
    """Whether a tensor's shape starts so. It tells the forms of an architecture apart."""
    tensor = checkpoint.tensors.get(key) if checkpoint else None
    return tensor is not None and tensor.shape[: len(shape)] == shape


def build_victim(
    build: Callable[[int], Network],
    checkpoint: checkpoints.Checkpoint | None,
    classes: Sequence[str],
    up: checkpoints.Axis | None,
    mirrored: bool | None,
    scale: float | None,
    last: str = "fc3",
) -> Network:
    """A network to train on `classes`. Without any, the checkpoint's own, ready to be attacked."""
    if checkpoint is None:
        network = build(len(classes))
        network.classes = classes
        network.frame = robench.Frame(up or "z", scale or 1.0, bool(mirrored))
        return network
    count = checkpoint.class_count(f"{last}.weight")
    # The initial weights are thrown away, so they should not advance the caller's generator.
    with torch.random.fork_rng(devices=[]):
        trained = build(count)
    checkpoint.restore(trained)
    trained.eval().requires_grad_(False)
    name = checkpoint.path.name
    checkpoints.infer_frame(
        trained, count, name, recorded=checkpoint.frame, up=up, mirrored=mirrored, scale=scale
    )
    if not classes:
        return trained
    network = build(len(classes))
    network.classes, network.frame = classes, trained.frame
    _with_new_head(replace(checkpoint, classes=trained.classes), network, last).restore(network)
    return network


def _with_new_head(
    checkpoint: checkpoints.Checkpoint, network: Classifier, last: str
) -> checkpoints.Checkpoint:
    """The checkpoint with a new last layer, which keeps the rows of the classes that both have."""
    count, classes = checkpoint.class_count(f"{last}.weight"), network.classes
    known = checkpoint.classes or (classes if len(classes) == count else ())
    new_rows = [row for row, name in enumerate(classes) if name in known]
    old_rows = [known.index(classes[row]) for row in new_rows]
    tensors = dict(checkpoint.tensors)
    for key, fresh in network.get_submodule(last).state_dict(prefix=f"{last}.").items():
        rows = tensors[key][old_rows].to(fresh.dtype)
        tensors[key] = fresh.clone()
        tensors[key][new_rows] = rows
    return replace(checkpoint, tensors=tensors, classes=classes)
