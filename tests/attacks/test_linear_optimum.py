"""On a linear model the best attack within each limit has a closed form."""

import numpy as np
import pytest
import torch

import robench
from robench import Threat
from tests.toys import blobs

SIZE = 24
WEIGHTS = torch.randn(SIZE, 3, generator=torch.Generator().manual_seed(0))
WEIGHTS[5] *= 4 / WEIGHTS[5].norm()
NORMS = WEIGHTS.norm(dim=1)

# How far each threat lets the score fall: the budget times the dual norm of the weights.
BEST_FALL = {
    "l2=0.1": 0.1 * WEIGHTS.norm(),
    "linf=0.02": 0.02 * WEIGHTS.abs().sum(),
    "shift=0.03": 0.03 * NORMS.sum(),
    "total_shift=0.1": 0.1 * NORMS.max(),
    "l2=0.1,moved=4": 0.1 * NORMS.topk(4).values.norm(),
    "linf=0.02,moved=1": 0.02 * WEIGHTS[5].abs().sum(),
}
DATA = blobs([0.0, 0.0], [1, 1], size=SIZE)
DATA.points[1] = DATA.points[0]


class Linear(torch.nn.Module):
    """The true class leads by `lead` on the clean cloud."""

    def __init__(self, lead):
        super().__init__()
        self.bias = lead - float((WEIGHTS * torch.tensor(DATA.points[0])).sum())

    def forward(self, points):
        score = (points * WEIGHTS).sum((1, 2)) + self.bias
        return torch.stack([torch.zeros_like(score), score], 1)


def offsets(attack, threat, lead, tmp_path):
    victim = robench.use(Linear(lead), shuffle=False)
    results = robench.run(
        dataset=DATA, victims=[victim], attacks=[attack], threats=[threat], progress=False
    )
    assert results.table().violations[0] == 0
    results.export(tmp_path / "clouds.npz")
    clouds = np.load(tmp_path / "clouds.npz")
    return torch.tensor(clouds["data"] - clouds["clean"])


CASES = [
    *(("pgd", threat, 0.01) for threat in BEST_FALL if "total" not in threat),
    ("pgd:step_size=0.4", "total_shift=0.1", 0.01),
    *(("gp", threat, 0.001) for threat in BEST_FALL if "total" not in threat),
    *(("nudge", threat, 0.001) for threat in BEST_FALL if "total" not in threat),
    ("nudge:points=1", "total_shift=0.1", 0.001),
    *(("l3a", threat, 0.01) for threat in BEST_FALL),
    ("nudge-evolution:generations=20", "linf=0.02,moved=1", 0.01),
]


@pytest.mark.parametrize(("attack", "threat", "tolerance"), CASES)
@pytest.mark.slow
def test_a_budget_is_spent_on_the_known_optimum(attack, threat, tolerance, tmp_path):
    fall = -(offsets(attack, threat, 1.0, tmp_path) * WEIGHTS).sum((1, 2))
    assert (fall / BEST_FALL[threat]).tolist() == pytest.approx([1, 1], abs=tolerance)


@pytest.mark.parametrize("threat", BEST_FALL)
@pytest.mark.slow
def test_the_chamfer_attack_succeeds_where_only_the_optimum_does(threat, tmp_path):
    lead = (0.97 if "total" in threat else 0.99) * float(BEST_FALL[threat])
    assert (-(offsets("chamfer", threat, lead, tmp_path) * WEIGHTS).sum((1, 2)) > lead).all()


@pytest.mark.parametrize("threat", BEST_FALL)
def test_the_control_spends_the_whole_budget(threat, tmp_path):
    moves = offsets("random", threat, 1.0, tmp_path)
    for name, limit in Threat.parse(threat).limits.items():
        spent = getattr(robench.toolkit, name)(torch.zeros_like(moves), moves)
        assert spent.tolist() == pytest.approx([limit] * 2, rel=1e-3)
    assert not torch.equal(moves[0], moves[1])
