"""The relevance rules of torch's own functions, by function name."""

from typing import Any

from torch import Tensor

from robench import RobenchError
from robench_relevance.flow.operator_rules import Rule, weighted_by
from robench_relevance.flow.owners import resampled
from robench_relevance.flow.tape import Call, Tape, away_from_zero, tensors_in


def refuse(tensor: Tensor, what: str) -> None:
    """Raise an error if relevance reaches this tensor. It never does if it only picks indices."""

    def raise_error(_: Tensor) -> None:
        raise RobenchError(
            f"relevance has no rule for {what}, which the victim uses on the way to its logits"
        )

    tensor.register_hook(raise_error)


def no_rule(tape: Tape, call: Call, detail: str = "") -> Any:
    result = call()
    for tensor in tensors_in(call.args[0] if call.name == "setitem" else result):
        if tensor.requires_grad:
            refuse(tensor, f"'{call.name}'{detail}")
            tape.own(tensor, tape.owners.nobody(tensor))
    return result


def _owner(tape: Tape, call: Call) -> Tensor:
    return tape.owners.most_direct([tape.owner_of[tensor] for tensor in call.tracked])


def _elementwise(tape: Tape, call: Call) -> Tensor:
    return tape.own(call(), _owner(tape, call))


def _rearrangement(tape: Tape, call: Call) -> Any:
    """Reshaping and indexing: the same call on the owners gives the owners of the result."""

    def owner(tensor: Tensor) -> Tensor:
        if not tensor.is_floating_point():
            return tensor
        return tape.owner_of.get(tensor, tape.owners.nobody(tensor))

    result = call()
    for moved, owners in zip(tensors_in(result), tensors_in(call.mapped(owner)()), strict=True):
        tape.own(moved, owners)
    return result


def _reduction(tape: Tape, call: Call) -> Any:
    axes = call.argument(1, "dim", call.kwargs.get("axis"))
    if isinstance(axes, Tensor):
        return _elementwise(tape, call)
    if axes is None:
        return no_rule(tape, call, " over the whole batch")
    owner, result = _owner(tape, call), call()
    for axis in [axes] if isinstance(axes, int) else axes:
        owner = owner.narrow(axis, 0, 1)
    values = tensors_in(result)[0]
    tape.own(values, tape.owners.borrowed(owner).reshape(values.shape))
    return result


def _pooling(tape: Tape, call: Call) -> Any:
    result = call()
    values = tensors_in(result)[0]
    tape.own(values, tape.owners.borrowed(resampled(_owner(tape, call), values.shape)))
    return result


def _layer(tape: Tape, call: Call) -> Any:
    values, weight = call.argument(0, "input"), call.argument(1, "weight")
    if weight in tape.owner_of:
        return no_rule(tape, call, " with computed weights")
    if tape.after_logarithm:
        return no_rule(tape, call, " after a logarithm")
    output = call()
    channels = output.ndim - 1 if call.name == "linear" else 1
    shape = [1 if axis == channels else size for axis, size in enumerate(output.shape)]
    rows = resampled(tape.owners.of_rows(tape.owner_of[values], channels), shape)
    return tape.add_layer(tape.weight_names.get(id(weight), call.name), output, rows, channels)


def _batch_norm(tape: Tape, call: Call) -> Any:
    """Batch normalisation is folded into the layer before it."""
    if call.argument(5, "training"):
        return no_rule(tape, call, " with the batch's own statistics (call eval() first)")
    values = call.argument(0, "input")
    layer = tape.entry_of.get(values)
    if layer not in tape.entries or values._version:
        return _elementwise(tape, call)
    tape.entries.remove(layer)
    if layer.stabiliser:
        layer.stabiliser.remove()
    return tape.add_layer(layer.name, call(), layer.rows, layer.channels)


def _dropout(tape: Tape, call: Call) -> Any:
    if call.argument(2, "training", call.kwargs.get("train", True)) and call.argument(1, "p", 0.5):
        return no_rule(tape, call, " in training mode (call eval() first)")
    return _elementwise(tape, call)


def _activation(tape: Tape, call: Call) -> Tensor:
    """A neuron's relevance passes through its activation unchanged."""
    values = call.tracked[0]
    before = values.detach().clone()
    scratch = before.clone()
    after = call.mapped(lambda tensor: scratch if tensor is values else tensor)()
    ratio = after / away_from_zero(before)
    result = after + (values - before) * ratio
    # With inplace=True the network may go on with the input, not with what is returned.
    return values.copy_(result) if after is scratch else tape.own(result, tape.owner_of[values])


def _is_over_classes(tape: Tape, call: Call) -> bool:
    return call.tracked[0].ndim == 2 and tape.owners.is_global(_owner(tape, call))


def _softmax(tape: Tape, call: Call) -> Tensor:
    """A softmax over classes is an activation. Any other gives constant attention weights."""
    return _activation(tape, call) if _is_over_classes(tape, call) else call().detach()


def _logarithm(tape: Tape, call: Call) -> Any:
    """A final logarithm is skipped: a confident log-probability is 0, and has no relevance."""
    if call.tracked[0].ndim != 2 or (call.name == "log" and not _is_over_classes(tape, call)):
        return no_rule(tape, call)
    tape.after_logarithm = True
    return call.tracked[0]


def _product(tape: Tape, call: Call) -> Any:
    """If both factors are computed from the points, the global feature counts as the weights."""
    factors = call.argument(0, "input"), call.argument(1, "other", call.kwargs.get("mat2"))
    values = call.tracked[0]
    if len(call.tracked) == 1:
        result = call()
    else:
        is_global = [tape.owners.is_global(tape.owner_of[factor]) for factor in factors]
        if is_global[0] == is_global[1] or call.name.endswith("_"):
            return no_rule(tape, call, " of two activations")
        values, weights = factors[::-1] if is_global[0] else factors
        result = weighted_by(tape, call, weights)
    owner = tape.owner_of[values]
    if call.name in _MATRIX_PRODUCTS and result.shape != values.shape:
        if result.ndim != values.ndim:
            return no_rule(tape, call, " with a vector")
        owner = tape.owners.of_rows(owner, -1 if values is factors[0] else -2)
    return tape.own(result, owner)


def _quotient(tape: Tape, call: Call) -> Any:
    divisor = call.argument(1, "other")
    if isinstance(divisor, Tensor) and divisor in tape.owner_of:
        return no_rule(tape, call, " by an activation")
    return _elementwise(tape, call)


_MATRIX_PRODUCTS = ("matmul", "bmm", "mm")
_NAMES: dict[Rule, str] = {
    _elementwise: """relu relu_ leaky_relu leaky_relu_ prelu add add_ sub sub_ rsub neg maximum
        clone contiguous to float double type type_as as_subclass""",
    _rearrangement: """view view_as reshape reshape_as flatten unflatten permute transpose swapaxes
        movedim t T mT squeeze unsqueeze expand expand_as repeat getitem select narrow gather
        index_select take_along_dim cat concat stack split chunk unbind flip""",
    _reduction: "max amax min amin sum mean",
    _pooling: """max_pool1d max_pool2d avg_pool1d avg_pool2d adaptive_max_pool1d
        adaptive_max_pool2d adaptive_avg_pool1d adaptive_avg_pool2d""",
    _layer: "linear conv1d conv2d",
    _batch_norm: "batch_norm",
    _dropout: "dropout dropout1d dropout2d",
    _activation: "tanh sigmoid gelu silu elu selu celu softplus mish hardtanh relu6 hardswish",
    _softmax: "softmax",
    _logarithm: "log_softmax log",
    _product: f"mul mul_ {' '.join(_MATRIX_PRODUCTS)}",
    _quotient: "div div_",
}
RULES = {name: rule for rule, names in _NAMES.items() for name in names.split()}
