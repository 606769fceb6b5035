"""Which shapes the kernels cover. The plain forms take the rest, or raise the error."""

from collections.abc import Sequence

import torch
from torch import Tensor

from robench.ops.layer import Layer

DEEPEST_CHAIN = 4
# Beyond these a squared length, or its inverse, leaves the range of float32.
SHORTEST, LONGEST = 1e-18, 1e18
# Kernels keep a winner's row number in a float32.
_MOST_ROWS = 1 << 24


def in_space(points: Tensor) -> bool:
    return points.ndim == 3 and points.shape[2] == 3


def fits_knn(queries: Tensor, points: Tensor, k: int) -> bool:
    alike = queries.ndim == points.ndim == 3 and queries.shape[::2] == points.shape[::2]
    return alike and points.shape[2] >= 3 and k >= 1


def fits_balls(centres: Tensor, points: Tensor, radius: float, k: int) -> bool:
    return fits_knn(centres, points, k) and in_space(points) and abs(radius) < LONGEST


def group_inputs(
    points: Tensor, features: Tensor | None, centres: Tensor, index: Tensor, layers: Sequence[Layer]
) -> Tensor | None:
    """Each point with its features, if the kernels cover these groups."""
    if not picks_from(index, points) or points.shape[2] != 3 or len(layers) < 2:
        return None
    if features is not None and features.shape[:-1] != points.shape[:-1]:
        return None
    values = points if features is None else torch.cat([points, features], dim=2)
    if centres.shape != (*index.shape[:2], 3) or not fits(values.shape[2], layers):
        return None
    return values


def fits_edges(features: Tensor, index: Tensor, layer: Layer) -> bool:
    for_each_point = picks_from(index, features) and index.shape[1] == features.shape[1]
    return for_each_point and fits(2 * features.shape[2], [layer])


def fits_sampled_edges(
    features: Tensor, centres: Tensor, index: Tensor, layers: Sequence[Layer]
) -> bool:
    if not picks_from(index, features) or centres.shape != (*index.shape[:2], features.shape[2]):
        return False
    return len(layers) > 1 and fits(2 * features.shape[2], layers)


def fits(channels: int, layers: Sequence[Layer]) -> bool:
    for layer in layers:
        weight = layer.linear.weight
        if weight.shape[1:].numel() != channels or not weight.numel():
            return False
        channels = weight.shape[0]
    return 0 < len(layers) <= DEEPEST_CHAIN


def are_clouds(*tensors: Tensor) -> bool:
    return all(
        tensor.ndim == 3 and len(tensor) == len(tensors[0]) and tensor.shape[1] <= _MOST_ROWS
        for tensor in tensors
    )


def picks_from(index: Tensor, values: Tensor) -> bool:
    if not are_clouds(index, values) or index.shape[2] > _MOST_ROWS:
        return False
    # To ask a GPU would be a round trip, so its kernels check each index themselves.
    return not index.is_cpu or bool(index.numpy().view("u8").max() < values.shape[1])
