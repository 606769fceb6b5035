"""PGD's step size and restarts, on toys whose answers are known."""

import numpy as np
import pytest
import torch
from torch import nn

from tests.toys import blobs, run


class TwoSlopes(nn.Module):
    """The loss rises on both sides of x = 0, but only the positive side reaches class 1."""

    def forward(self, points):
        x = points[..., 0].mean(1)
        return torch.stack([torch.zeros_like(x), (20 * x).maximum(-2 * x) - 1], 1)


@pytest.mark.parametrize(("step_size", "linf"), [(0.05, 0.015), (0.2, 0.06), (0.5, 0.1)])
def test_a_step_is_a_fraction_of_the_budget(step_size, linf):
    samples = run(attacks=[f"pgd:steps=3,step_size={step_size},random_start=false"]).samples()
    assert samples.linf.tolist() == pytest.approx([linf] * 10, rel=1e-4)


def test_restarts_escape_a_local_maximum():
    toys = {"dataset": blobs([0.0] * 16, [0] * 16), "victims": [TwoSlopes()]}
    one, many = (run(**toys, attacks=[f"pgd:steps=5,restarts={n}"]).samples() for n in (1, 12))
    assert 0 < one.success.sum() < 16
    assert many.success.all()
    assert np.all(many.backward_passes == 12 * one.backward_passes)
