"""Fused kernels for the GPU, on Triton. The modules here register them as those of `cpu` do."""

from importlib.util import find_spec

from robench.base.errors import RobenchError

if not find_spec("triton"):
    raise RobenchError("ROBENCH_GPU_KERNELS=1 needs Triton: install it, or unset the variable")
