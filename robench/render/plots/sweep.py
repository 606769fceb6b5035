"""A result, such as the success rate, plotted against an option or a limit."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle
from math import isfinite

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from robench.base.errors import RobenchError, did_you_mean
from robench.base.escaping import printable
from robench.render.figures import COLOURS, plot_style, style_axes, wrap_text
from robench.results.cells import Cell
from robench.results.layout import check_columns
from robench.results.table import Record

_OPTIONS = re.compile(r":.*?(?=#\d+$|$)")
_LINE_STYLES = ["o-", "s--", "^:", "v-.", "D-", "x--"]


@dataclass(frozen=True)
class _Point:
    """One point of a curve: a cell, its value on the x axis, and its other settings."""

    x: float
    row: Record
    cell: Cell
    victim: str
    settings: dict[str, str]


@plot_style
def curves(rows: dict[Cell, Record], against: str, columns: Sequence[str]) -> Figure:
    """A panel for each sample list and victim, and a curve for each remaining combination."""
    if len(columns) > 1:
        raise RobenchError("a plot shows one column")
    column = columns[0] if columns else "success_rate"
    check_columns(rows.values(), [column])
    points = [point for cell, row in rows.items() if (point := _point(cell, row, against, column))]
    if not points:
        numeric = {name for cell in rows for name in _numeric_options(cell)}
        hint = did_you_mean(against, numeric - {against})
        raise RobenchError(f"no finished cell has {column} and a numeric option '{against}' {hint}")
    values: dict[str, dict[str, None]] = defaultdict(dict)
    for point in points:
        for name, value in point.settings.items():
            values[name][value] = None
    varying = [name for name in values if len(values[name]) > 1]
    data = list(dict.fromkeys(point.cell.record.samples for point in points))
    victims = list(dict.fromkeys(point.victim for point in points))

    series: dict[tuple[int, int, tuple[str, ...]], list[_Point]] = defaultdict(list)
    for point in points:
        panel = data.index(point.cell.record.samples), victims.index(point.victim)
        rest = [name for name in varying if not name.startswith("victim")]
        series[*panel, _label(point, rest)].append(point)
    styles = _styles([label for *_, label in series])

    figure = Figure((2.2 + 3 * len(victims), 0.6 + 2.6 * len(data)), layout="constrained")
    panels = figure.subplots(len(data), len(victims), sharex=True, sharey=True, squeeze=False)
    legend = {}
    for (panel_row, panel_column, label), members in series.items():
        axes, samples = panels[panel_row, panel_column], members[0].cell.samples
        legend[printable(", ".join(label))] = _draw(axes, members, column, *styles[label])
        title = victims[panel_column], f"{samples.dataset}, {len(samples.ids)} samples"
        axes.set_title("\n".join(map(printable, title)), fontsize=9)
    for axes in panels[-1]:
        axes.set_xlabel(printable(against))
    for axes in panels[:, 0]:
        axes.set_ylabel(printable(column.replace("_", " ")))
    if len(legend) > 1:
        figure.legend([*legend.values()], [*legend], loc="outside right upper", frameon=False)
    figure.supxlabel(wrap_text(_caption(points, column), inches=figure.get_figwidth()), fontsize=8)
    return figure


def _numeric_options(cell: Cell) -> dict[str, tuple[str, float]]:
    """Each numeric option's component kind and value. A limit hides an option of its name."""
    found = {}
    for kind, options in cell.record.options.items():
        for name, text in options.items():
            try:
                if isfinite(value := float(text)):
                    found[name] = kind, value
            except ValueError:
                continue
    return found


def _point(cell: Cell, row: Record, against: str, column: str) -> _Point | None:
    if against not in (numeric := _numeric_options(cell)):
        return None
    if not isinstance(row.get(column), int | float):
        return None
    owner, x = numeric[against]
    settings = {kind: _OPTIONS.sub("", row[kind]) for kind in ("victim", "defense", "attack")}
    settings |= {name: str(row[name]) for name in ("mode", "class") if name in row}
    settings["run.seed"] = str(row["seed"])
    for kind, options in cell.record.options.items():
        settings |= {f"{kind}.{name}": value for name, value in options.items()}
    del settings[f"{owner}.{against}"]
    victim = re.sub(f"(?<=[:,]){re.escape(against)}=[^,#]*,?", "", row["victim"]).rstrip(":,")
    return _Point(x, row, cell, victim if owner == "victim" else row["victim"], settings)


def _label(point: _Point, names: Sequence[str]) -> tuple[str, ...]:
    return tuple(
        f"{name.partition('.')[2]}={point.settings[name]}" if "." in name else point.settings[name]
        for name in names
        if name in point.settings
    )


def _styles(labels: Sequence[tuple[str, ...]]) -> dict[tuple[str, ...], tuple[str, str]]:
    """The first setting picks the colour, and the others the line style."""
    colours = dict(zip(dict.fromkeys(label[:1] for label in labels), cycle(COLOURS)))
    line_styles = dict(zip(dict.fromkeys(label[1:] for label in labels), cycle(_LINE_STYLES)))
    return {label: (colours[label[:1]], line_styles[label[1:]]) for label in labels}


def _draw(axes: Axes, points: list[_Point], column: str, colour: str, line_style: str) -> Artist:
    points = sorted(points, key=lambda point: point.x)
    xs = [point.x for point in points]
    (line,) = axes.plot(
        xs, [p.row[column] for p in points], line_style, color=colour, markersize=3.5
    )
    if f"{column}_low" in points[0].row:
        low, high = ([p.row[f"{column}_{end}"] for p in points] for end in ("low", "high"))
        axes.fill_between(xs, low, high, color=colour, alpha=0.08, linewidth=0)
        axes.set_ylim(-0.02, 1.02)
        axes.yaxis.set_major_formatter("{x:.0%}")
    if len(xs) <= 8:
        axes.set_xticks(xs)
    style_axes(axes)
    return line


def _caption(points: Sequence[_Point], column: str) -> str:
    facts = ["Bands are 95% intervals"] * (f"{column}_low" in points[0].row)
    for kind in ("attack", "defense", "threat", "mode"):
        names = {point.settings.get(kind, point.row[kind]) for point in points}
        facts += [f"{kind}: {name}" for name in names if len(names) == 1]
    notes = {point.cell.samples.dataset: point.cell.samples.note for point in points}
    facts += [f"{name}: {note}" for name, note in notes.items() if note]
    return ". ".join(facts) + "."
