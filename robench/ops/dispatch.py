"""The choice between an operator's reference implementation and its fused kernels."""

import os
import pkgutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, update_wrapper
from importlib import import_module
from inspect import signature
from typing import Any, Generic, Literal, ParamSpec, TypeVar, get_args

import torch
from torch import Tensor
from torch.overrides import handle_torch_function, has_torch_function

from robench.ops.layer import Layer

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Kernel = TypeVar("Kernel", bound=Callable[..., Any])
Backend = Literal["cpu", "cpu-training", "gpu"]

_plain_only = ContextVar("plain_only", default=False)
_quick_training = ContextVar("quick_training", default=False)


@contextmanager
def plain() -> Iterator[None]:
    """Use only the reference operators, in plain torch, in this thread.

    Second derivatives need this, because the fused kernels have none.
    """
    token = _plain_only.set(True)
    try:
        yield
    finally:
        _plain_only.reset(token)


@contextmanager
def quick_training() -> Iterator[None]:
    """Use fused kernels for trainable layers too, in this thread, for float32 on the CPU.

    A fused operator then estimates its batch-norm statistics from a random sample of 2,048 rows.
    """
    token = _quick_training.set(True)
    try:
        yield
    finally:
        _quick_training.reset(token)


class Operator(Generic[Arguments, Result]):
    """Decorates a reference implementation, and calls a fused kernel instead where one applies.

    The reference is written in torch and other operators, and is kept as `operator.plain`.
    Kernels are added with `register`.

    A `TorchFunctionMode` sees the call as one unit. To see the operators inside it too, the mode
    enters itself again and calls `operator.plain`.
    """

    __name__: str

    def __init__(self, plain: Callable[Arguments, Result]) -> None:
        self.plain = plain
        self._parameters = list(signature(plain).parameters)
        self._kernels: dict[Backend, Callable[..., Result | None]] = {}
        update_wrapper(self, plain)

    def register(self, backend: Backend) -> Callable[[Kernel], Kernel]:
        """A decorator that makes a function this operator's kernel on a backend.

        The kernel has the reference's signature. It is called only when all tensors are float32
        (but `index`, which is int64), not empty and on one device. It returns None for inputs
        that it does not support, and then the reference runs.

        Args:
            backend: `cpu` or `gpu` for frozen layers, where only the inputs need a gradient;
                `cpu-training` for trainable layers under `quick_training()`.
        """
        if backend not in get_args(Backend):
            raise ValueError(f"unknown backend {backend!r}; choose from {get_args(Backend)}")

        def add(kernel: Kernel) -> Kernel:
            self._kernels[backend] = kernel
            return kernel

        return add

    def kernel(self, backend: Backend) -> Callable[..., Result | None] | None:
        """The kernel that is registered for a backend, if there is one."""
        _import_kernels("gpu" if backend == "gpu" else "cpu")
        return self._kernels.get(backend)

    def __call__(self, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        given = (*args, *kwargs.values())
        tensors = [value for value in given if isinstance(value, Tensor)]
        if has_torch_function(tensors):
            return handle_torch_function(self, tensors, *args, **kwargs)
        if tensors and kernels_allowed(tensors[0]) and (backend := self._backend(args, kwargs)):
            kernel = self.kernel(backend)
            if kernel and (result := kernel(*args, **kwargs)) is not None:
                return result
        return self.plain(*args, **kwargs)

    def __reduce__(self) -> str:
        return self.__name__

    def __repr__(self) -> str:
        return f"<operator {self.__name__}>"

    def _backend(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Backend | None:
        # The arguments past the named ones are layers.
        named = dict(zip(self._parameters, args, strict=False)) | kwargs
        layers = [value for value in (*args, *kwargs.values()) if isinstance(value, Layer)]
        params = [tensor for layer in layers for tensor in layer.tensors()]
        if not (device := _common_device(named, params)):
            return None
        trainable = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in params)
        frozen = not trainable and not any(layer.uses_batch_statistics for layer in layers)
        if uses_gpu_kernels(device):
            return "gpu" if frozen else None
        if frozen:
            return "cpu"
        return "cpu-training" if _quick_training.get() else None


@cache
def _import_kernels(folder: str) -> None:
    """Import every module of `ops.cpu` or `ops.gpu`, so that each registers its kernels.

    This waits until a kernel is needed, because Numba and Triton are slow to import.
    """
    package = import_module(f"robench.ops.{folder}")
    for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
        import_module(module.name)


def uses_gpu_kernels(device: torch.device) -> bool:
    """GPU kernels are opt-in. For tests, Triton's interpreter runs them on the CPU."""
    if os.environ.get("ROBENCH_GPU_KERNELS") != "1":
        return False
    interpreted = device.type == "cpu" and os.environ.get("TRITON_INTERPRET") == "1"
    return device.type == "cuda" or interpreted


def kernels_allowed(tensor: Tensor) -> bool:
    """Tracing, torch.compile, autocast and torch.func cannot see inside a kernel."""
    return not (
        torch.compiler.is_compiling()
        or _plain_only.get()
        or not (tensor.is_cpu or uses_gpu_kernels(tensor.device))
        or torch.jit.is_tracing()
        or torch.is_autocast_enabled(tensor.device.type)
        or torch._C._are_functorch_transforms_active()
    )


def _common_device(named: dict[str, Any], params: list[Tensor]) -> torch.device | None:
    """The tensors' device, if they share one, none is empty, and all have the kernels' dtypes."""
    expected = [(tensor, torch.float32) for tensor in params] + [
        (value, torch.int64 if name == "index" else torch.float32)
        for name, value in named.items()
        if isinstance(value, Tensor)
    ]
    device = expected[0][0].device if expected else None
    supported = (
        each.dtype == dtype and each.device == device and each.numel() for each, dtype in expected
    )
    return device if all(supported) else None


def allows_tf32() -> bool:
    """Whether matrix products on CUDA may round to TF32."""
    matmul = torch.backends.cuda.matmul
    try:
        return matmul.allow_tf32
    except RuntimeError:  # Torch does not read this switch once its newer one says otherwise.
        return matmul.fp32_precision == "tf32"
