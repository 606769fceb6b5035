"""The operators' Triton forms, under the same names and signatures as the plain ones."""

from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

from robench.base.errors import RobenchError

if not find_spec("triton"):
    raise RobenchError("ROBENCH_GPU_KERNELS=1 needs Triton: install it, or unset the variable")

from robench.ops.gpu import geometry, network

FORMS: dict[str, Callable[..., Any]] = {
    form.__name__: form for form in (geometry.ball_query, geometry.farthest_points, geometry.knn)
} | network.GpuRewrites().forms()
