import pytest
import torch

from robench import Clouds, RobenchError, Threat, toolkit
from robench.threats.admission import admit

CLEAN = torch.rand(1, 64, 3, generator=torch.Generator().manual_seed(0)) - 0.5
NOISE = torch.randn(1, 64, 3, generator=torch.Generator().manual_seed(1))


def violation(text, result, clean=CLEAN):
    return admit(Threat.parse(text), clean, result)[1][0]


@pytest.mark.parametrize("name", ["linf", "shift", "l2", "total_shift", "chamfer", "hausdorff"])
@pytest.mark.parametrize("scale", [3e-3, 2e-5])
def test_rounding_at_the_limit_passes_and_one_percent_over_does_not(name, scale):
    limit = float(getattr(toolkit, name)(CLEAN.double(), CLEAN.double() + scale * NOISE))
    assert violation(f"{name}={limit}", CLEAN + scale * NOISE) == ""
    assert violation(f"{name}={limit}", CLEAN + 1.01 * scale * NOISE).startswith(name)


def test_a_zero_budget_allows_not_one_rounding_step():
    nudged = CLEAN.clone()
    nudged[0, 0, 0] = nudged[0, 0, 0].nextafter(torch.tensor(1.0))
    assert violation("l2=0", CLEAN.clone()) == ""
    assert violation("l2=0", nudged).startswith("l2")


def test_what_a_threat_does_not_name_it_does_not_allow():
    longer = torch.cat([CLEAN, CLEAN[:, :1]], 1)
    assert violation("l2=9", longer).startswith("added")
    assert violation("l2=9", CLEAN[:, 1:]).startswith("dropped")
    assert violation("added=1", longer) == ""
    assert violation("added=1", longer + 0.01).startswith("moved")
    assert violation("dropped=5", CLEAN[:, 1:] + 0.01) != ""
    assert violation("moved=64", CLEAN * 3.5).startswith("radius")
    assert violation("added=1", torch.cat([CLEAN, torch.ones(1, 1, 3)], 1)).startswith("radius")
    assert violation("unbounded", CLEAN[:, 5:] * 9) == ""
    assert violation("unbounded", CLEAN[:, :0]) == "no points"


def test_dropped_points_are_told_by_exact_match_in_any_order():
    survivors = [40, 3, 17, 63]
    clouds, violations = admit(Threat(dropped=60), CLEAN, CLEAN[:, survivors])
    assert violations == [""]
    assert clouds.mask[0].nonzero()[:, 0].tolist() == sorted(survivors)
    assert violation("dropped=59", CLEAN[:, survivors]).startswith("dropped: 60")
    assert violation("dropped=63", CLEAN[:, [5, 5]]).startswith("added: 1")


def test_what_a_mask_hides_is_neither_checked_nor_kept():
    mask = torch.arange(64)[None] >= 2
    hidden = torch.where(mask[..., None], CLEAN, torch.nan)
    clouds, violations = admit(Threat(dropped=2), CLEAN, Clouds(hidden, mask))
    assert violations == [""]
    assert clouds.points.isfinite().all()


def test_only_the_samples_that_break_the_threat_are_replaced():
    clean = CLEAN.repeat(3, 1, 1)
    result = clean + torch.tensor([0.05, 0.5, torch.nan])[:, None, None]
    clouds, violations = admit(Threat(linf=0.1), clean, result)
    assert violations == ["", "linf: 0.5, over 0.1", "not finite"]
    assert torch.equal(clouds.points, torch.cat([result[:1], clean[1:]]))


@pytest.mark.parametrize(
    "result", [None, "clouds", CLEAN[0], CLEAN.mT, CLEAN.repeat(2, 1, 1), CLEAN.long(), (CLEAN, 1)]
)
def test_a_result_of_the_wrong_shape_is_a_violation(result):
    assert violation("unbounded", result).startswith("wrong shape")


@pytest.mark.parametrize("form", [torch.Tensor.numpy, torch.Tensor.double, list])
def test_arrays_doubles_and_lists_are_read(form):
    assert torch.equal(admit(Threat(linf=1), CLEAN, form(CLEAN + 0.5))[0].points, CLEAN + 0.5)


def test_a_threat_has_one_spelling():
    assert str(Threat.parse(" moved = 300, l2=0.50, total-shift=2")) == (
        "l2=0.5,total_shift=2,moved=300"
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("lnif=0.1", "did you mean 'linf'"),
        ("unbonded", "did you mean 'unbounded'"),
        ("l2=-1", "greater than or equal to 0"),
        ("l2=nan", "finite"),
        ("l2=0,5", "valid number"),
        ("moved=1.5", "valid integer"),
        ("l2=1,l2=2", "given twice"),
        ("total-shift=1,total_shift=1", "given twice"),
        ("l2=1,targeted,targeted", "given twice"),
        ("l2=1,targeted,targeted=false", "given twice"),
        ("l2=1,targetted", "did you mean 'targeted'"),
        ("l2=", "key=value"),
        ("unbounded=true,l2=1", "or else"),
    ],
)
def test_a_bad_threat_says_why(text, message):
    with pytest.raises(RobenchError, match=message):
        Threat.parse(text)
