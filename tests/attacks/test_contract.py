"""What holds for every registered attack."""

from pathlib import Path

import pandas as pd
import pytest

import robench
from robench.base.plugins import Plugins
from robench.components.catalog import Catalog
from tests.toys import SignOfX, blobs, run, verdicts

BRIEF = {
    "steps": 4,
    "rounds": 2,
    "scouting": 2,
    "population": 3,
    "generations": 2,
    "views": 2,
    "passes": 10,
}
BRIEF |= {"surrogate": robench.use(SignOfX(), name="other")}
ATTACKS = {
    attack.name: robench.use(attack.name, **{k: v for k, v in BRIEF.items() if k in attack.options})
    for attack in Catalog(Plugins()).all("attack")
}
QUICK = {"corrupt-drop-local", "l3a", "pgd", "random", "saliency-drop", "xiang-add"}
NAMES = [pytest.param(name, marks=[] if name in QUICK else [pytest.mark.slow]) for name in ATTACKS]
THREATS = [
    "linf=0.002",
    "shift=0.01,moved=3",
    "l2=0.01",
    "l2=0",
    "l2=0.5",
    "total_shift=0.02",
    "chamfer=0.002,hausdorff=0.004",
    "hausdorff=0.01,dropped=2,added=2",
    "moved=2",
    "added=3",
    "dropped=3",
    "l2=0.01,targeted",
    "l2=0.01,queries=5",
    "unbounded",
]
# Between them, these two suit every attack.
OPEN = ["linf=0.1,added=3,dropped=3", "unbounded"]
# What robench 0.3.0 gave. Change a row only when its attack is meant to behave differently.
# Attacks whose path depends on how a processor rounds are left out.
PINNED = pd.read_csv(Path(__file__).with_name("pinned.csv"), index_col="attack")


def summary(results):
    """For each threat that the attack ran under, its successes and its summed distances."""
    columns = ["success", "l2", "linf", "chamfer", "hausdorff"]
    return results.samples().groupby("threat")[columns].sum().reset_index()


@pytest.mark.parametrize("name", NAMES)
def test_it_keeps_to_any_threat_or_says_why_not(name):
    results = run(attacks=[ATTACKS[name]], threats=THREATS, limit=3)
    table = results.table()
    assert set(table.status) <= {"ok", "not applicable"}, table.reason.tolist()
    assert table.violations.sum() == 0
    assert table.status.iloc[-1] == "ok"
    if name in PINNED.index:
        expected = PINNED.loc[[name]].reset_index(drop=True)
        pd.testing.assert_frame_equal(
            summary(results), expected, check_dtype=False, rtol=1e-3, atol=1e-6
        )


@pytest.mark.parametrize("name", NAMES)
def test_it_gives_the_same_clouds_at_any_batch_size(name):
    one, many = (
        verdicts(run(attacks=[ATTACKS[name]], threats=OPEN, limit=3, batch_size=n)) for n in (1, 3)
    )
    assert len(one) >= 3
    pd.testing.assert_frame_equal(one, many, rtol=1e-4)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("size", [1, 5])
def test_it_takes_a_cloud_that_is_one_point(name, size):
    data = blobs([0.05, -0.05], [1, 0], size=size)
    data.points[:] = data.points[:, :1]
    results = run(dataset=data, attacks=[ATTACKS[name]], defenses=["sor"], threats=OPEN)
    assert results.failures == []
    assert results.table().violations.sum() == 0


@pytest.mark.parametrize("name", NAMES)
def test_it_works_through_a_defense(name):
    results = run(
        attacks=[ATTACKS[name]],
        defenses=["sor", "srs"],
        threats=OPEN[1:] if name.startswith("corrupt-") else OPEN[:1],
        adaptive=True,
        limit=3,
        draws=2,
    )
    assert set(results.table().status) == {"ok"}, results.table().reason.tolist()
    assert results.table().violations.sum() == 0
