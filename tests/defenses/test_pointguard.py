from itertools import combinations, product
from math import comb

import numpy as np
import pytest
import torch
from scipy.stats import binomtest, chisquare

import robench
from robench import Draws, Threat
from robench_defenses.certificate import max_margin_change, vote_margin_lower_bound
from robench_defenses.pointguard import subsets
from tests.toys import run


def test_subsets_are_distinct_points_and_all_equally_likely():
    drawn = subsets(18, 6000, Draws.seeded(0, ["a"], "test"))[0].sort(1).values
    assert (drawn.diff(dim=1) > 0).all()
    counts = drawn.unique(dim=0, return_counts=True)[1]
    assert len(counts) == comb(18, 16)
    assert chisquare(counts).pvalue > 0.001


@pytest.mark.parametrize("counts", [[900, 60, 40], [1000, 0], [510, 490]])
def test_the_lead_follows_from_scipys_exact_intervals(counts):
    level = 1 - 2 * 1e-4 / len(counts)
    first, second = (binomtest(each, 1000).proportion_ci(level) for each in counts[:2])
    assert vote_margin_lower_bound(counts) == pytest.approx(
        first.low - min(second.high, 1 - first.low)
    )


def sway_by_counting(size, k, moved, added, dropped):
    """Every subset that is gone was the leader's, and every new one is the rival's."""
    before = set(combinations(range(size), k))
    after = set(combinations([*range(moved + dropped, size), *range(-moved - added, 0)], k))
    return len(before ^ after) / len(before)


@pytest.mark.parametrize("limits", [(1, 0, 0), (0, 2, 0), (0, 0, 3), (1, 1, 1), (0, 1, 2)])
def test_the_sway_is_that_of_the_worst_attack(limits):
    threat = Threat(**dict(zip(("moved", "added", "dropped"), limits, strict=True)))
    attacks = product(*(range(limit + 1) for limit in limits))
    worst = max(sway_by_counting(12, 3, *attack) for attack in attacks)
    assert max_margin_change(threat, 12, 3) == pytest.approx(worst)


@pytest.mark.parametrize("threat", ["l2=0.01", "unbounded", "added=2,hausdorff=0.1", "added=5000"])
def test_nothing_is_certified_where_too_many_points_may_change(threat):
    assert max_margin_change(Threat.parse(threat), 1024, 16) >= 1


@pytest.mark.slow
def test_no_attack_turns_a_certified_answer(tmp_path):
    results = robench.run(
        dataset="shapes:per_class=1",
        limit=6,
        defenses=["pointguard:votes=300,proof=2000"],
        attacks=["nudge:steps=5", "saliency-drop"],
        threats=["moved=4", "dropped=40"],
        adaptive=True,
        draws=1,
        progress=False,
    )
    samples = results.samples()
    certified = samples[samples.certified_accuracy == 1]
    assert set(certified.threat) == {"moved=4", "dropped=40"}
    assert certified.robust_accuracy.all()


def test_a_victim_with_other_classes_is_refused():
    assert "train -f pointguard" in run(defenses=["pointguard"]).table().reason.item()


def test_it_answers_in_the_order_of_the_victims_classes():
    class Reversed(torch.nn.Module):
        classes = robench.victim("pointnet").classes[::-1]

        def forward(self, points):
            return points.sum((1, 2))[:, None] * torch.arange(40.0)

    choices = {"dataset": "shapes:per_class=1", "limit": 6, "attacks": ["random"], "draws": 1}
    table = robench.run(
        victims=["pointnet", Reversed()], defenses=["pointguard"], progress=False, **choices
    ).table()
    assert table.clean_accuracy.iloc[0] > 0.5
    assert np.ptp(table.clean_accuracy) == 0
