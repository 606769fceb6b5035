"""The panels, labels and caption of a figure of a run's cells."""

import re
from collections.abc import Sequence
from math import ceil

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from robench.base.errors import RobenchError
from robench.base.escaping import printable
from robench.base.words import counted
from robench.render.figures import style_axes, wrap_text
from robench.results.cells import Cell

_MAX_PANELS = 48
_PANEL_WIDTH, _PANEL_HEIGHT = 3.3, 2.7


def distinct_attacks(cells: Sequence[Cell]) -> list[Cell]:
    """The first cell for each set of adversarial clouds, which several cells may share."""
    firsts: dict[tuple[str, object], Cell] = {}
    for cell in cells:
        firsts.setdefault((cell.record.attack_key, cell.names.get("class")), cell)
    return list(firsts.values())


def _settings(cell: Cell) -> dict[str, str]:
    return cell.names | {
        "samples": counted(cell.size, "sample"),
        "seed": f"seed {cell.record.seed}",
    }


def labels_of(cells: Sequence[Cell], without: Sequence[str] = ()) -> dict[Cell, str]:
    """For each cell, the settings in which the cells differ; the attack, if they differ in none."""
    settings = {cell: _settings(cell) for cell in cells}
    names = [name for name in settings[cells[0]] if name not in without]
    varying = [name for name in names if len({each.get(name) for each in settings.values()}) > 1]
    return {
        cell: printable(", ".join(filter(None, map(each.get, varying or ["attack"]))))
        for cell, each in settings.items()
    }


def caption_of(cells: Sequence[Cell]) -> str:
    """The settings that all the cells have in common."""
    settings = [_settings(cell) for cell in cells]
    shared = [
        value if name in ("samples", "seed") else f"{name}: {value}"
        for name, value in settings[0].items()
        if value and all(each.get(name) == value for each in settings)
    ]
    notes = dict.fromkeys(cell.samples.note for cell in cells if cell.samples.note)
    return f"{'; '.join([*shared, *notes])}."


def check_panel_count(count: int) -> None:
    if count > _MAX_PANELS:
        raise RobenchError(
            f"the figure would have {count} panels, and the limit is {_MAX_PANELS}; "
            "pick cells with -v, -a or -t"
        )


def panels(
    count: int, cells: Sequence[Cell], note: str, columns: int = 4
) -> tuple[Figure, list[Axes]]:
    """A figure of `count` empty panels, above the note and the cells' common settings."""
    check_panel_count(count)
    columns = min(count, columns)
    rows, width = ceil(count / columns), 1 + _PANEL_WIDTH * columns
    figure = Figure((width, 0.9 + _PANEL_HEIGHT * rows), layout="constrained")
    axes = [figure.add_subplot(rows, columns, 1 + position) for position in range(count)]
    for each in axes:
        style_axes(each)
    figure.supxlabel(wrap_text(f"{note} {caption_of(cells)}", inches=width), fontsize=8)
    return figure, axes


def title(axes: Axes, text: str) -> None:
    # A space after each comma lets a long list of options wrap.
    axes.set_title(wrap_text(re.sub(", ?", ", ", text), inches=3), fontsize=9)
