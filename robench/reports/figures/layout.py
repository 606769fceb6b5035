"""Sorting cells into panels, and naming them."""

from collections.abc import Sequence
from textwrap import fill

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from robench.base.errors import RobenchError
from robench.base.escaping import printable
from robench.base.words import counted
from robench.reports.panels import tidy
from robench.reports.rows import Cell

_MOST_PANELS = 48
_PANEL = 3.3, 2.7


def made_once(cells: Sequence[Cell]) -> list[Cell]:
    """One cell for each set of attacked clouds: the first to judge it."""
    firsts: dict[tuple[str, object], Cell] = {}
    for cell in cells:
        firsts.setdefault((cell.record.attack_key, cell.names.get("class")), cell)
    return list(firsts.values())


def _traits(cell: Cell) -> dict[str, str]:
    return cell.names | {
        "samples": counted(cell.size, "sample"),
        "seed": f"seed {cell.record.seed}",
    }


def labels_of(cells: Sequence[Cell], without: Sequence[str] = ()) -> dict[Cell, str]:
    """What tells each cell from the others; the attack, if nothing does."""
    traits = {cell: _traits(cell) for cell in cells}
    names = [name for name in traits[cells[0]] if name not in without]
    varying = [name for name in names if len({each.get(name) for each in traits.values()}) > 1]
    return {
        cell: printable(", ".join(filter(None, map(each.get, varying or ["attack"]))))
        for cell, each in traits.items()
    }


def panels(
    count: int, cells: Sequence[Cell], note: str, across: int = 4
) -> tuple[Figure, list[Axes]]:
    """A figure of `count` panels, over a caption of what its cells share."""
    if count > _MOST_PANELS:
        raise RobenchError(f"{count} panels are over {_MOST_PANELS}; pick cells with -v, -a or -t")
    across = min(count, across)
    down = -(-count // across)
    figure = Figure((1 + _PANEL[0] * across, 0.9 + _PANEL[1] * down), layout="constrained")
    axes = [figure.add_subplot(down, across, 1 + position) for position in range(count)]
    for each in axes:
        tidy(each)
    traits = [_traits(cell) for cell in cells]
    shared = [
        value if name in ("samples", "seed") else f"{name}: {value}"
        for name, value in traits[0].items()
        if value and all(each.get(name) == value for each in traits)
    ]
    notes = dict.fromkeys(cell.samples.note for cell in cells if cell.samples.note)
    caption = printable(f"{note} {'; '.join([*shared, *notes])}.")
    figure.supxlabel(fill(caption, 15 + 52 * across), fontsize=8)
    return figure, axes


def title(axes: Axes, text: str) -> None:
    axes.set_title(fill(text.replace(",", ", ").replace(",  ", ", "), 42), fontsize=9)
