"""Scenes of a run: clean clouds beside what the attacks made of them."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from robench.base.errors import RobenchError, did_you_mean
from robench.render.viewer.scene import Marker, Panel, PanelRow, Scene, Tone, bounding_sphere
from robench.results.cells import Cell
from robench.results.result import model_name

CHANGE_MARKERS = [
    Marker("unchanged", "#7d8799", 6, "#8f9bb3"),
    Marker("moved", "#d55e00", 7, "#ff8442", outlined=True),
    Marker("added", "#0072b2", 14, "#3f9dff", outlined=True),
    Marker("dropped", "#009e73", 12, "#2fcf9f", cross=True, outlined=True),
]
_UNCHANGED, _MOVED, _ADDED, _DROPPED = range(4)
_LABELS = [marker.label for marker in CHANGE_MARKERS]

# A point farther away than so many radii of the clean cloud would shrink that cloud to a dot.
_MAX_RADII = 3
_MAX_SAMPLES = 6
_MAX_POINTS = 2_000_000


def clean_and_attacked(cell: Cell) -> list[tuple[Panel, Panel]]:
    """Two panels for each of the cell's samples. The second marks what the attack changed."""
    pairs = []
    for row, clean in enumerate(cell.clean_points):
        points, changes = _changes(clean, cell.attacked["points"][row], cell.attacked["mask"][row])
        centre, radius = bounding_sphere(clean)
        near = np.linalg.norm(points - centre, axis=1) <= _MAX_RADII * radius
        counts = dict(zip(_LABELS, np.bincount(changes), strict=False))
        counts["out of view"] = (~near).sum()
        note = ", ".join(f"{count} {label}" for label, count in counts.items() if count)
        before = _status(cell.verdicts.clean_right[row])
        after = _status(cell.verdicts.attacked_right[row])
        unchanged = np.full(len(clean), _UNCHANGED)
        pairs.append(
            (
                Panel("Clean", clean, unchanged, f"{len(clean)} points", *before),
                Panel("Attacked", points[near], changes[near], note, *after),
            )
        )
    return pairs


def _changes(
    clean: NDArray[np.float32], attacked: NDArray[np.float32], mask: NDArray[np.bool_]
) -> tuple[NDArray[np.float32], NDArray[np.integer]]:
    """The points to show, and what happened to each. A dropped point is shown where it was."""
    size = len(clean)
    original, kept, added = attacked[:size], mask[:size], attacked[size:][mask[size:]]
    changes = np.select([~kept, (original != clean).any(1)], [_DROPPED, _MOVED], _UNCHANGED)
    return (
        np.concatenate([np.where(kept[:, None], original, clean), added]),
        np.concatenate([changes, np.full(len(added), _ADDED)]),
    )


def _status(correct: bool) -> tuple[str, Tone]:
    return ("classified correctly", "good") if correct else ("misclassified", "bad")


def browse_attacks(cells: Sequence[Cell], ids: Sequence[str]) -> Scene:
    """One pair of clouds at a time, with menus for the finished cell and for the sample.

    Without `ids` it holds the first few samples, and fewer in a large run, to keep the page small.
    """
    known = {name for cell in cells for name in cell.ids}
    for name in ids:
        if name not in known:
            raise RobenchError(f"the run has no sample '{name}' {did_you_mean(name, known)}")
    size = cells[0].of_samples(cells[0].ids[:1]).clean_points.shape[1]
    # Cells that share an attack's clouds add nothing to the page's size.
    distinct = len({cell.record.attack_key for cell in cells})
    count = min(_MAX_SAMPLES, max(1, _MAX_POINTS // (size * distinct)))
    rows = []
    for cell, label in zip(cells, _menu_labels(cells), strict=True):
        if chosen := [name for name in cell.ids if name in ids] if ids else cell.ids[:count]:
            part = cell.of_samples(chosen)
            pairs = clean_and_attacked(part)
            for name, class_name, pair in zip(part.ids, part.classes, pairs, strict=True):
                choices = {"Attack": label, "Sample": f"{name} ({class_name})"}
                rows.append(PanelRow(pair, choices=choices))
    return Scene(rows, CHANGE_MARKERS)


def _menu_labels(cells: Sequence[Cell]) -> list[str]:
    """A distinct label for each cell. Cells that differ only in dataset or seed are numbered."""
    labels = []
    uses: Counter[str] = Counter()
    for cell in cells:
        record = cell.record
        mode = f"from {record.surrogate}" if record.surrogate else record.mode
        model = model_name(record.victim, record.defense)
        label = f"{record.attack} ({mode}) on {model}, {record.threat}"
        uses[label] += 1
        labels.append(label if uses[label] == 1 else f"{label} #{uses[label]}")
    return labels
