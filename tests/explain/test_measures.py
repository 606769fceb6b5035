"""Each measure, against cases worked out by hand."""

from math import radians, sin

import numpy as np
import pytest

import robench
from robench_relevance.explain import Maps
from robench_relevance.explain.analyses import Parts, Planes, Segments, Trend
from robench_relevance.explain.analyses.common import mean_with_interval
from robench_relevance.explain.analyses.detectors import Segmenter, box_masks, fit, mean_iou
from robench_relevance.explain.analyses.planes import is_planar, normal_variance
from robench_relevance.explain.analyses.trend import THRESHOLDS
from robench_relevance.explain.levels import three_levels

X, Y, Z = np.eye(3)


def mask(*rows):
    return np.array([[char == "1" for char in row] for row in rows])


def maps_of(saliency, present=None, *, points=None, labels=None, **fields):
    saliency = np.array(saliency, np.float32)
    shapes, layers, size = saliency.shape
    points = np.zeros((shapes, size, 3)) if points is None else points
    data = robench.Dataset("toy", points, [0] * shapes if labels is None else labels, **fields)
    present = np.ones(saliency.shape, bool) if present is None else present
    return Maps(data, np.arange(shapes), ["0"] * shapes, list("abc"[:layers]), saliency, present)


def analysed(kind, maps):
    analysis = kind(maps.data)
    analysis.observe(maps)
    return analysis


@pytest.mark.parametrize(
    ("rule", "values", "present", "levels"),
    [
        ("range", [-3, -0.1, 0.1, 2.9, 3.1, 6], "111111", [0, 0, 1, 1, 2, 2]),
        ("range", [0, 10, 11.5, 13], "0111", [-1, 0, 1, 2]),
        ("range", [5, 5, 5], "111", [0, 0, 0]),
        ("range", [0, 0], "00", [-1, -1]),
        ("rank", [-9, 0, 1, 2, 3, 4, 5, 1000], "11111111", [0, 0, 0, 0, 1, 1, 2, 2]),
        ("rank", [7, 1, 2, 3], "0111", [-1, 0, 1, 2]),
        ("rank", [-1, -2, 0], "111", [0, 0, 0]),
    ],
)
def test_levels(rule, values, present, levels):
    assert three_levels(np.array([values], float), mask(present), rule).tolist() == [levels]


def test_the_control_is_as_many_of_the_layers_points():
    rng = np.random.default_rng(0)
    present = rng.random((50, 2, 40)) < 0.5
    maps = maps_of(rng.random(present.shape), present)
    assert (maps.control.sum(-1) == maps.salient.sum(-1)).all()
    assert not (maps.control & ~present).any()
    assert (maps.control & maps.salient).sum() / maps.salient.sum() == pytest.approx(0.37, abs=0.08)


def test_trend():
    saliency = [[[0, 4, 6, 10], [0, 0, 0, 1]], [[-10, -9, -8, 0], [0, 0, -1, 1]]]
    present = np.stack([mask("1111", "0011")] * 2)
    table = analysed(Trend, maps_of(saliency, present)).table
    first, second = table[table.layer == "a"], table[table.layer == "b"]
    assert first.share.tolist() == [3 / 8, 4 / 8, 3 / 8, 2 / 8]
    assert second.share.tolist() == [1 / 2] * 4
    assert second.share_of_cloud.tolist() == [1 / 4] * 4
    assert second.step.tolist() == second.change.tolist() == [1 / 8, 0, 1 / 8, 2 / 8]


def fan(degrees):
    return [np.cos(radians(degrees)) * Z + side * sin(radians(degrees)) * X for side in (-1, 1)]


@pytest.mark.parametrize(
    ("normals", "variance", "planar"),
    [
        ([Z, -Z, Z, -Z], 0, True),
        ([Z, Z], 0, False),
        ([X, X, Z, Z], 1 / 2, False),
        ([X, Y, Z], 2 / 3, False),
        (fan(22) * 2, sin(radians(22)) ** 2, True),
        (fan(23) * 2, sin(radians(23)) ** 2, False),
    ],
)
def test_normal_variance(normals, variance, planar):
    normals, chosen = np.array([[*normals, Y]]), mask("1" * len(normals) + "0")[None]
    assert normal_variance(normals, chosen).item() == pytest.approx(variance, abs=1e-9)
    assert is_planar(normals, chosen).item() == planar


def test_planes_with_estimated_normals():
    rng = np.random.default_rng(0)
    floor, wall = rng.random((2, 4, 100, 3))
    floor[..., 2], wall[..., 0] = 0, 3
    saliency = np.zeros((4, 3, 200))
    saliency[:, 0, :100] = saliency[:3, 1, 50:150] = saliency[3, 1, 100:] = saliency[:, 2, :2] = 1
    maps = maps_of(saliency, points=np.concatenate([floor, wall], 1))
    table = analysed(Planes, maps).table[:3]
    assert table.consistency.tolist() == [1, 1 / 4, 0]
    assert table.too_few.tolist() == [0, 0, 1]
    assert table.random.tolist() == table.whole_shape.tolist() == [0, 0, 0]
    assert table.consistency_low[0] == pytest.approx(4 / (4 + 1.96**2), abs=1e-4)


def test_parts_are_measured_on_the_shapes_that_have_them():
    saliency = [[[1, 1, 1, 0, 0, 0]], [[1, 0, 0, 0, 0, 0]]]
    present = np.stack([mask("111110"), mask("111111")])
    parts = [[0, 0, 1, 1, 1, 1], [1] * 6]
    table = analysed(Parts, maps_of(saliency, present, parts=parts, part_names=["leg"])).table
    assert table.part.tolist() == ["leg", "part 1"]
    assert table.shapes.tolist() == [1, 2]
    assert table.iou.tolist() == pytest.approx([2 / 3, (1 / 5 + 1 / 6) / 2])
    assert table.whole_shape.tolist() == pytest.approx([2 / 5, (3 / 5 + 1) / 2])
    assert table.iou_low.isna().tolist() == [True, False]


def test_boxes():
    points = np.array([[[0, 0, 0], [1, 1, 1], [0.5, 0, 1], [0.5, 0.5, 2]]], float)
    found = box_masks(points, mask("1100", "0000", "0001")[None])
    assert found[0].tolist() == mask("1110", "0000", "0001").tolist()


def test_mean_iou_counts_a_part_that_is_rightly_absent():
    guess, truth = np.array([[0, 0, 0, 1], [2, 0, 0, 0]]), np.array([[0, 0, 1, 1], [0] * 4])
    assert mean_iou(guess, truth, 3) == pytest.approx([(2 / 3 + 1 / 2 + 1) / 3, (3 / 4 + 1) / 3])


def test_fit_paints_a_small_box_over_a_large_one():
    masks, truth = mask("101010", "110000", "111110")[None], np.array([[2, 2, 1, 1, 1, 0]])
    assert fit(masks, truth, 3) == Segmenter(0, ((2, 1), (1, 2)))
    assert fit(masks, truth, 3, max_detectors=0) == Segmenter(1)


def rods(parts, labels):
    """Ten points along z. Layer a marks the ends of the top four."""
    points = np.tile(np.arange(10)[:, None] * Z, (len(labels), 1, 1))
    saliency = np.zeros((len(labels), 1, 10))
    saliency[..., [6, 9]] = 1
    return maps_of(saliency, points=points, labels=labels, classes=["rod", "rare"], parts=parts)


def test_segments_beside_the_whole_shape():
    segments = analysed(Segments, rods([[3] * 6 + [7] * 4] * 13, [0] * 8 + [1] * 5))
    row = segments.table.set_index("class").loc["rod"]
    assert (row.fitted, row.scored, row.miou, row.nearest) == (4, 4, 1, 1)
    assert row.whole_shape == pytest.approx(0.6 / 2)
    assert row.random < 1
    assert segments.left_out == {"rare": 5}
    assert segments.tables["detectors"].part.tolist() == ["part 3", "part 7"]


def test_scored_shapes_have_no_say_in_the_detectors():
    parts = np.array([[0] * 6 + [1] * 4] * 9)
    before = analysed(Segments, rods(parts, [0] * 9)).segmented["rod"]
    assert sorted([*before.fitted, *before.scored]) == list(range(9))
    parts[before.scored] = 1 - parts[before.scored]
    after = analysed(Segments, rods(parts, [0] * 9)).segmented["rod"]
    assert after.segmenter == before.segmenter
    assert not after.scores[:, [0, 3]].any()


def test_the_bootstrap_agrees_with_the_normal_interval():
    values = np.random.default_rng(0).normal(size=(400, 1))
    reach = 1.96 * values.std() / 20
    expected = values.mean() + np.array([0, -reach, reach])
    assert mean_with_interval([values], 0)[0] == pytest.approx(expected, abs=reach / 10)
    assert mean_with_interval([np.zeros((2, 1)), np.ones((9, 1))], 0).tolist() == [[0.5] * 3]


def test_summaries_hold_the_tables_values_in_per_cent():
    trend = analysed(Trend, maps_of([[[0, 4, 6, 10], [0, 0, 0, 1]]] * 2)).summary()[0]
    assert [column.heading for column in trend.columns] == THRESHOLDS
    assert [value.text for value in trend.rows[0].values] == ["75.0", "75.0", "50.0", "25.0"]
    assert [value.interval for value in trend.rows[1].values] == [("25.0", "25.0")] * 4
    rod = analysed(Segments, rods([[3] * 6 + [7] * 4] * 8, [0] * 8)).summary()[0].to_records()[0]
    assert [rod[name] for name in ("n", "salient", "whole")] == ["4", "100.0", "30.0"]
    assert rod["over whole"] == "+70.0"
