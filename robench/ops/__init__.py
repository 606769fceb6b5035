"""Point-cloud operators: batched, channels last, on any device.

Each has a plain torch form, which trains. A tuned form takes over for float32 tensors on the CPU
when the layers are frozen; `plain()` turns that off, and `quick_training()` extends it to layers
that learn. On CUDA the plain forms run, unless `ROBENCH_GPU_KERNELS=1` asks for Triton's.
"""

from robench.ops.dispatch import Operator, plain, quick_training
from robench.ops.geometry import ball_query, density, farthest_points, gather, knn, nearest
from robench.ops.graphs import graphed
from robench.ops.layer import Layer
from robench.ops.network import (
    attend,
    edge_max,
    edges,
    gather_max,
    group,
    group_linear,
    group_max,
    linear,
    linear_max,
    linear_max_mean,
    max_pool,
    sampled_edge_max,
    transform,
    weighted_sum,
)

__all__ = [
    "Layer",
    "Operator",
    "attend",
    "ball_query",
    "density",
    "edge_max",
    "edges",
    "farthest_points",
    "gather",
    "gather_max",
    "graphed",
    "group",
    "group_linear",
    "group_max",
    "knn",
    "linear",
    "linear_max",
    "linear_max_mean",
    "max_pool",
    "nearest",
    "plain",
    "quick_training",
    "sampled_edge_max",
    "transform",
    "weighted_sum",
]
