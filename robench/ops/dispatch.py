"""The choice between an operator's plain and tuned forms."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import update_wrapper
from inspect import signature
from typing import Any, Generic, ParamSpec, TypeVar

import torch
from torch import Tensor
from torch.overrides import handle_torch_function, has_torch_function

from robench.ops.layer import Layer

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_plain_only = ContextVar("plain_only", default=False)
_quick_training = ContextVar("quick_training", default=False)


@contextmanager
def plain() -> Iterator[None]:
    """Use only the plain torch forms, in this thread. Second derivatives need them."""
    token = _plain_only.set(True)
    try:
        yield
    finally:
        _plain_only.reset(token)


@contextmanager
def quick_training() -> Iterator[None]:
    """Use kernels for layers that learn too, in this thread, for float32 on the CPU.

    A fused operator then takes its batch statistics from a random sample of 2,048 rows.
    """
    token = _quick_training.set(True)
    try:
        yield
    finally:
        _quick_training.reset(token)


class Operator(Generic[Arguments, Result]):
    """Decorates a plain form, and calls the tuned form of the same name where that applies.

    A `TorchFunctionMode` sees the call as one unit. To see the operators inside it too, the mode
    enters itself again and calls `operator.plain`.
    """

    __name__: str

    def __init__(self, plain: Callable[Arguments, Result]) -> None:
        self.plain = plain
        self._parameters = list(signature(plain).parameters)
        update_wrapper(self, plain)

    def __call__(self, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        given = (*args, *kwargs.values())
        tensors = [value for value in given if isinstance(value, Tensor)]
        if has_torch_function(tensors):
            return handle_torch_function(self, tensors, *args, **kwargs)
        if tensors and kernels_allowed(tensors[0]) and (form := self._form(args, kwargs)):
            result = form(*args, **kwargs)
            if result is not None:
                return result
        return self.plain(*args, **kwargs)

    def __reduce__(self) -> str:
        return self.__name__

    def __repr__(self) -> str:
        return f"robench.ops.{self.__name__}"

    def _form(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Callable[..., Any] | None:
        # The arguments past the named ones are layers.
        named = dict(zip(self._parameters, args, strict=False)) | kwargs
        layers = [value for value in (*args, *kwargs.values()) if isinstance(value, Layer)]
        held = [tensor for layer in layers for tensor in layer.tensors()]
        if not (device := _ordinary_device(named, held)):
            return None
        learns = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in held)
        frozen = not learns and not any(layer.uses_batch_statistics for layer in layers)
        # Triton and Numba are slow to import.
        if uses_gpu_forms(device):
            from robench.ops import gpu

            return gpu.FORMS.get(self.__name__) if frozen else None
        if not frozen and not _quick_training.get():
            return None
        from robench.ops import tuned

        return (tuned.FORMS if frozen else tuned.LEARNING_FORMS).get(self.__name__)


def uses_gpu_forms(device: torch.device) -> bool:
    """They are opt-in. Triton's interpreter runs them on the CPU, for tests."""
    if os.environ.get("ROBENCH_GPU_KERNELS") != "1":
        return False
    interpreted = device.type == "cpu" and os.environ.get("TRITON_INTERPRET") == "1"
    return device.type == "cuda" or interpreted


def kernels_allowed(tensor: Tensor) -> bool:
    """Kernels are opaque to whatever traces, transforms or recasts torch's operations."""
    return not (
        torch.compiler.is_compiling()
        or _plain_only.get()
        or not (tensor.is_cpu or uses_gpu_forms(tensor.device))
        or torch.jit.is_tracing()
        or torch.is_autocast_enabled(tensor.device.type)
        or torch._C._are_functorch_transforms_active()
    )


def _ordinary_device(named: dict[str, Any], held: list[Tensor]) -> torch.device | None:
    """Where the tensors are, if that is one place and all have the kernels' number types."""
    expected = [(tensor, torch.float32) for tensor in held] + [
        (value, torch.int64 if name == "index" else torch.float32)
        for name, value in named.items()
        if isinstance(value, Tensor)
    ]
    device = expected[0][0].device if expected else None
    suit = (
        each.dtype == dtype and each.device == device and each.numel() for each, dtype in expected
    )
    return device if all(suit) else None


def allows_tf32() -> bool:
    """Whether matrix products on CUDA may round to TF32."""
    matmul = torch.backends.cuda.matmul
    try:
        return matmul.allow_tf32
    except RuntimeError:  # Torch does not read this switch once its newer one says otherwise.
        return matmul.fp32_precision == "tf32"
