"""Tuned forms of the network operators.

Each returns None for what its kernels do not cover, misfitting shapes and indices included. The
plain form then does the work, or raises the error.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from robench.ops.layer import Layer
from robench.ops.tuned import gradients
from robench.ops.tuned.arrays import padded
from robench.ops.tuned.weights import folded, neighbour_and_self, point_and_centre

# Kernels keep a winner's row number in a float32.
_MOST_ROWS = 1 << 24


def linear(values: Tensor, layer: Layer) -> Tensor | None:
    if not values.ndim or not fits(values.shape[-1], [layer]):
        return None
    return gradients.Linear.apply(values, *folded(layer), layer.slope)


def transform(values: Tensor, matrix: Tensor) -> Tensor | None:
    if not are_clouds(values, matrix) or values.shape[2] != matrix.shape[1]:
        return None
    return gradients.Transform.apply(values, matrix)


def weighted_sum(values: Tensor, weights: Tensor) -> Tensor | None:
    if values.ndim != 4 or weights.ndim != 4 or values.shape[:3] != weights.shape[:3]:
        return None
    return gradients.WeightedSum.apply(values, weights)


def gather_max(values: Tensor, index: Tensor) -> Tensor | None:
    if not _picks_from(index, values):
        return None
    wide = padded(values)
    shift = wide.new_zeros(*index.shape[:2], wide.shape[2])
    return narrowed(gradients.GatherMax.apply(wide, shift, index, 1), values.shape[2])


def max_pool(values: Tensor) -> Tensor | None:
    if values.ndim < 2:
        return None
    groups = values.reshape(-1, *values.shape[-2:])
    everything = torch.arange(groups.shape[1], device="cpu").expand(len(groups), 1, -1)
    pooled = gather_max(groups, everything)
    return None if pooled is None else pooled.reshape(*values.shape[:-2], -1)


def edge_max(features: Tensor, index: Tensor, layer: Layer) -> Tensor | None:
    if not fits_edges(features, index, layer):
        return None
    affines = folded(layer, neighbour_and_self)
    terms = (padded(gradients.Linear.apply(features, affine, 1)) for affine in affines)
    return narrowed(gradients.GatherMax.apply(*terms, index, layer.slope), affines[0].outputs)


def sampled_edge_max(
    features: Tensor, centres: Tensor, index: Tensor, *layers: Layer
) -> Tensor | None:
    if not fits_sampled_edges(features, centres, index, layers):
        return None
    of_neighbour, of_centre = folded(layers[0], neighbour_and_self)
    source = padded(gradients.Linear.apply(features, of_neighbour, 1))
    offset = padded(-gradients.Linear.apply(centres, of_centre, 1))
    return _chain(source, offset, index, layers[0].slope, layers[1:], pooled=True)


def linear_max(values: Tensor, *layers: Layer) -> Tensor | None:
    if not are_clouds(values) or not fits(values.shape[2], layers):
        return None
    source = padded(values)
    everything = torch.arange(values.shape[1], device="cpu").expand(len(values), 1, -1)
    offset = source.new_zeros(len(source), 1, source.shape[2])
    return _chain(source, offset, everything, 1, layers, pooled=True).squeeze(1)


def linear_max_mean(values: Tensor, layer: Layer) -> Tensor | None:
    if not are_clouds(values) or not fits(values.shape[2], [layer]):
        return None
    return gradients.MaxMean.apply(values, *folded(layer), layer.slope)


def group_linear(
    points: Tensor, features: Tensor | None, centres: Tensor, index: Tensor, *layers: Layer
) -> Tensor | None:
    return _group_chain(points, features, centres, index, layers, pooled=False)


def group_max(
    points: Tensor, features: Tensor | None, centres: Tensor, index: Tensor, *layers: Layer
) -> Tensor | None:
    return _group_chain(points, features, centres, index, layers, pooled=True)


def _group_chain(
    points: Tensor,
    features: Tensor | None,
    centres: Tensor,
    index: Tensor,
    layers: Sequence[Layer],
    pooled: bool,
) -> Tensor | None:
    if (values := group_inputs(points, features, centres, index, layers)) is None:
        return None
    # The first layer is linear, so it runs once for each point, not once for each neighbour.
    of_point, of_centre = folded(layers[0], point_and_centre)
    source = gradients.Linear.apply(values, of_point, 1)
    offset = gradients.Linear.apply(centres, of_centre, 1)
    return _chain(source, offset, index, layers[0].slope, layers[1:], pooled)


def _chain(
    source: Tensor,
    offset: Tensor,
    index: Tensor,
    first_slope: float,
    layers: Sequence[Layer],
    pooled: bool,
) -> Tensor:
    affines = [folded(layer)[0] for layer in layers]
    slopes = [first_slope, *(layer.slope for layer in layers)]
    out = gradients.Chain.apply(source, offset, index, affines, slopes, pooled)
    # An activation never decreases, so it can follow the maximum.
    return functional.leaky_relu(out, slopes[-1]) if pooled else out


def group_inputs(
    points: Tensor, features: Tensor | None, centres: Tensor, index: Tensor, layers: Sequence[Layer]
) -> Tensor | None:
    """Each point with its features, if the kernels cover these groups."""
    if not _picks_from(index, points) or points.shape[2] != 3 or len(layers) < 2:
        return None
    if features is not None and features.shape[:-1] != points.shape[:-1]:
        return None
    values = points if features is None else torch.cat([points, features], dim=2)
    if centres.shape != (*index.shape[:2], 3) or not fits(values.shape[2], layers):
        return None
    return values


def fits_edges(features: Tensor, index: Tensor, layer: Layer) -> bool:
    for_each_point = _picks_from(index, features) and index.shape[1] == features.shape[1]
    return for_each_point and fits(2 * features.shape[2], [layer])


def fits_sampled_edges(
    features: Tensor, centres: Tensor, index: Tensor, layers: Sequence[Layer]
) -> bool:
    if not _picks_from(index, features) or centres.shape != (*index.shape[:2], features.shape[2]):
        return False
    return len(layers) > 1 and fits(2 * features.shape[2], layers)


def narrowed(values: Tensor, channels: int) -> Tensor:
    return values if values.shape[2] == channels else values[..., :channels].contiguous()


def fits(channels: int, layers: Sequence[Layer]) -> bool:
    for layer in layers:
        weight = layer.linear.weight
        if weight.shape[1:].numel() != channels or not weight.numel():
            return False
        channels = weight.shape[0]
    return 0 < len(layers) <= gradients.DEEPEST_CHAIN


def are_clouds(*tensors: Tensor) -> bool:
    return all(
        tensor.ndim == 3 and len(tensor) == len(tensors[0]) and tensor.shape[1] <= _MOST_ROWS
        for tensor in tensors
    )


def _picks_from(index: Tensor, values: Tensor) -> bool:
    if not are_clouds(index, values) or index.shape[2] > _MOST_ROWS:
        return False
    lowest, highest = torch.aminmax(index)
    return int(lowest) >= 0 and int(highest) < values.shape[1]
