"""Launching a Triton kernel."""

from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor


def launch(kernel: Any, grid: tuple[int, ...], *args: Any, **settings: Any) -> None:
    """Run on the device of the first argument. Outputs must be contiguous; inputs are made so."""
    dense = [arg.detach().contiguous() if isinstance(arg, Tensor) else arg for arg in args]
    with torch.cuda.device(args[0].device) if args[0].is_cuda else nullcontext():
        kernel[grid](*dense, **settings)
