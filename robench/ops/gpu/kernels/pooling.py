"""Kernels for max pools. Ties go to the first row, and NaN propagates."""

# Triton compiles annotations too, and knows only its own.
# ruff: noqa: ANN001, ANN201, ANN202
# mypy: allow-untyped-defs

import triton
import triton.language as tl

# NaN cannot be such a constant: at each launch Triton checks that they equal what they were.
_INFINITY = tl.constexpr(float("inf"))


@triton.jit
def _update_argmax(best, best_row, value, candidate):
    wins = (value > best) | (value != value)
    return tl.where(wins, value, best), tl.where(wins, candidate, best_row)


@triton.jit
def gather_max(
    values, index, out, argmax,
    size, groups, total, members, channels,
    GROUPS: tl.constexpr, CHANNELS: tl.constexpr,
):  # fmt: skip
    """`values` `[B, size, channels]` over `index` `[B, groups, members]`; `total` is `B groups`.

    An index out of range gives NaN.
    """
    group = (tl.program_id(0).to(tl.int64) * GROUPS + tl.arange(0, GROUPS))[:, None]
    channel = (tl.program_id(1) * CHANNELS + tl.arange(0, CHANNELS))[None, :]
    exist, cloud = (
        (group < total) & (channel < channels),
        values + group // groups * size * channels,
    )
    best = tl.full((GROUPS, CHANNELS), -_INFINITY, tl.float32)
    best_row = tl.load(index + group * members, group < total, 0) + tl.zeros(best.shape, tl.int64)
    for member in range(members):
        row = tl.load(index + group * members + member, group < total, 0)
        value = tl.load(
            cloud + row * channels + channel, exist & (row >= 0) & (row < size), float("nan")
        )
        best, best_row = _update_argmax(best, best_row, value, row)
    tl.store(out + group * channels + channel, best, exist)
    tl.store(argmax + group * channels + channel, best_row, exist)


@triton.jit
def linear_max(
    values, weight, out, argmax, size, inputs, outputs,
    ROWS: tl.constexpr, INPUTS: tl.constexpr, OUTPUTS: tl.constexpr, PRECISION: tl.constexpr,
):  # fmt: skip
    """Each group's maximum of `values` `[G, size, inputs]` times `weight` `[outputs, inputs]`."""
    group = tl.program_id(0).to(tl.int64)
    channel = tl.program_id(1) * OUTPUTS + tl.arange(0, OUTPUTS)
    best, best_row = tl.full((OUTPUTS,), -_INFINITY, tl.float32), tl.zeros((OUTPUTS,), tl.int32)
    for top in range(0, size, ROWS):
        row, sums = (top + tl.arange(0, ROWS))[:, None], tl.zeros((ROWS, OUTPUTS), tl.float32)
        for start in range(0, inputs, INPUTS):
            along = start + tl.arange(0, INPUTS)
            at = values + (group * size + row) * inputs + along[None, :]
            left = tl.load(at, (row < size) & (along[None, :] < inputs), 0.0)
            inside = (along[:, None] < inputs) & (channel[None, :] < outputs)
            right = tl.load(weight + channel[None, :] * inputs + along[:, None], inside, 0.0)
            sums = tl.dot(left, right, sums, input_precision=PRECISION)
        sums = tl.where(row < size, sums, -_INFINITY)
        # Triton's maximum ignores NaN.
        is_nan = sums != sums
        value, place = tl.max(tl.where(is_nan, _INFINITY, sums), 0, return_indices=True)
        value = tl.where(tl.max(is_nan.to(tl.int32), 0) > 0, float("nan"), value)
        best, best_row = _update_argmax(best, best_row, value, top + place.to(tl.int32))
    tl.store(out + group * outputs + channel, best, channel < outputs)
    tl.store(argmax + group * outputs + channel, best_row, channel < outputs)


@triton.jit
def linear_max_backward(
    grad, weight, argmax, grad_values, size, inputs, outputs,
    INPUTS: tl.constexpr, OUTPUTS: tl.constexpr,
):  # fmt: skip
    """Each channel adds its row of weights, times its gradient, to its argmax row only."""
    group = tl.program_id(0).to(tl.int64)
    channel = (tl.program_id(1) * OUTPUTS + tl.arange(0, OUTPUTS))[:, None]
    given = tl.load(grad + group * outputs + channel, channel < outputs, 0.0)
    best_row = tl.load(argmax + group * outputs + channel, channel < outputs, 0)
    for start in range(0, inputs, INPUTS):
        along = (start + tl.arange(0, INPUTS))[None, :]
        active = (given != 0) & (along < inputs)
        share = given * tl.load(weight + channel * inputs + along, active, 0.0)
        tl.atomic_add(
            grad_values + (group * size + best_row) * inputs + along, share, active, "relaxed"
        )
