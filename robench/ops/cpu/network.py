"""The CPU kernels of the network operators, for frozen layers."""

from collections.abc import Sequence

from torch import Tensor

from robench import ops
from robench.ops.cpu import functions
from robench.ops.cpu.arrays import padded, unpadded
from robench.ops.cpu.weights import folded
from robench.ops.layer import Layer
from robench.ops.rewrites import Rewrites, Split, whole_cloud_index
from robench.ops.supported import are_batches, supports_layers


@ops.linear.register("cpu")
def linear(values: Tensor, layer: Layer) -> Tensor | None:
    if not values.ndim or not supports_layers(values.shape[-1], [layer]):
        return None
    return functions.Linear.apply(values, *folded(layer), layer.slope)


@ops.transform.register("cpu")
def transform(values: Tensor, matrix: Tensor) -> Tensor | None:
    if not are_batches(values, matrix) or values.shape[2] != matrix.shape[1]:
        return None
    return functions.Transform.apply(values, matrix)


@ops.weighted_sum.register("cpu")
def weighted_sum(values: Tensor, weights: Tensor) -> Tensor | None:
    if values.ndim != 4 or weights.ndim != 4 or values.shape[:3] != weights.shape[:3]:
        return None
    return functions.WeightedSum.apply(values, weights)


@ops.linear_max_mean.register("cpu")
def linear_max_mean(values: Tensor, layer: Layer) -> Tensor | None:
    if not are_batches(values) or not supports_layers(values.shape[2], [layer]):
        return None
    return functions.MaxMean.apply(values, *folded(layer), layer.slope)


class CpuRewrites(Rewrites):
    """The four primitives on Numba. `terms` pads its results to whole panels."""

    def terms(self, layer: Layer, split: Split, *inputs: Tensor) -> list[Tensor]:
        pairs = zip(inputs, folded(layer, split), strict=True)
        return [functions.Linear.apply(values, affine, 1) for values, affine in pairs]

    def pool(
        self, values: Tensor, shift: Tensor | None, index: Tensor, slope: float, channels: int
    ) -> Tensor:
        wide = padded(values)
        shift = wide.new_zeros(*index.shape[:2], wide.shape[2]) if shift is None else shift
        return unpadded(functions.GatherMax.apply(wide, shift, index, slope), channels)

    def chain(
        self, source: Tensor, offset: Tensor, index: Tensor, layers: Sequence[Layer], pooled: bool
    ) -> Tensor:
        return _chain(source, offset, index, layers[0].slope, layers[1:], pooled)

    def chain_all(self, values: Tensor, layers: Sequence[Layer]) -> Tensor:
        source = padded(values)
        offset = source.new_zeros(len(source), 1, source.shape[2])
        return _chain(source, offset, whole_cloud_index(values), 1, layers, pooled=True).squeeze(1)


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
    return functions.Chain.apply(source, offset, index, affines, slopes, pooled)


CpuRewrites().register("cpu")
