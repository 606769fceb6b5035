"""Picking cells by the text that made them."""

from collections.abc import Sequence

from robench.base.errors import RobenchError, did_you_mean
from robench.base.specs import parse_options, parse_spec
from robench.reports.rows import NAMES, Cell


def pick(cells: Sequence[Cell], kind: str, wanted: Sequence[str]) -> list[Cell]:
    """The cells with these labels. Other text picks all that have its name and options."""
    if kind not in NAMES:
        raise RobenchError(f"cannot pick cells by '{kind}' {did_you_mean(kind, NAMES)}")
    chosen = set()
    for text in wanted:
        found = [cell for cell in cells if cell.names[kind] == text]
        if not (found := found or [cell for cell in cells if _fits(cell, kind, text)]):
            known = {cell.names[kind] for cell in cells}
            raise RobenchError(f"the run has no {kind} '{text}' {did_you_mean(text, known)}")
        chosen.update(found)
    return [cell for cell in cells if cell in chosen or not wanted]


def _fits(cell: Cell, kind: str, text: str) -> bool:
    has = cell.record.options.get(kind, {})
    if kind == "threat":
        asked = parse_options(text, kind) if "=" in text else {text: ""}
    else:
        name, asked = parse_spec(text)
        if name != cell.names[kind].partition(":")[0].partition("#")[0]:
            return False
    return all(key in has and _same(has[key], value) for key, value in asked.items())


def _same(shown: str, typed: str) -> bool:
    try:
        return float(shown) == float(typed)
    except ValueError:
        return shown in (typed, typed.lower(), typed.replace("\\", "/").rpartition("/")[2])
