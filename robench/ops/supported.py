"""Which shapes the kernels support. Others go to the reference operator, which may refuse them."""

from collections.abc import Sequence

import torch
from torch import Tensor

from robench.ops.layer import Layer

MAX_FUSED_LAYERS = 4
# Beyond these a squared length, or its inverse, leaves the range of float32.
MIN_LENGTH, MAX_LENGTH = 1e-18, 1e18
# Kernels store an argmax in a float32, which is exact up to here.
_MAX_ROWS = 1 << 24


def is_xyz(points: Tensor) -> bool:
    return points.ndim == 3 and points.shape[2] == 3


def supports_knn(queries: Tensor, points: Tensor, k: int) -> bool:
    alike = queries.ndim == points.ndim == 3 and queries.shape[::2] == points.shape[::2]
    return alike and points.shape[2] >= 3 and k >= 1


def supports_ball_query(centres: Tensor, points: Tensor, radius: float, k: int) -> bool:
    return supports_knn(centres, points, k) and is_xyz(points) and abs(radius) < MAX_LENGTH


def group_inputs(
    points: Tensor, features: Tensor | None, centres: Tensor, index: Tensor, layers: Sequence[Layer]
) -> Tensor | None:
    """The points concatenated with their features, or None if the kernels do not apply."""
    if not is_valid_index(index, points) or points.shape[2] != 3 or len(layers) < 2:
        return None
    if features is not None and features.shape[:-1] != points.shape[:-1]:
        return None
    values = points if features is None else torch.cat([points, features], dim=2)
    if centres.shape != (*index.shape[:2], 3) or not supports_layers(values.shape[2], layers):
        return None
    return values


def supports_edges(features: Tensor, index: Tensor, layer: Layer) -> bool:
    for_each_point = is_valid_index(index, features) and index.shape[1] == features.shape[1]
    return for_each_point and supports_layers(2 * features.shape[2], [layer])


def supports_sampled_edges(
    features: Tensor, centres: Tensor, index: Tensor, layers: Sequence[Layer]
) -> bool:
    if not is_valid_index(index, features) or centres.shape != (
        *index.shape[:2],
        features.shape[2],
    ):
        return False
    return len(layers) > 1 and supports_layers(2 * features.shape[2], layers)


def supports_layers(channels: int, layers: Sequence[Layer]) -> bool:
    for layer in layers:
        weight = layer.linear.weight
        if weight.shape[1:].numel() != channels or not weight.numel():
            return False
        channels = weight.shape[0]
    return 0 < len(layers) <= MAX_FUSED_LAYERS


def are_batches(*tensors: Tensor) -> bool:
    return all(
        tensor.ndim == 3 and len(tensor) == len(tensors[0]) and tensor.shape[1] <= _MAX_ROWS
        for tensor in tensors
    )


def is_valid_index(index: Tensor, values: Tensor) -> bool:
    if not are_batches(index, values) or index.shape[2] > _MAX_ROWS:
        return False
    # A check here would wait for the GPU, so its kernels check each index themselves.
    return not index.is_cpu or bool(index.numpy().view("u8").max() < values.shape[1])
