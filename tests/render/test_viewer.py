"""The cloud viewer, as a matplotlib figure and in Chromium."""

import subprocess
import sys

import numpy as np
import pytest
from matplotlib.colors import to_hex

import robench
from robench.render.figures import save_figure
from robench.render.viewer import Marker, Panel, PanelRow, Scene, scene_as_page
from robench.render.viewer.attacks import clean_and_attacked
from robench.render.viewer.picture import draw_scene, project
from tests import toys

MARKUP = r"</script><img src=x> $\oops$"
CORNERS = np.array([[1.0, 0, 0], [0, 1, 0], [0, 0, 1], [-1, -1, -1]])
MARKERS = [
    Marker(MARKUP, "#ff0000", 60, dark_colour="#ffff00"),
    Marker("green", "#00ff00", 60),
    Marker("blue", "#0000ff", 60, outlined=True),
    Marker("black", "#000000", 60, cross=True),
]

# After the next paint: on each canvas, the centre of each pure colour's pixels, from 0 to 1.
LOOK = """async colours => {
  for (const _ of [1, 2, 3]) await new Promise(requestAnimationFrame);
  return [...document.querySelectorAll("canvas")].map(canvas => {
    const size = canvas.width;
    const copy = new OffscreenCanvas(size, size).getContext("2d");
    copy.drawImage(canvas, 0, 0);
    const pixels = new Uint32Array(copy.getImageData(0, 0, size, size).data.buffer);
    return colours.map(colour => {
      const at = [...pixels.keys()].filter(index => pixels[index] === colour);
      const mean = part => at.reduce((sum, index) => sum + part(index) + 0.5, 0) / at.length / size;
      return [mean(index => index % size), mean(index => Math.floor(index / size))];
    });
  });
}"""
RED, GREEN, BLUE, YELLOW = 0xFF0000FF, 0xFF00FF00, 0xFFFF0000, 0xFF00FFFF


def row(title="", points=CORNERS, **choices):
    panel = Panel(MARKUP, points, np.arange(4), MARKUP, MARKUP)
    return PanelRow([panel, panel], title, choices)


def show(page, tmp_path, *rows):
    text = scene_as_page(Scene(rows, MARKERS, MARKUP, MARKUP))
    (tmp_path / "page.html").write_text(text, encoding="utf-8")
    page.set_viewport_size({"width": 400, "height": 900})
    page.goto((tmp_path / "page.html").as_uri())


def look(page, colours=(RED, GREEN, BLUE)):
    return np.array(page.evaluate(LOOK, list(colours)))


def test_the_view_is_upright_unmirrored_and_from_above():
    view = project(np.eye(3))
    assert view @ view.T == pytest.approx(np.eye(3))
    assert np.linalg.det(view) == pytest.approx(1)
    right, up, toward = view[2]
    assert right == pytest.approx(0) and up > toward > 0


def test_a_picture_wraps_rows_and_draws_each_marker(tmp_path):
    panel = row().panels[0]
    figure = draw_scene(Scene([PanelRow([panel] * 7, MARKUP)], MARKERS, MARKUP), max_columns=5)
    assert len({axes.get_position().x0 for axes in figure.axes}) == 4
    dots, outlines, crosses = figure.axes[0].collections
    far_to_near = project(CORNERS[:3])[:, 2].argsort()
    assert list(map(to_hex, dots.get_facecolors())) == [MARKERS[i].colour for i in far_to_near]
    np.testing.assert_allclose(outlines.get_offsets(), project(CORNERS[2:3])[:, :2])
    np.testing.assert_allclose(crosses.get_offsets(), project(CORNERS[3:])[:, :2])
    save_figure(figure, tmp_path / "picture.svg")


def test_far_points_are_counted_and_do_not_shrink_the_cloud():
    def throw(model, batch, threat, *, count: int):
        points = batch.points.clone()
        points[:, :count] += 1000
        return points

    for count, note in [(2, "14 unchanged, 2 moved, 2 out"), (16, "16 moved, 16 out")]:
        results = toys.run(attacks=[robench.use(throw, count=count)], threats=["unbounded"])
        _, attacked = clean_and_attacked(results._cells[0])[0]
        assert (attacked.note, len(attacked.points)) == (f"{note} of view", 16 - count)
        assert f"{note} of view" in results.render("html")


def test_a_page_stores_a_repeated_cloud_once():
    cloud = np.random.default_rng(0).random((10_000, 3))
    panel = Panel("", cloud, np.zeros(len(cloud), int))
    one, many = (len(scene_as_page(Scene([PanelRow([panel])] * n, MARKERS))) for n in (1, 20))
    assert many < 1.1 * one


def test_a_page_needs_neither_torch_nor_matplotlib():
    code = "import sys, robench.render.viewer; print({'matplotlib', 'torch'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.slow
def test_the_page_shows_what_the_picture_shows(page, tmp_path):
    show(page, tmp_path, row(MARKUP, 50 * CORNERS + 1000))
    right, up, _ = project(CORNERS[:3] / np.sqrt(3)).T
    expected = np.stack([0.5 + 0.48 * right, 0.5 - 0.48 * up], 1)
    assert look(page)[0] == pytest.approx(expected, abs=0.01)
    page.emulate_media(color_scheme="dark")
    assert look(page, [YELLOW])[0, 0] == pytest.approx(expected[0], abs=0.01)
    page.evaluate("document.documentElement.style.colorScheme = 'light'")
    assert look(page, [RED])[0, 0] == pytest.approx(expected[0], abs=0.01)
    assert page.inner_text("body").count(MARKUP) == 10
    assert page.evaluate("document.images.length") == 0


@pytest.mark.slow
def test_a_row_rotates_together_by_keys_mouse_and_touch(page, tmp_path):
    show(page, tmp_path, row(), row())
    start, canvas = look(page), page.locator("canvas").first

    def swipe():
        box, browser = canvas.bounding_box(), page.context.new_cdp_session(page)
        for kind, x in [("Start", 20), ("Move", 50), ("Move", 80), ("End", 80)]:
            points = [{"x": box["x"] + x, "y": box["y"] + 50}]
            browser.send(
                "Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points}
            )

    for rotate, reset in [
        (lambda: canvas.press("ArrowUp"), lambda: canvas.press("Home")),
        (lambda: canvas.drag_to(page.locator("canvas").nth(1)), canvas.dblclick),
        (swipe, lambda: canvas.press("Home")),
    ]:
        rotate()
        now = look(page)
        assert abs(now[0] - start[0]).max() > 0.02
        assert now[1] == pytest.approx(now[0], abs=0.01)
        assert now[2:] == pytest.approx(start[2:], abs=0.01)
        reset()
        assert look(page) == pytest.approx(start, abs=0.01)


@pytest.mark.slow
def test_menus_keep_their_choice_and_the_angle(page, tmp_path):
    pairs = ["a1", "a2", "b2", "b3", "c3"]
    show(page, tmp_path, *(row(pair, Attack=pair[0], Sample=pair[1]) for pair in pairs))
    page.locator("canvas").first.press("ArrowLeft")
    rotated = look(page)
    for menu, option, shown in [
        ("Sample", "2", "a2"),
        ("Attack", "b", "b2"),
        ("Attack", "c", "c3"),
    ]:
        page.get_by_label(menu, exact=True).select_option(option)
        assert page.locator("h2").all_inner_texts() == [shown]
    assert look(page) == pytest.approx(rotated, abs=0.01)
