from itertools import combinations

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize

from robench import Threat, toolkit
from robench.threats.admission import admit


def clouds(seed, size, spread, samples=1):
    generator = torch.Generator().manual_seed(seed)
    clean = torch.rand(samples, size, 3, generator=generator) * 1.1 - 0.55
    return clean, clean + spread * torch.randn(samples, size, 3, generator=generator)


def nearest_by_solver(limits, clean, wanted, free):
    """The nearest cloud in which only the `free` points move, by a general solver."""
    clean, wanted = clean[0].double().numpy(), (wanted - clean)[0].double().numpy()
    fixed_cost = (np.delete(wanted, free, 0) ** 2).sum()
    clean, wanted, size = clean[free], wanted[free], len(free)

    def room(variables):
        # Each point has a bound on its length, which keeps the problem smooth.
        moves, bounds = variables[: 3 * size].reshape(-1, 3), variables[3 * size :]
        return np.concatenate(
            [
                bounds**2 - (moves**2).sum(1),
                1.5**2 - ((clean + moves) ** 2).sum(1),
                [limits.get("l2", 99) ** 2 - (moves**2).sum()],
                [limits.get("total_shift", 99) - bounds.sum()],
            ]
        )

    box = limits.get("linf", 99)
    solution = minimize(
        lambda variables: ((variables[: 3 * size] - wanted.ravel()) ** 2).sum(),
        np.concatenate([wanted.ravel() * 0.001, np.full(size, 0.01)]),
        constraints={"type": "ineq", "fun": room},
        bounds=[(-box, box)] * (3 * size) + [(1e-6, limits.get("shift", 99))] * size,
        method="SLSQP",
        options={"ftol": 1e-12, "maxiter": 500},
    )
    return solution.fun + fixed_cost


@pytest.mark.parametrize(
    ("text", "spread"),
    [
        ("linf=0.1", 0.2),
        ("shift=0.15", 0.2),
        ("l2=0.3", 0.2),
        ("total_shift=0.5", 0.2),
        ("linf=0.1,l2=0.25", 0.2),
        ("shift=0.15,l2=0.28", 0.2),
        ("linf=0.1,shift=0.14", 0.2),
        ("l2=0.3,total_shift=0.55", 0.2),
        ("l2=2.5", 1.5),
        ("linf=1", 1.5),
        ("moved=2", 1.5),
        ("moved=2,l2=0.2", 0.2),
        ("moved=2,linf=0.1", 0.2),
        ("moved=3,shift=0.1", 0.2),
    ],
)
@pytest.mark.parametrize("seed", range(2))
def test_the_projection_is_the_nearest_cloud(text, spread, seed):
    threat = Threat.parse(text)
    clean, wanted = clouds(seed, 5, spread)
    projected = threat.project(clean, wanted)
    supports = combinations(range(5), threat.moved or 5)
    best = min(nearest_by_solver(threat.limits, clean, wanted, list(free)) for free in supports)
    assert admit(threat, clean, projected)[1] == [""]
    assert float((projected - wanted).square().sum()) == pytest.approx(best, rel=2e-4)


SIZES = st.sampled_from([0.0, 1e-6, 1e-3, 0.03, 0.3, 5.0])
LIMITS = st.fixed_dictionaries(
    {},
    optional={
        **dict.fromkeys(["linf", "shift", "l2", "total_shift", "chamfer", "hausdorff"], SIZES),
        "moved": st.integers(0, 50),
        "added": st.integers(0, 6),
    },
).filter(bool)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(LIMITS, st.integers(0, 99), st.integers(1, 40), st.sampled_from([1e-4, 0.05, 3.0]))
@pytest.mark.slow
def test_whatever_is_projected_is_admitted(limits, seed, size, spread):
    threat = Threat(**limits)
    clean, wanted = clouds(seed, size, spread, samples=2)
    wanted = torch.cat([wanted, clouds(seed + 1, 4, spread, samples=2)[1]], 1)
    assert admit(threat, clean, threat.project(clean, wanted))[1] == ["", ""]


@pytest.mark.parametrize(
    "text", ["linf=1", "l2=9,shift=1", "total_shift=99", "chamfer=1,hausdorff=1", "moved=50"]
)
def test_a_cloud_inside_the_limits_is_left_alone(text):
    clean, wanted = clouds(0, 50, 0.05, samples=3)
    assert torch.equal(Threat.parse(text).project(clean, wanted), wanted)


@pytest.mark.parametrize("text", ["linf=0.1", "l2=0.3", "hausdorff=0.1", "moved=3"])
def test_a_limit_alone_projects_as_its_threat_does(text):
    threat, (clean, wanted) = Threat.parse(text), clouds(0, 20, 0.2)
    assert torch.equal(threat.constraints[0].project(clean, wanted), threat.project(clean, wanted))


@pytest.mark.parametrize("spread", [0.02, 0.5])
def test_a_chamfer_limit_is_spent(spread):
    clean, wanted = clouds(0, 200, spread, samples=4)
    spent = toolkit.chamfer(clean, Threat(chamfer=0.03).project(clean, wanted))
    assert ((spent > 0.0293) & (spent <= 0.03)).all()


@pytest.mark.parametrize("text", ["linf=0.1,l2=0.5", "chamfer=0.03,hausdorff=0.1", "l2=9"])
def test_a_projection_does_not_depend_on_the_batch(text):
    threat = Threat.parse(text)
    clean, wanted = clouds(0, 40, torch.tensor([0.01, 0.1, 2.0])[:, None, None], samples=3)
    alone = [threat.project(*pair) for pair in zip(clean.split(1), wanted.split(1), strict=True)]
    torch.testing.assert_close(threat.project(clean, wanted), torch.cat(alone), rtol=0, atol=1e-7)
