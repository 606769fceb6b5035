"""The CPU kernels for trainable layers: see `ops.quick_training`.

Each folds the batch norms into the weights, with statistics from a sample of rows. The algebra of
`rewrites` then applies, as for frozen layers.
"""

from collections.abc import Sequence
from itertools import chain

import torch
from torch import Tensor
from torch.nn import functional

from robench import ops
from robench.ops.cpu.arrays import padded, unpadded
from robench.ops.cpu.functions import GatherMax
from robench.ops.cpu.statistics import fold, sample
from robench.ops.cpu.trainable_chain import TrainableChain
from robench.ops.layer import Layer
from robench.ops.rewrites import Split, neighbour_and_self, point_and_centre, whole_cloud_index
from robench.ops.supported import (
    are_batches,
    group_inputs,
    supports_edges,
    supports_layers,
    supports_sampled_edges,
)

Folded = list[tuple[Tensor, Tensor]]


@ops.linear_max.register("cpu-training")
def linear_max(values: Tensor, *layers: Layer) -> Tensor | None:
    if not are_batches(values) or not supports_layers(values.shape[2], layers):
        return None
    folded = fold(_rows(values, *sample(*values.shape[:2])), layers)
    source = padded(values)
    offset = source.new_zeros(len(source), 1, source.shape[2])
    return _pool(source, offset, whole_cloud_index(values), folded, [1, *_slopes(layers)]).squeeze(
        1
    )


@ops.linear_max_mean.register("cpu-training")
def linear_max_mean(values: Tensor, layer: Layer) -> Tensor | None:
    if not are_batches(values) or not supports_layers(values.shape[2], [layer]):
        return None
    (affine,) = fold(_rows(values, *sample(*values.shape[:2])), [layer])
    # One cloud at a time fits in the cache.
    each = (functional.leaky_relu_(functional.linear(x, *affine), layer.slope) for x in values)
    return torch.stack([torch.cat([x.max(dim=0).values, x.mean(dim=0)]) for x in each])


@ops.edge_max.register("cpu-training")
def edge_max(features: Tensor, index: Tensor, layer: Layer) -> Tensor | None:
    if not supports_edges(features, index, layer):
        return None
    neighbour_term, point_term, _ = _first_edge_layer(features, features, index, [layer])
    pooled = GatherMax.apply(padded(neighbour_term), padded(point_term), index, layer.slope)
    return unpadded(pooled, point_term.shape[2])


@ops.sampled_edge_max.register("cpu-training")
def sampled_edge_max(
    features: Tensor, centres: Tensor, index: Tensor, *layers: Layer
) -> Tensor | None:
    if not supports_sampled_edges(features, centres, index, layers):
        return None
    neighbour_term, centre_term, rest = _first_edge_layer(features, centres, index, layers)
    return _pool(padded(neighbour_term), padded(-centre_term), index, rest, _slopes(layers))


@ops.group_max.register("cpu-training")
def group_max(
    points: Tensor, features: Tensor | None, centres: Tensor, index: Tensor, *layers: Layer
) -> Tensor | None:
    if (values := group_inputs(points, features, centres, index, layers)) is None:
        return None
    source, offset, rest = _first_layer(values, centres, index, layers)
    return _pool(padded(source), padded(offset), index, rest, _slopes(layers))


@ops.group_linear.register("cpu-training")
def group_linear(
    points: Tensor, features: Tensor | None, centres: Tensor, index: Tensor, *layers: Layer
) -> Tensor | None:
    if (values := group_inputs(points, features, centres, index, layers)) is None:
        return None
    sources, offsets, rest = _first_layer(values, centres, index, layers)
    clouds = []
    for source, offset, members in zip(sources, offsets, index, strict=True):
        rows = source.index_select(0, members.flatten()).unflatten(0, members.shape)
        rows = functional.leaky_relu_(rows - offset[:, None], layers[0].slope).flatten(0, 1)
        for affine, layer in zip(rest, layers[1:], strict=True):
            rows = functional.leaky_relu_(functional.linear(rows, *affine), layer.slope)
        clouds.append(rows)
    return torch.stack(clouds).unflatten(1, index.shape[1:])


def _first_layer(
    values: Tensor, centres: Tensor, index: Tensor, layers: Sequence[Layer]
) -> tuple[Tensor, Tensor, Folded]:
    """The first layer's terms of each point and of each centre, and the other layers."""
    cloud, group, member = sample(*index.shape)
    shift = functional.pad(_rows(centres, cloud, group), (0, values.shape[2] - 3))
    folded = fold(_rows(values, cloud, index[cloud, group, member]) - shift, layers)
    return _terms(folded, point_and_centre, values, centres)


def _first_edge_layer(
    features: Tensor, centres: Tensor, index: Tensor, layers: Sequence[Layer]
) -> tuple[Tensor, Tensor, Folded]:
    """The first layer's terms of each neighbour and of each centre, and the other layers."""
    cloud, group, member = sample(*index.shape)
    own, other = _rows(centres, cloud, group), _rows(features, cloud, index[cloud, group, member])
    folded = fold(torch.cat([other - own, own], dim=1), layers)
    return _terms(folded, neighbour_and_self, features, centres)


def _terms(
    folded: Folded, split: Split, values: Tensor, centres: Tensor
) -> tuple[Tensor, Tensor, Folded]:
    point_term, centre_term = split(*folded[0])
    return (
        functional.linear(values, *point_term),
        functional.linear(centres, *centre_term),
        folded[1:],
    )


def _pool(
    source: Tensor, offset: Tensor, index: Tensor, folded: Folded, slopes: list[float]
) -> Tensor:
    weight, *others = chain.from_iterable(folded)
    out = TrainableChain.apply(source, offset, index, slopes, padded(weight), *others)
    return functional.leaky_relu(out, slopes[-1])


def _rows(values: Tensor, cloud: Tensor, row: Tensor) -> Tensor:
    # Plain indexing would add up its gradient in an order that varies with the threads.
    return values.flatten(0, 1).index_select(0, cloud * values.shape[1] + row)


def _slopes(layers: Sequence[Layer]) -> list[float]:
    return [layer.slope for layer in layers]
