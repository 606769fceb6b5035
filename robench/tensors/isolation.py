"""Keeping one call of a plugin from affecting the next."""

import pickle
import random
from collections.abc import Iterator
from contextlib import ExitStack, chdir, contextmanager, suppress
from typing import Any

import numpy as np
import torch

# The newer switches for TF32, as far as this release of torch has them: they came with 2.9.
_PRECISIONS: list[Any] = [
    switch
    for backend in (torch.backends.cuda, torch.backends.cudnn, torch.backends.mkldnn)
    for operation in ("matmul", "conv", "rnn")
    if hasattr(switch := getattr(backend, operation, None), "fp32_precision")
]


@contextmanager
def isolated(seed: int, device: torch.device, *, gradients: bool) -> Iterator[None]:
    """Run in true float32 with the global generators seeded, then put torch's switches back."""
    with ExitStack() as stack:
        undo = stack.callback
        undo(random.setstate, random.getstate())
        undo(np.random.set_state, np.random.get_state())
        undo(torch.set_rng_state, torch.get_rng_state())
        undo(torch.set_default_dtype, torch.get_default_dtype())
        stack.enter_context(_true_float32())
        stack.enter_context(chdir("."))  # Back to this folder afterwards.
        undo(_restore_threads, torch.get_num_threads())
        stack.enter_context(torch.autocast(device.type, enabled=False))
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.set_grad_enabled(gradients))
        if device.type == "cuda":
            undo(torch.cuda.set_rng_state, torch.cuda.get_rng_state(device), device)
            with torch.cuda.device(device):
                torch.cuda.manual_seed(seed)
        random.seed(seed)
        np.random.seed(seed % 2**32)
        torch.default_generator.manual_seed(seed)
        torch.set_default_dtype(torch.float32)
        yield


@contextmanager
def _true_float32() -> Iterator[None]:
    """Torch has older and newer switches for TF32, and refuses to read the older if they differ."""
    products, convolutions = "highest", True
    with suppress(RuntimeError):
        products = torch.get_float32_matmul_precision()
    with suppress(RuntimeError):
        convolutions = torch.backends.cudnn.allow_tf32
    before = [switch.fp32_precision for switch in _PRECISIONS]
    try:
        torch.set_float32_matmul_precision("highest")
        torch.backends.cudnn.allow_tf32 = False
        for switch in _PRECISIONS:
            switch.fp32_precision = "ieee"
        yield
    finally:
        torch.set_float32_matmul_precision(products)
        torch.backends.cudnn.allow_tf32 = convolutions
        for switch, precision in zip(_PRECISIONS, before, strict=True):
            # What it inherited before, it should inherit again.
            switch.fp32_precision = "none"
            if switch.fp32_precision != precision:
                switch.fp32_precision = precision


def generators_state(device: torch.device) -> bytes:
    """It changes whenever a global generator is drawn from."""
    cuda = [torch.cuda.get_rng_state(device)] if device.type == "cuda" else []
    torchs = [state.numpy().tobytes() for state in (torch.get_rng_state(), *cuda)]
    return pickle.dumps((random.getstate(), np.random.get_state(), torchs))


def _restore_threads(count: int) -> None:
    if torch.get_num_threads() != count:
        torch.set_num_threads(count)
