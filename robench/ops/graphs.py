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

from robench.ops.dispatch import allows_tf32, kernels_allowed, uses_gpu_forms

# Recording costs several steps, so a shape must first come so many times in a row.
_PATIENCE = 3

Network = Callable[[Tensor], Tensor]


def graphed(module: nn.Module, forward: Network, points: Tensor) -> Tensor:
    """`forward(points)`, from CUDA graphs once gradient steps of one shape repeat.

    It needs `ROBENCH_GPU_KERNELS=1` and a frozen `module` in eval mode, and else simply calls
    `forward`. That may depend only on `module`, draw nothing, and never wait for the GPU.
    """
    steps = points.requires_grad and torch.is_grad_enabled() and _Recorder.suits(points)
    if not steps or has_torch_function((points,)) or not (key := _key(module, points)):
        return forward(points)
    history = _histories.setdefault(module, _History())
    history.repeats = history.repeats + 1 if key == history.latest else 1
    history.latest = key
    if history.repeats == _PATIENCE and key != history.recorded:
        history.step = history.recorded = None  # Its memory is free for the next.
        history.step, history.recorded = _Step(forward, points), key
    return _Replay.apply(points, history.step) if key == history.recorded else forward(points)


def _key(module: nn.Module, points: Tensor) -> Hashable:
    """All that a recording fixes; None if there can be none. Weights are read at each replay."""
    parts, held = list(module.modules()), list(chain(module.parameters(), module.buffers()))
    hooked = any(
        part._forward_hooks or part._forward_pre_hooks or part._backward_hooks for part in parts[1:]
    )
    if hooked or any(part.training for part in parts) or any(each.requires_grad for each in held):
        return None
    settings = (value for part in parts for value in vars(part).values())
    return (
        (points.shape, points.dtype, points.device, allows_tf32()),
        torch.are_deterministic_algorithms_enabled(),
        *map(id, parts),
        *(tensor.data_ptr() for tensor in held),
        *(value for value in settings if isinstance(value, int | float)),
    )


class _Recorder:
    """All that needs CUDA. Its graphs share memory, so that backward finds what forward left."""

    @staticmethod
    def suits(points: Tensor) -> bool:
        wanted = points.is_cuda and uses_gpu_forms(points.device) and kernels_allowed(points)
        return wanted and not torch.cuda.is_current_stream_capturing()

    def __init__(self, device: torch.device, warm_up: Callable[[], object]) -> None:
        self._pool, self._stream = torch.cuda.graph_pool_handle(), torch.cuda.Stream(device)
        # cuBLAS sets a stream up on first use, which cannot be recorded.
        torch.cuda.synchronize(device)
        with torch.cuda.stream(self._stream):
            warm_up()
        torch.cuda.synchronize(device)

    def record(self, compute: Callable[[], Tensor]) -> tuple[Tensor, Callable[[], None]]:
        """The tensor that each replay fills, and the replay."""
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
        self._to_points, self._backward = recorder.record(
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
        return self._to_points.clone()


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
