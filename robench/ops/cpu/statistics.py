"""Batch norms in training mode, folded into their layers from a sample of rows."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from robench.ops.layer import Layer

SAMPLED_ROWS = 2048


def sample(*shape: int) -> tuple[Tensor, ...]:
    """Random positions in an array of a shape, as an index for each axis. All, if it is small."""
    count = torch.Size(shape).numel()
    if count <= SAMPLED_ROWS:
        return torch.unravel_index(torch.arange(count, device="cpu"), shape)
    return torch.unravel_index(torch.randint(count, (SAMPLED_ROWS,), device="cpu"), shape)


def fold(rows: Tensor, layers: Sequence[Layer]) -> list[tuple[Tensor, Tensor]]:
    """Each layer's weight and bias under the statistics of `rows`, differentiable in both."""
    folded = []
    for depth, layer in enumerate(layers, 1):
        folded.append(layer.folded(_statistics(rows, layer)))
        if depth < len(layers):
            rows = functional.leaky_relu_(functional.linear(rows, *folded[-1]), layer.slope)
    return folded


def _statistics(rows: Tensor, layer: Layer) -> tuple[Tensor, Tensor] | None:
    """The mean and variance before the norm, from those of the input, which is narrower."""
    if layer.norm is None or not layer.uses_batch_statistics:
        return None
    weight, centre = layer.weight, rows.mean(dim=0)
    centred = rows - centre
    covariance = centred.T @ centred / len(rows)
    mean = functional.linear(centre, weight, layer.linear.bias)
    variance = (weight @ covariance * weight).sum(dim=1).clamp(min=0)
    _track(layer.norm, mean.detach(), variance.detach() * len(rows) / max(1, len(rows) - 1))
    return mean, variance


def _track(norm: nn.BatchNorm1d, mean: Tensor, variance: Tensor) -> None:
    if norm.running_mean is None or norm.running_var is None or norm.num_batches_tracked is None:
        return
    batches = int(norm.num_batches_tracked.add_(1))
    share = 1 / batches if norm.momentum is None else norm.momentum
    norm.running_mean.lerp_(mean, share)
    norm.running_var.lerp_(variance, share)
