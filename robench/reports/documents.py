"""Boards as Markdown and LaTeX, and rows as JSON and CSV."""

import csv
import io
import json
from collections.abc import Callable, Sequence
from typing import Any

from robench.base.escaping import for_latex, for_markdown, for_spreadsheet
from robench.reports.boards import Board, Line
from robench.reports.rows import Row


def as_json(rows: Sequence[Row]) -> str:
    # A threat adds its own distance to its cells, so the rows may differ in their columns.
    names = dict.fromkeys(name for row in rows for name in row)
    return json.dumps([names | row for row in rows], indent=1, allow_nan=False) + "\n"


def as_csv(rows: Sequence[Row]) -> str:
    text = io.StringIO()
    names = list(dict.fromkeys(name for row in rows for name in row))
    writer = csv.writer(text, lineterminator="\n")
    lines: list[list[Any]] = [names, *([row.get(name) for name in names] for row in rows)]
    for values in lines:
        writer.writerow(for_spreadsheet(v) if isinstance(v, str) else v for v in values)
    return text.getvalue()


def as_markdown(board: Board) -> str:
    headings = _headings(board, for_markdown)
    rule = ["---"] * len(board.name_headings) + ["--:"] * (len(headings) - len(board.name_headings))
    rows = [headings, rule, *(_entries(board, line, for_markdown) for line in board.lines)]
    return "\n".join(
        [
            *(f"- **{name}:** {for_markdown(text)}" for name, text in board.head),
            "",
            *(f"| {' | '.join(row)} |" for row in rows),
            "",
            for_markdown(" ".join(board.notes)),
            "",
        ]
    )


def as_latex(board: Board) -> str:
    """A `table` for the booktabs package."""
    headings = _headings(board, for_latex)
    caption = " ".join([*(f"{name}: {text}." for name, text in board.head), *board.notes])
    alignment = ("l" * len(board.name_headings)).ljust(len(headings), "r")
    lines = [
        r"\begin{table}",
        r"\centering\footnotesize\setlength{\tabcolsep}{3pt}",
        rf"\caption{{{for_latex(caption)}}}",
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\toprule",
        " & ".join(headings) + r" \\",
    ]
    for group in board.groups():
        lines.append(r"\midrule")
        # The empty group keeps booktabs from reading a leading parenthesis as an argument.
        lines += [
            "{}" + " & ".join(_entries(board, line, for_latex, "--")) + r" \\" for line in group
        ]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", r"\end{table}", ""])


def _headings(board: Board, escape: Callable[[str], str]) -> list[str]:
    return [escape(name) for name in (*board.name_headings, *["#"] * board.ranked, *board.headings)]


def _entries(board: Board, line: Line, escape: Callable[[str], str], dash: str = "-") -> list[str]:
    figures = [
        f"{figure.text} ({figure.interval.replace('-', dash)})" if figure.interval else figure.text
        for figure in line.figures
    ]
    return [escape(text) for text in (*line.names, *[line.rank] * board.ranked, *figures)]
