"""pytest fixtures for a plugin's own tests.

    pytest_plugins = ["robench.testing"]

    def test_it_keeps_the_contract(attack_check):
        attack_check("my-attack:steps=5")

Such a test runs once for each check of `robench plugin check`. Each kind has a fixture, which
takes whatever `robench.run` takes for that kind.
"""

from collections.abc import Callable
from typing import Any

import pytest
from torch import nn

from robench.base.data import Dataset
from robench.components.component import Kind
from robench.plugin_dev import toys
from robench.plugin_dev.checks import CHECKS, run_check, trial_of
from robench.plugin_dev.trials import NotCheckedError


def _fixture_for(kind: Kind) -> Any:
    @pytest.fixture(name=f"{kind}_check", params=list(CHECKS[kind]))
    def each_check(request: pytest.FixtureRequest) -> Callable[[Any], None]:
        """A function that puts a component through one check; the test runs once for each."""

        def check(component: Any) -> None:
            try:
                run_check(trial_of(component, kind), request.param)
            except NotCheckedError as error:
                pytest.skip(str(error))

        return check

    return each_check


attack_check = _fixture_for("attack")
dataset_check = _fixture_for("dataset")
defense_check = _fixture_for("defense")
metric_check = _fixture_for("metric")
ranking_check = _fixture_for("ranking")
victim_check = _fixture_for("victim")


@pytest.fixture
def toy_dataset() -> Dataset:
    """Three ellipsoids of 1,024 points, whose class is their longest axis."""
    return toys.toy_dataset()


@pytest.fixture
def toy_victim() -> nn.Module:
    """A victim without weights that classifies `toy_dataset` correctly."""
    return toys.ToyVictim()
