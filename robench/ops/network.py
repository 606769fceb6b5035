"""The reference operators that networks are built from.

The fused ones are written in terms of the simple ones, and every layer goes through `linear`.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from robench.ops.dispatch import Operator
from robench.ops.geometry import gather
from robench.ops.layer import Layer

__all__ = [
    "attend",
    "edge_max",
    "edges",
    "gather_max",
    "group",
    "group_linear",
    "group_max",
    "linear",
    "linear_max",
    "linear_max_mean",
    "max_pool",
    "sampled_edge_max",
    "transform",
    "weighted_sum",
]


@Operator
def linear(values: Tensor, layer: Layer) -> Tensor:
    """One layer, with its norm and activation: `[..., C]` gives `[..., C']`."""
    rows = values.reshape(-1, values.shape[-1])
    weight = layer.weight
    # Fold the norm in only where the weights are smaller than the output.
    if layer.uses_batch_statistics or len(rows) < weight.shape[1]:
        rows = functional.linear(rows, weight, layer.linear.bias)
        rows = rows if layer.norm is None else layer.norm(rows)
    else:
        rows = functional.linear(rows, *layer.folded())
    if layer.slope != 1:
        rows = functional.leaky_relu_(rows, layer.slope) if layer.slope else rows.relu_()
    return rows.view(*values.shape[:-1], len(weight))


@Operator
def max_pool(values: Tensor) -> Tensor:
    """Each channel's maximum: `[..., K, C]` gives `[..., C]`. Only one row gets its gradient."""
    return values.max(dim=-2).values


@Operator
def group(points: Tensor, features: Tensor | None, centres: Tensor, index: Tensor) -> Tensor:
    """Each neighbour's offset from its centre, then its features: `[B, S, K, 3 + C]`.

    `index` `[B, S, K]` picks, for each of the `centres` `[B, S, 3]`, rows of `points` `[B, N, 3]`
    and of `features` `[B, N, C]`.
    """
    offsets = gather(points, index) - centres[:, :, None]
    return offsets if features is None else torch.cat([offsets, gather(features, index)], dim=3)


@Operator
def edges(features: Tensor, index: Tensor, centres: Tensor | None = None) -> Tensor:
    """`[f_j - f_i, f_i]` for each neighbour `j` of each point `i`: `[B, N, K, 2C]`.

    With `centres` `[B, S, C]`, the `f_i` are those, and the result is `[B, S, K, 2C]`.
    """
    own = (features if centres is None else centres)[:, :, None].expand(*index.shape, -1)
    return torch.cat([gather(features, index) - own, own], dim=3)


@Operator
def transform(values: Tensor, matrix: Tensor) -> Tensor:
    """Each cloud `[B, N, C]` times its own matrix `[B, C, C']`."""
    return torch.bmm(values, matrix)


@Operator
def weighted_sum(values: Tensor, weights: Tensor) -> Tensor:
    """Sums of `values` `[B, S, K, C]` weighted by `weights` `[B, S, K, M]`: `[B, S, C, M]`."""
    return values.mT @ weights


@Operator
def attend(values: Tensor, keys: Tensor) -> Tensor:
    """PCT's self-attention: `values` `[B, N, C]` mixed by the similarity of `keys` `[B, N, D]`.

    As in PCT, the attention matrix is normalised by a softmax along one axis, and then by its sum
    along the other.
    """
    scores = keys @ keys.mT
    # Smaller weights vanish in the sums, and would be slow subnormal numbers.
    weights = (scores - scores.detach().amax(dim=2, keepdim=True)).clamp(min=-60).softmax(dim=2)
    return weights.mT @ values / (weights.sum(dim=1)[..., None] + 1e-9)


@Operator
def gather_max(values: Tensor, index: Tensor) -> Tensor:
    """Each channel's maximum over a group: `[B, N, C]` and `[B, S, K]` give `[B, S, C]`."""
    return max_pool(gather(values, index))


@Operator
def linear_max(values: Tensor, *layers: Layer) -> Tensor:
    """Layers, then the maximum over the points: `[B, N, C]` gives `[B, C']`."""
    return max_pool(apply_layers(values, layers))


@Operator
def linear_max_mean(values: Tensor, layer: Layer) -> Tensor:
    """A layer, then the maximum and the mean over the points: `[B, N, C]` gives `[B, 2C']`."""
    values = linear(values, layer)
    return torch.cat([max_pool(values), values.mean(dim=1)], dim=1)


@Operator
def group_linear(
    points: Tensor, features: Tensor | None, centres: Tensor, index: Tensor, *layers: Layer
) -> Tensor:
    """`group`, then layers: `[B, S, K, C']`."""
    return apply_layers(group(points, features, centres, index), layers)


@Operator
def group_max(
    points: Tensor, features: Tensor | None, centres: Tensor, index: Tensor, *layers: Layer
) -> Tensor:
    """A set abstraction: `group`, layers, then the maximum over each group: `[B, S, C']`."""
    return max_pool(apply_layers(group(points, features, centres, index), layers))


@Operator
def edge_max(features: Tensor, index: Tensor, layer: Layer) -> Tensor:
    """EdgeConv: `edges`, a layer, then the maximum over the neighbours: `[B, N, C']`."""
    return max_pool(linear(edges(features, index), layer))


@Operator
def sampled_edge_max(features: Tensor, centres: Tensor, index: Tensor, *layers: Layer) -> Tensor:
    """`edges` to sampled `centres` `[B, S, C]`, layers, then each group's maximum: `[B, S, C']`."""
    return max_pool(apply_layers(edges(features, index, centres), layers))


def apply_layers(values: Tensor, layers: Sequence[Layer]) -> Tensor:
    """Apply the layers in order."""
    for layer in layers:
        values = linear(values, layer)
    return values
