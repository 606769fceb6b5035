"""Layer-wise relevance propagation, from a network and clouds to each layer's saliency."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import torch
from torch import Tensor

from robench import RobenchError, did_you_mean, toolkit
from robench_relevance.flow.owners import Owners
from robench_relevance.flow.tape import FusedEntry, LayerEntry, Tape, away_from_zero
from robench_relevance.flow.tracer import Tracer, naming_weights

INPUT = "input"

Weights = Literal["constant", "shared"]


@dataclass(eq=False)
class Relevance:
    """How the relevance of each cloud's class is distributed.

    Layers are in the order in which the network uses them.

    Attributes:
        classes: The class that was explained, `[B]`.
        layers: The names of all layers that have points and carry relevance, `input` first.
        coordinates: The relevance of each input coordinate, `[B, N, 3]`.
        saliency: For each layer that was asked for, the relevance of each point, `[B, N]`.
        present: Whether the point has any activation in that layer, `[B, N]`. One that sampling
            has left out does not, and its saliency is 0.
        totals: Each layer's whole relevance, `[B]`; also for the layers after global pooling.
    """

    classes: Tensor
    layers: list[str]
    coordinates: Tensor
    saliency: dict[str, Tensor] = field(default_factory=dict)
    present: dict[str, Tensor] = field(default_factory=dict)
    totals: dict[str, Tensor] = field(default_factory=dict)


def relevance(
    model: Callable[[Tensor], Any],
    points: Tensor,
    layers: Sequence[str | int] | int | None = None,
    *,
    classes: Tensor | None = None,
    epsilon: float = 0.0,
    weights: Weights = "constant",
) -> Relevance:
    """Pass a relevance of 1 from each cloud's predicted class back through the network.

    Args:
        model: A module in eval mode, or a function, that maps clouds to logits.
        points: `[B, N, 3]`.
        layers: The layers wanted, by name or by position (0 is `input`, -1 the last that has
            points). The default is all; fewer are faster.
        classes: Explain these classes `[B]`, not the predicted ones.
        epsilon: The stabiliser added to each `|z|`. With 0 the rule is taken in its limit,
            which needs no division and loses no relevance.
        weights: Whether computed weights (a T-Net's matrix, PointConv's kernels) are `constant`,
            or are `shared`: given half of the relevance, which then flows through their own layers.
    """
    points = torch.as_tensor(points)
    layers = [layers] if isinstance(layers, str | int) else layers
    if points.ndim != 3 or not points.numel():
        raise RobenchError(f"relevance takes clouds [B, N, 3], not {list(points.shape)}")
    if weights not in ("constant", "shared") or not epsilon >= 0:
        raise RobenchError("relevance: weights must be constant or shared, and epsilon at least 0")
    owners = Owners(*points.shape[:2])
    # Fused operators are far faster on the CPU, and with no stabiliser their gradient is the rule.
    tape = Tape(owners, epsilon, weights == "shared", keep_fused=not epsilon and points.is_cpu)
    with torch.inference_mode(False), torch.enable_grad():
        leaf = points.detach().clone().requires_grad_()
        tape.entries.append(LayerEntry(INPUT, leaf, owners.of_points(leaf), -1))
        start = tape.own(leaf.clone(), owners.of_points(leaf))
        with naming_weights(tape), Tracer(tape):
            logits = _checked_logits(tape, model(start))
        explained = (
            logits.argmax(1) if classes is None else torch.as_tensor(classes).to(logits.device)
        )
        chosen = logits.gather(1, explained[:, None])
        logit_gradient = 1 / away_from_zero(chosen.detach())
        reached = list(_backward(tape.entries, chosen, logit_gradient))
        names = _unique_names([entry for entry, _ in reached])
        with_points = [
            name for entry, _ in reached if _has_points(entry, owners) for name in names[entry]
        ]
        wanted = _wanted_names(with_points, layers)
        result = Relevance(explained, with_points, points.detach() * reached[0][1])
        for entry, gradient in reached:
            if layers is None or wanted & {*names[entry]}:
                parts = _layers_of(tape, entry, gradient, [name in wanted for name in names[entry]])
                for position, layer, layer_gradient in parts:
                    _add_saliency(result, names[entry][position], layer, layer_gradient, owners)
    return result


def _checked_logits(tape: Tape, output: Any) -> Tensor:
    try:
        logits = toolkit.logits_of(output, tape.owners.clouds)
    except TypeError as error:
        raise RobenchError(f"relevance needs a model that returns logits: {error}") from None
    if not logits.requires_grad or logits not in tape.owner_of:
        raise RobenchError(
            "relevance cannot follow the points to the logits: the model detaches them, is "
            "compiled or scripted, or ends in an autograd function of its own"
        )
    return logits


def _backward(
    entries: Sequence[Any], output: Tensor, gradient: Tensor
) -> Iterator[tuple[Any, Tensor]]:
    """The entries that the relevance reaches, each with its modified gradient."""
    outputs = [entry.output for entry in entries]
    gradients = torch.autograd.grad(output, outputs, gradient, allow_unused=True)
    yield from (
        (e, found) for e, found in zip(entries, gradients, strict=True) if found is not None
    )


def _has_points(entry: LayerEntry | FusedEntry, owners: Owners) -> bool:
    return (
        isinstance(entry, FusedEntry) or entry.name == INPUT or entry.rows.numel() > owners.clouds
    )


def _unique_names(entries: Sequence[LayerEntry | FusedEntry]) -> dict[object, list[str]]:
    """The names of each entry's layers. A layer's second use is `name#2`."""
    uses: Counter[str] = Counter()
    names: dict[object, list[str]] = {entry: [] for entry in entries}
    for entry in entries:
        for name in entry.names if isinstance(entry, FusedEntry) else [entry.name]:
            uses[name] += 1
            names[entry].append(name if uses[name] == 1 else f"{name}#{uses[name]}")
    return names


def _wanted_names(known: list[str], layers: Sequence[str | int] | None) -> set[str]:
    wanted = set()
    for layer in known if layers is None else layers:
        if isinstance(layer, int) and not -len(known) <= layer < len(known):
            raise RobenchError(f"no layer {layer}: the victim has {', '.join(known)}")
        if isinstance(layer, str) and layer not in known:
            raise RobenchError(f"unknown layer '{layer}' {did_you_mean(layer, known)}")
        wanted.add(known[layer] if isinstance(layer, int) else layer)
    return wanted


def _layers_of(
    tape: Tape, entry: LayerEntry | FusedEntry, gradient: Tensor, wanted: list[bool]
) -> Iterator[tuple[int, LayerEntry, Tensor]]:
    """An entry's wanted layers, as (position, layer, gradient). A fused operator is run again."""
    if isinstance(entry, LayerEntry):
        yield 0, entry, gradient
        return
    inner = replace(tape, keep_fused=False, only_operators=True, entries=[])
    with Tracer(inner):
        output = entry.call()
    chosen = [layer for layer, keep in zip(inner.entries, wanted, strict=True) if keep]
    for layer, layer_gradient in _backward(chosen, output, gradient):
        yield inner.entries.index(layer), layer, layer_gradient


def _add_saliency(
    result: Relevance, name: str, layer: LayerEntry, gradient: Tensor, owners: Owners
) -> None:
    pair = (tensor.movedim(layer.channels, -1) for tensor in (layer.output.detach(), gradient))
    by_row = torch.einsum("...c,...c->...", *pair)
    by_point = owners.sum_by_point(layer.rows, by_row)
    result.totals[name] = by_point.sum(1)
    if _has_points(layer, owners):
        result.saliency[name] = by_point
        result.present[name] = owners.sum_by_point(layer.rows, torch.ones_like(by_row)) > 0
