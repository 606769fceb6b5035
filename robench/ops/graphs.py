"""A frozen network's forward pass and input gradient, replayed as CUDA graphs."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from itertools import chain
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn
from torch.autograd import Function
from torch.autograd.function import once_differentiable
from torch.overrides import has_torch_function

from robench.ops.dispatch import allows_tf32, kernels_allowed, uses_gpu_kernels

# Recording costs several steps, so a shape must first come this many times in a row.
_REPEATS_BEFORE_RECORDING = 3

Network = Callable[[Tensor], Tensor]


def graphed(module: nn.Module, forward: Network, points: Tensor) -> Tensor:
    """`forward(points)`, from CUDA graphs once gradient steps of one shape repeat.

    It needs `ROBENCH_GPU_KERNELS=1` and a frozen `module` in eval mode, and otherwise just calls
    `forward`. That must depend only on `module`, be deterministic, and never wait for the GPU.
    """
    is_step = points.requires_grad and torch.is_grad_enabled() and _Recorder.can_record(points)
    if not is_step or has_torch_function((points,)) or not (key := _key(module, points)):
        return forward(points)
    history = _histories.setdefault(module, _History())
    history.repeats = history.repeats + 1 if key == history.latest else 1
    history.latest = key
    if history.repeats == _REPEATS_BEFORE_RECORDING and key != history.recorded:
        history.step = history.recorded = None  # Free the old graph first.
        history.step, history.recorded = _Step(forward, points), key
    return _Replay.apply(points, history.step) if key == history.recorded else forward(points)


def _key(module: nn.Module, points: Tensor) -> Hashable:
    """What a recorded graph depends on, or None if none can be recorded. Weights may change."""
    modules, params = list(module.modules()), list(chain(module.parameters(), module.buffers()))
    hooked = any(
        each._forward_hooks or each._forward_pre_hooks or each._backward_hooks
        for each in modules[1:]
    )
    is_training = any(each.training for each in modules)
    if hooked or is_training or any(each.requires_grad for each in params):
        return None
    settings = (value for each in modules for value in vars(each).values())
    return (
        (points.shape, points.dtype, points.device, allows_tf32()),
        torch.are_deterministic_algorithms_enabled(),
        *map(id, modules),
        *(tensor.data_ptr() for tensor in params),
        *(value for value in settings if isinstance(value, int | float)),
    )


class _Recorder:
    """Records CUDA graphs in one memory pool, so that backward finds the activations."""

    @staticmethod
    def can_record(points: Tensor) -> bool:
        wanted = points.is_cuda and uses_gpu_kernels(points.device) and kernels_allowed(points)
        return wanted and not torch.cuda.is_current_stream_capturing()

    def __init__(self, device: torch.device, warm_up: Callable[[], object]) -> None:
        self._pool, self._stream = torch.cuda.graph_pool_handle(), torch.cuda.Stream(device)
        # cuBLAS sets a stream up on first use, which cannot be recorded.
        torch.cuda.synchronize(device)
        with torch.cuda.stream(self._stream):
            warm_up()
        torch.cuda.synchronize(device)

    def record(self, compute: Callable[[], Tensor]) -> tuple[Tensor, Callable[[], None]]:
        """The output tensor, and a function that replays the graph to fill it."""
        graph = torch.cuda.CUDAGraph()
        with (
            torch.cuda.device(self._stream.device),
            torch.cuda.graph(graph, self._pool, self._stream),
        ):
            result = compute()
        return result, graph.replay


class _Step:
    """The two graphs, and the tensors that they read and write."""

    def __init__(self, forward: Network, points: Tensor) -> None:
        trial, leaf = (points.detach().clone().requires_grad_() for _ in range(2))
        recorder = _Recorder(
            points.device, lambda: torch.autograd.grad(forward(trial).sum(), trial)
        )
        logits, self._forward = recorder.record(lambda: forward(leaf))
        grad = torch.zeros_like(logits)
        # With the graph retained, backward overwrites nothing that it would need a second time.
        self._grad_points, self._backward = recorder.record(
            lambda: torch.autograd.grad(logits, leaf, grad, retain_graph=True)[0]
        )
        self._points, self._logits, self._grad = leaf.detach(), logits, grad
        self._holder: object = None

    def forward(self, points: Tensor, caller: object) -> Tensor:
        self._points.copy_(points)
        self._forward()
        self._holder = caller
        return self._logits.detach().clone()

    def backward(self, points: Tensor, grad: Tensor, caller: object) -> Tensor:
        # A later call has overwritten the activations, as when draws are averaged.
        if self._holder is not caller:
            self.forward(points, caller)
        self._grad.copy_(grad)
        self._backward()
        return self._grad_points.clone()


class _Replay(Function):
    @staticmethod
    def forward(ctx: Any, points: Tensor, step: _Step) -> Tensor:
        ctx.step, ctx.caller, ctx.points = step, object(), points.detach().clone()
        return step.forward(points, ctx.caller)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Any:
        return ctx.step.backward(ctx.points, grad, ctx.caller), None


@dataclass
class _History:
    latest: Hashable = None
    repeats: int = 0
    recorded: Hashable = None
    step: _Step | None = None


# Kept apart from the module, so that a copy of it shares no graph.
_histories: WeakKeyDictionary[nn.Module, _History] = WeakKeyDictionary()
