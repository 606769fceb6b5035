"""Tables across a name, corruption errors, and the figures."""

import json
from collections import Counter

import numpy as np
import pytest
import torch
from matplotlib.colors import to_hex

import robench
from robench import RobenchError
from robench.render.plots import draw
from robench.render.plots.budget import success_curve
from robench.render.plots.traces import mean_trace, shares_by_displacement
from robench.render.viewer.attacks import CHANGE_MARKERS
from tests.toys import SignOfX, blobs, push, run


class Leaning(torch.nn.Module):
    """Class 1 if the cloud's mean x is over 0.15."""

    def forward(self, points):
        score = points[..., 0].mean(1) - 0.15
        return torch.stack([-score, score], 1)


def pushes(*distances, name="push"):
    return [robench.use(push, name=name, by=by) for by in distances]


def test_a_table_across_attacks_holds_each_cells_figure():
    results = run(attacks=pushes(0.01, 0.06), victims=[SignOfX(), Leaning()])
    text = results.render("md", ["robust_accuracy"], across="attack").replace("\\", "")
    assert "| victim | push:by=0.01 | push:by=0.06 |" in text
    assert "| SignOfX | 80.0% (49-94) | 40.0% (17-69) |" in text
    assert "**Defense:** none" in text
    assert max(map(len, results.render(across="victim").splitlines())) <= 80


def test_a_table_across_threats_or_modes_joins_their_boards(tmp_path):
    for adaptive in (False, True):
        run(attacks=["fgm"], threats=["linf=0.01", "linf=0.1"], adaptive=adaptive, out=tmp_path)
    results = robench.load(tmp_path)
    assert results.render("md", across="mode").count("| unaware | adaptive |") == 2
    assert results.render("latex", across="threat").count(r"0.0\% (0--32) & 50.0\% (22--78)") == 2


def test_corruption_errors_by_hand():
    data = blobs([-0.1, 0.1, 0.2, 0.3, 0.4], [1] * 5)
    attacks = [*pushes(0.12, 0.22, name="near"), *pushes(0.33, name="far")]
    results = run(
        dataset=data, victims=[SignOfX(), Leaning()], attacks=attacks, threats=["unbounded"]
    )
    base, other = json.loads(results.render("json", mce="SignOfX"))
    assert (base["mce"], base["rmce"], base["mce_low"], base["mce_high"]) == (1, 1, 1, 1)
    # Wrong of five, clean and at the three distances: 1, 2, 3, 4 against 2, 3, 4, 5.
    assert (other["ce_near"], other["ce_far"]) == pytest.approx((7 / 5, 5 / 4))
    assert other["mce"] == pytest.approx((7 / 5 + 5 / 4) / 2)
    assert other["rmce"] == pytest.approx(1)
    assert other["mce_low"] < other["mce"] < other["mce_high"]
    assert "1.32" in results.render(mce="SignOfX")
    with pytest.raises(RobenchError, match="no victim 'dgcnn'"):
        results.render(mce="dgcnn")


def test_success_against_budget_counts_the_successes_within_each_distance():
    def just_enough(model, batch, threat):
        return batch.points - 1.5 * batch.points.mean(1, keepdim=True)

    data = blobs([0.02, 0.04, 0.06, 0.5, -0.1], [1] * 5)
    results = run(dataset=data, attacks=[just_enough])
    sizes, rates = success_curve(results._cells[0], "linf")
    assert sizes == pytest.approx([0.03, 0.06, 0.09], rel=1e-4)
    assert rates.tolist() == [0.25, 0.5, 0.75]


@pytest.fixture(scope="module")
def traced():
    def three_points(model, batch, threat):
        points = batch.points.clone()
        model(points)
        points[:, 0, 0] -= 0.1
        points[:, 1:3, 1] += 0.025
        model[:1](points[:1])
        return points

    named = robench.use(three_points, name="$x_1$ <b>")
    return run(dataset=blobs([0.01, 0.01], [1, 1]), attacks=[named, "fgm"], trace=True)


def test_shares_by_displacement_by_hand(traced):
    shares = shares_by_displacement(traced._cells[0])
    assert shares["points"][[2, 9]] == pytest.approx([2 / 3, 1 / 3])
    assert shares["cost"][[2, 9]] == pytest.approx([1 / 3, 2 / 3], rel=1e-4)
    assert shares["contribution"][[2, 9]] == pytest.approx([0, 1], abs=1e-4)


def test_a_sample_that_ends_sooner_keeps_its_last_values(traced):
    course = mean_trace(traced._cells[0])
    assert course["l2"] == pytest.approx([0, np.sqrt(0.1**2 + 2 * 0.025**2) / 2], rel=1e-4)
    assert course["true class"] + course["wrong class that leads at the end"] == pytest.approx(1)


def test_the_moved_points_are_marked(traced):
    _, marked, _ = draw("clouds", traced._cells, None, ["1"]).axes
    colours = Counter(map(to_hex, marked.collections[0].get_facecolors()))
    assert [colours[marker.colour] for marker in CHANGE_MARKERS] == [13, 3, 0, 0]
    assert marked.get_title().startswith("$x_1$ <b>\n13 unchanged, 3 moved")


@pytest.mark.parametrize("figure", ["budget", "clouds", "convergence", "displacement"])
def test_each_figure_is_written(traced, figure, tmp_path):
    traced.save(tmp_path / "figure.png", figure=figure)
    assert (tmp_path / "figure.png").read_bytes().startswith(b"\x89PNG")


def test_a_figure_says_what_it_lacks(tmp_path):
    results = run()
    with pytest.raises(RobenchError, match="--trace"):
        results.save(tmp_path / "a.png", figure="convergence")
    with pytest.raises(RobenchError, match="no sample 'x'"):
        results.save(tmp_path / "a.png", figure="clouds", ids=["x"])
    with pytest.raises(RobenchError, match="unknown distance 'l3'"):
        results.save(tmp_path / "a.png", figure="budget", against="l3")
    assert not list(tmp_path.iterdir())


def test_a_baseline_with_few_errors_leaves_the_interval_open():
    matrix = {"dataset": blobs([0.1, 0.2, 0.2], [1] * 3), "threats": ["unbounded"]}
    results = run(**matrix, victims=[SignOfX(), Leaning()], attacks=pushes(0.12))
    assert "3.00 (1.00-?)" in results.render("md", mce="SignOfX")
    assert json.loads(results.render("json", mce="SignOfX"))[1]["mce_high"] is None
