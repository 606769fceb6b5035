"""The choice between an operator's plain and tuned forms."""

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
        # The arguments past the named ones are layers.
        named = dict(zip(self._parameters, args, strict=False)) | kwargs
        layers = [value for value in given if isinstance(value, Layer)]
        if _kernels_allowed() and _suits_kernels(named, layers) and (form := self._form(layers)):
            result = form(*args, **kwargs)
            if result is not None:
                return result
        return self.plain(*args, **kwargs)

    def __reduce__(self) -> str:
        return self.__name__

    def __repr__(self) -> str:
        return f"robench.ops.{self.__name__}"

    def _form(self, layers: list[Layer]) -> Callable[..., Any] | None:
        frozen = all(map(_is_frozen, layers))
        if not frozen and not _quick_training.get():
            return None
        from robench.ops import tuned  # Numba is slow to import.

        return (tuned.FORMS if frozen else tuned.LEARNING_FORMS).get(self.__name__)


def _kernels_allowed() -> bool:
    """Kernels are opaque to whatever traces, transforms or recasts torch's operations."""
    return not (
        torch.compiler.is_compiling()
        or _plain_only.get()
        or torch.jit.is_tracing()
        or torch.is_autocast_enabled("cpu")
        or torch._C._are_functorch_transforms_active()
    )


def _suits_kernels(named: dict[str, Any], layers: list[Layer]) -> bool:
    return all(
        _is_ordinary(value, torch.int64 if name == "index" else torch.float32)
        for name, value in named.items()
        if isinstance(value, Tensor)
    ) and all(_is_ordinary(held, torch.float32) for layer in layers for held in layer.tensors())


def _is_ordinary(tensor: Tensor, dtype: torch.dtype) -> bool:
    return tensor.is_cpu and tensor.dtype == dtype and tensor.numel() > 0


def _is_frozen(layer: Layer) -> bool:
    learns = torch.is_grad_enabled() and any(held.requires_grad for held in layer.tensors())
    return not learns and not layer.uses_batch_statistics
