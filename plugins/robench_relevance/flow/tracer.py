"""Intercepting the operations of a forward pass, to apply their relevance rules."""

import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import BackwardCFunction
from torch.nn.modules.module import register_module_forward_pre_hook
from torch.overrides import TorchFunctionMode

from robench import ops
from robench_relevance.flow import operator_rules, torch_rules
from robench_relevance.flow.tape import Call, FusedEntry, Tape, tensors_in


class Tracer(TorchFunctionMode):
    """While active, it runs each operation by its rule, and records layers on the tape."""

    def __init__(self, tape: Tape) -> None:
        super().__init__()
        self._tape = tape

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        tracked = list(filter(self._is_tracked, tensors_in([*args, *kwargs.values()])))
        if not tracked or not torch.is_grad_enabled():
            return func(*args, **kwargs)
        call = Call(_name_of(func), func, tuple(args), kwargs, tracked)
        if isinstance(func, ops.Operator):
            return self._operator(func, call)
        return torch_rules.RULES.get(call.name, torch_rules.no_rule)(self._tape, call)

    def _is_tracked(self, tensor: Tensor) -> bool:
        tape = self._tape
        if tensor not in tape.owner_of and isinstance(node := tensor.grad_fn, BackwardCFunction):
            torch_rules.refuse(tensor, f"'{type(node).__name__.removesuffix('Backward')}'")
            tape.own(tensor, tape.owners.nobody(tensor))
        return tensor.requires_grad and tensor in tape.owner_of

    def _operator(self, operator: ops.Operator[Any, Any], call: Call) -> Any:
        tape = self._tape
        if rule := operator_rules.RULES.get(operator):
            return rule(tape, call)
        result_owner = operator_rules.RESULT_OWNERS.get(operator)
        layers = [
            each for each in (*call.args, *call.kwargs.values()) if isinstance(each, ops.Layer)
        ]
        if result_owner is None or (layers and not tape.keep_fused):
            with self:
                result = operator.plain(*call.args, **call.kwargs)
        elif layers:
            inputs = call.mapped(self._copy)
            tape.entries.append(
                FusedEntry([layer.name for layer in layers], result := call(), inputs)
            )
            result = result.clone()
        else:
            result = call()
        return tape.own(result, result_owner(tape, call)) if result_owner else result

    def _copy(self, tensor: Tensor) -> Tensor:
        """A detached copy of a tracked input, from which the operator can be run again."""
        if tensor not in self._tape.owner_of:
            return tensor
        return self._tape.own(tensor.detach().clone().requires_grad_(), self._tape.owner_of[tensor])


@contextmanager
def naming_weights(tape: Tape) -> Iterator[None]:
    """Record the torch layers' names, from the first module that is called.

    A hook is needed because the model that an attack is given hides its module.
    """
    thread = threading.get_ident()

    def record_names(module: nn.Module, _: Any) -> None:
        if not tape.weight_names and threading.get_ident() == thread:
            for name, weight in module.named_parameters():
                if name.endswith(".weight"):
                    # Wrappers, robench's and torch's, keep the network under `module`.
                    tape.weight_names[id(weight)] = re.sub(r"^(module\.)+|\.weight$", "", name)

    with register_module_forward_pre_hook(record_names):
        yield


def _name_of(function: Any) -> str:
    """`relu` for torch.relu, F.relu and Tensor.relu; `mT` for that property."""
    name = getattr(function, "__name__", str(function))
    if name == "__get__":
        return getattr(function.__self__, "__name__", name)
    return name.strip("_") if name.startswith("__") else name
