"""The relevance rules of robench's operators.

An operator with no rule here runs as its plain torch implementation, whose steps have rules.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from robench import ops
from robench_relevance.flow.tape import Call, Tape

Rule = Callable[[Tape, Call], Any]


def weighted_by(tape: Tape, call: Call, weights: Tensor) -> Tensor:
    """A product with computed weights. They are constants, or take half of the relevance."""
    if tape.shared and len(call.tracked) > 1:
        product = call()
        return product.detach() + (product - product.detach()) / 2
    return call.mapped(lambda tensor: tensor.detach() if tensor is weights else tensor)()


def _rows(tape: Tape, call: Call, position: int, name: str) -> Tensor:
    """The owners of one argument's rows, with the channels' axis at size 1."""
    values = call.argument(position, name)
    return tape.owners.of_rows(tape.owner_of.get(values, tape.owners.nobody(values)), -1)


def _linear(tape: Tape, call: Call) -> Tensor:
    layer = call.argument(1, "layer")
    return tape.add_layer(layer.name, call(), _rows(tape, call, 0, "values"), -1, layer.slope)


def _transform(tape: Tape, call: Call) -> Tensor:
    result = weighted_by(tape, call, call.argument(1, "matrix"))
    return tape.own(result, _rows(tape, call, 0, "values"))


def _weighted_sum(tape: Tape, call: Call) -> Tensor:
    result = weighted_by(tape, call, call.argument(1, "weights"))
    return tape.own(result, tape.owners.borrowed(_rows(tape, call, 0, "values")[..., :1, :]))


def _attend(tape: Tape, call: Call) -> Tensor:
    """Attention weights are constants, so relevance goes to the points that are attended to."""
    mixed = ops.attend(call.argument(0, "values"), call.argument(1, "keys").detach())
    return tape.own(mixed, _rows(tape, call, 0, "values"))


def _choice(tape: Tape, call: Call) -> Any:
    """Indices and densities decide where relevance goes, but receive none."""
    with torch.no_grad():
        return call()


def _pooled(tape: Tape, call: Call) -> Tensor:
    return tape.owners.borrowed(_rows(tape, call, 0, "values")[..., 0, :])


def _picked(name: str, index_at: int) -> Callable[[Tape, Call], Tensor]:
    return lambda tape, call: ops.gather.plain(
        _rows(tape, call, 0, name), call.argument(index_at, "index")
    )


RULES: dict[object, Rule] = {
    ops.linear: _linear,
    ops.transform: _transform,
    ops.weighted_sum: _weighted_sum,
    ops.attend: _attend,
    ops.knn: _choice,
    ops.farthest_points: _choice,
    ops.ball_query: _choice,
    ops.density: _choice,
}

# For these operators the gradient already is the rule. Each entry gives the owners of the result.
RESULT_OWNERS: dict[object, Callable[[Tape, Call], Tensor]] = {
    ops.gather: _picked("values", 1),
    ops.edges: _picked("features", 1),
    ops.group: _picked("points", 3),
    ops.group_linear: _picked("points", 3),
    ops.max_pool: _pooled,
    ops.linear_max: _pooled,
    ops.linear_max_mean: _pooled,
    ops.group_max: lambda tape, call: _rows(tape, call, 2, "centres"),
    ops.sampled_edge_max: lambda tape, call: _rows(tape, call, 1, "centres"),
    ops.edge_max: lambda tape, call: _rows(tape, call, 0, "features"),
}
