import numpy as np
import pytest
from scipy.stats import binomtest

from robench.base.statistics import paired_p_value, shared_ranks, wilson_interval


@pytest.mark.parametrize(("hits", "trials"), [(0, 1), (0, 50), (7, 50), (50, 50), (2177, 2468)])
def test_intervals_are_wilsons(hits, trials):
    expected = binomtest(hits, trials).proportion_ci(method="wilson")
    assert wilson_interval(hits, trials) == pytest.approx(tuple(expected))


@pytest.mark.parametrize("size", [5, 60, 3000])
def test_the_paired_test_is_a_binomial_one_on_the_disagreements(size):
    first, second = np.random.default_rng(size).random((2, size)) < [[0.5], [0.45]]
    expected = binomtest(int((first & ~second).sum()), int((first != second).sum())).pvalue
    assert paired_p_value(first, second) == pytest.approx(expected)
    assert paired_p_value(first, first) == 1


def test_entries_share_a_rank_until_they_differ_from_its_best():
    wins = [np.arange(50) < count for count in (34, 40, 35, 0, 33)]
    assert shared_ranks(wins) == [3, 1, 1, 5, 3]
