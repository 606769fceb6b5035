"""The choice between an operator's plain and tuned forms."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import update_wrapper
from typing import Generic, ParamSpec, TypeVar

from torch import Tensor
from torch.overrides import handle_torch_function, has_torch_function

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_plain_only = ContextVar("plain_only", default=False)


@contextmanager
def plain() -> Iterator[None]:
    """Use only the plain torch forms, in this thread. Second derivatives need them."""
    token = _plain_only.set(True)
    try:
        yield
    finally:
        _plain_only.reset(token)


class Operator(Generic[Arguments, Result]):
    """Decorates a plain form, which stays at hand as `plain`."""

    __name__: str

    def __init__(self, plain: Callable[Arguments, Result]) -> None:
        self.plain = plain
        update_wrapper(self, plain)

    def __call__(self, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        tensors = [value for value in (*args, *kwargs.values()) if isinstance(value, Tensor)]
        if has_torch_function(tensors):
            return handle_torch_function(self, tensors, *args, **kwargs)
        return self.plain(*args, **kwargs)
