"""Finds the operators that have a CPU kernel but ran in plain torch.

Both give the same values, so a test of values alone would not notice that a kernel is unused.
"""

from contextlib import contextmanager

import pytest

from robench import ops

# Written out, so that an operator whose kernel is no longer registered is noticed too.
WITH_KERNELS = (
    *("ball_query", "density", "farthest_points", "knn"),
    *("linear", "linear_max", "linear_max_mean", "transform", "weighted_sum"),
    *("edge_max", "gather_max", "group_linear", "group_max", "max_pool", "sampled_edge_max"),
)


@contextmanager
def fallbacks(names=WITH_KERNELS):
    """Yields a list that receives the name of each of these operators that runs in plain torch."""
    found = []

    def recording(name, plain):
        return lambda *args, **kwargs: found.append(name) or plain(*args, **kwargs)

    with pytest.MonkeyPatch.context() as patch:
        for name in names:
            operator = getattr(ops, name)
            patch.setattr(operator, "plain", recording(name, operator.plain))
        yield found


@contextmanager
def expect_fallback(expected):
    with fallbacks() as found:
        yield
    assert bool(found) == expected, f"ran in plain torch: {found}"
