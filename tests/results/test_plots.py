import pytest

import robench
from robench.render.plots.sweep import curves
from tests.toys import run


def drawn(results, against, *columns):
    figure = curves(results._records, against, columns)
    return [[line.get_xydata().tolist() for line in axes.lines] for axes in figure.axes]


def spend(model, batch, threat, *, share: float = 1.0):
    moved = batch.points.clone()
    moved[..., 0] += share * threat.linf * (1 - 2 * batch.labels[:, None])
    return moved


@pytest.fixture(scope="module")
def results():
    attacks = [robench.use(spend, name="$\\bad{", share=share) for share in (1.0, 0.1)]
    return run(attacks=attacks, threats=["linf=0.6|0.01|0.1"])


def test_a_curve_against_the_budget_for_each_other_option(results):
    assert drawn(results, "linf") == [
        [[[0.01, 0], [0.1, 0.5], [0.6, 1]], [[0.01, 0], [0.1, 0], [0.6, 0.5]]]
    ]


def test_a_curve_against_an_option_at_its_default_too(results):
    one = results.only(threat="linf=0.6")
    assert drawn(one, "share", "robust_accuracy") == [[[[0.1, 0.4], [1, 0]]]]


def test_a_plot_is_saved_and_a_typo_is_named(results, tmp_path):
    results.save(tmp_path / "plot.png", against="share")
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(robench.RobenchError, match="did you mean 'share'"):
        results.save(tmp_path / "other.png", against="shar")
    assert [path.name for path in tmp_path.iterdir()] == ["plot.png"]
