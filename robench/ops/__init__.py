"""Point-cloud operators: batched, channels last, on any device.

Each operator has a reference implementation in plain torch. Most also have a fused kernel, which
runs instead for float32 tensors on the CPU when the layers are frozen. `plain()` turns the kernels
off, and `quick_training()` uses them for trainable layers too. On CUDA the reference operators
run, unless `ROBENCH_GPU_KERNELS=1` turns the Triton kernels on. To add an operator, see `Operator`.
"""

from robench.ops import geometry, network
from robench.ops.dispatch import Operator, plain, quick_training
from robench.ops.geometry import *  # noqa: F403
from robench.ops.graphs import graphed
from robench.ops.layer import Layer
from robench.ops.network import *  # noqa: F403

__all__ = ["Layer", "Operator", "graphed", "plain", "quick_training"]
__all__ += geometry.__all__
__all__ += network.__all__
