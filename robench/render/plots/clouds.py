"""Clouds before and after each attack, with the changed points marked."""

from collections.abc import Sequence
from dataclasses import replace

from matplotlib.figure import Figure

from robench.base.errors import RobenchError
from robench.render.plots.layout import caption_of, check_panel_count, distinct_attacks, labels_of
from robench.render.viewer import PanelRow, Scene
from robench.render.viewer.attacks import CHANGE_MARKERS, clean_and_attacked
from robench.render.viewer.picture import draw_scene
from robench.results.cells import Cell

_DEFAULT_SAMPLES = 3


def before_and_after(cells: Sequence[Cell], ids: Sequence[str]) -> Figure:
    """A row for each sample: its clean cloud, and each attack's adversarial cloud."""
    cells = distinct_attacks(cells)
    if len({cell.samples.fingerprint for cell in cells}) > 1:
        raise RobenchError("the run has several datasets; pick one with -d")
    shared = [name for name in cells[0].ids if all(name in cell.ids for cell in cells)]
    if not (shown := shared if ids else shared[:_DEFAULT_SAMPLES]):
        raise RobenchError("the cells share no sample; pick some with -v, -a or -t")
    check_panel_count(len(shown) * (1 + len(cells)))
    labels = labels_of(cells, without=("samples", "defense"))
    rows = []
    for name in shown:
        panels = []
        for cell in cells:
            sample = cell.of_samples([name])
            ((clean, attacked),) = clean_and_attacked(sample)
            status = "fooled" if sample.verdicts.success[0] else "no success"
            panels.append(replace(attacked, title=labels[cell], status=status))
        # The cells' victims may disagree on the clean cloud, so it gets no status.
        rows.append(PanelRow([replace(clean, status=""), *panels], f"{name} ({sample.classes[0]})"))
    return draw_scene(Scene(rows, CHANGE_MARKERS, caption=caption_of(cells)))
