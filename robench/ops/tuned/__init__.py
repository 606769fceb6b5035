"""The operators' tuned CPU forms, under the same names and signatures as the plain ones."""

from collections.abc import Callable
from typing import Any

from robench.ops.tuned import geometry, learning, network

FORMS: dict[str, Callable[..., Any]] = {
    form.__name__: form
    for form in (
        geometry.ball_query,
        geometry.density,
        geometry.farthest_points,
        geometry.knn,
        network.linear,
        network.linear_max_mean,
        network.transform,
        network.weighted_sum,
    )
} | network.CpuRewrites().forms()

LEARNING_FORMS: dict[str, Callable[..., Any]] = {
    form.__name__: form
    for form in (
        learning.edge_max,
        learning.group_linear,
        learning.group_max,
        learning.linear_max,
        learning.linear_max_mean,
        learning.sampled_edge_max,
    )
}
