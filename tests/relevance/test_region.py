import numpy as np
import pytest
import torch
from scipy.spatial import KDTree

import robench
from robench_relevance.flow import relevance


@pytest.fixture(scope="module")
def shapes():
    return robench.dataset("shapes", per_class=1)


@pytest.fixture
def attack(shapes, tmp_path):
    """Attacks one shape, and returns the clean cloud, the attacked one and the sample's row."""

    def go(attack, threat="unbounded", victim="pointnet"):
        results = robench.run(
            dataset=shapes, victims=[victim], attacks=[attack], threats=[threat], ids=["chair_0000"]
        )
        assert results.failures == []
        results.export(tmp_path / "clouds.npz", overwrite=True)
        clouds = np.load(tmp_path / "clouds.npz")
        return clouds["clean"][0], clouds["data"][0], results.samples().iloc[0]

    return go


def saliency_of(clean, layer=-1, victim="pointnet"):
    found = relevance(robench.victim(victim), torch.tensor(clean)[None], [layer])
    return next(iter(found.saliency.values()))[0].numpy()


def moved_rows(clean, attacked):
    return set(np.flatnonzero((clean != attacked).any(1)))


@pytest.mark.parametrize("layer", [-1, "input"])
def test_the_regions_of_the_most_relevant_points_go_onto_the_least_relevant(attack, layer):
    clean, attacked, row = attack(f"region:regions=3,neighbours=9,move=onto,layer={layer}")
    saliency = saliency_of(clean, layer)
    members = set(KDTree(clean).query(clean[np.argsort(-saliency)[:3]], 10)[1].ravel())
    assert moved_rows(clean, attacked) == members
    gaps, landed = KDTree(clean).query(attacked[sorted(members)])
    assert not gaps.any() and not members & set(landed)
    others = np.delete(saliency, sorted(members))
    assert np.sort(saliency[landed]).tolist() == np.sort(others)[: len(members)].tolist()
    assert (row.forward_passes, row.backward_passes) == (1, 1)


def test_a_translated_region_keeps_its_shape(attack):
    clean, attacked, _ = attack("region:regions=1,neighbours=20")
    saliency, members = saliency_of(clean), sorted(moved_rows(clean, attacked))
    assert len(members) == 21
    assert np.ptp((attacked - clean)[members], axis=0).max() < 1e-6
    quietest = np.where(np.isin(np.arange(len(clean)), members), np.inf, saliency).argmin()
    np.testing.assert_allclose(attacked[saliency.argmax()], clean[quietest], atol=1e-6)


def test_a_count_of_points_goes_to_the_first_region(attack):
    clean, attacked, row = attack("region", "moved=12")
    nearest = KDTree(clean).query(clean[saliency_of(clean).argmax()], 12)[1]
    assert moved_rows(clean, attacked) == set(nearest) and row.violation == ""


def test_without_overlap_no_centre_lies_in_another_region(attack):
    moved = [attack(f"region:regions=12,overlap={flag}")[2].moved for flag in (True, False)]
    assert moved[0] < moved[1]


def test_the_control_needs_no_model(attack):
    row = attack("region:centres=random,destinations=random")[2]
    assert row.forward_passes == 0 and row.moved > 40


def test_relevance_is_mapped_back_through_the_referees_shuffle(attack):
    fixed = attack("region", victim="pointnet")[1]
    np.testing.assert_array_equal(attack("region", victim="pointnet:shuffle=true")[1], fixed)


def test_l3a_can_take_its_centres_from_relevance(attack):
    clean, attacked, row = attack("l3a:centres=relevance:layer=feat.conv2,m=2,n=3,steps=5")
    centres = np.argsort(-saliency_of(clean, "feat.conv2"))[:2]
    assert set(centres) <= moved_rows(clean, attacked)
    assert moved_rows(clean, attacked) <= set(KDTree(clean).query(clean[centres], 4)[1].ravel())
    assert row.attack == "l3a:centres=relevance:layer=feat.conv2,m=2,n=3,steps=5"
    with pytest.raises(robench.RobenchError, match="did you mean 'relevance'"):
        attack("l3a:centres=relevence")


@pytest.mark.slow
def test_the_suite_writes_its_tables_and_its_plot(tmp_path):
    small = robench.dataset("shapes", per_class=1, points=64)
    results = robench.run("relevance-flow", dataset=small, limit=1, out=tmp_path, progress=False)
    assert set(results.table().status) == {"ok"}
    written = sorted(path.name for path in (tmp_path / "reports").iterdir())
    assert written == ["by-class.md", "success-against-regions.png", "success-and-time.md"]
