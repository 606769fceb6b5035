"""Tables as Markdown and LaTeX, and records as JSON and CSV."""

import csv
import io
import json
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any

from robench.base.escaping import for_latex, for_markdown, for_spreadsheet
from robench.render.captions import without_repeats
from robench.results.table import Record, Row, Table


def as_json(records: Sequence[Record]) -> str:
    """A JSON list of objects, each with every key that any record has."""
    blank = dict.fromkeys(name for record in records for name in record)
    return json.dumps([blank | each for each in records], indent=1, allow_nan=False) + "\n"


def as_csv(records: Sequence[Record]) -> str:
    """CSV with a column for each key that any record has. No text becomes a formula."""
    text = io.StringIO()
    names = list(dict.fromkeys(name for record in records for name in record))
    writer = csv.writer(text, lineterminator="\n")
    lines: list[list[Any]] = [names, *([each.get(name) for name in names] for each in records)]
    for values in lines:
        writer.writerow(for_spreadsheet(v) if isinstance(v, str) else v for v in values)
    return text.getvalue()


def as_markdown(tables: Sequence[Table]) -> str:
    """GitHub's Markdown tables."""
    return "\n".join(map(_markdown_table, without_repeats(tables)))


def _markdown_table(table: Table) -> str:
    ranked = table.ranked
    rule = ["--:" if right else "---" for right in _aligned_right(table)]
    rows = [_headings(table, for_markdown), rule]
    rows += [_texts(row, ranked, for_markdown) for row in table.rows]
    paragraphs = [
        "\n".join(f"- **{for_markdown(k)}:** {for_markdown(v)}" for k, v in table.facts.items()),
        table.title and f"### {for_markdown(table.title)}",
        "\n".join(f"| {' | '.join(row)} |" for row in rows),
        for_markdown(" ".join(table.notes)),
        for_markdown(" ".join(table.legend)),
    ]
    return "\n\n".join(filter(None, paragraphs)) + "\n"


def as_latex(tables: Sequence[Table]) -> str:
    """Tables for the booktabs package. Each has a full caption, because LaTeX moves them apart."""
    return "\n".join(map(_latex_table, tables))


def _latex_table(table: Table) -> str:
    facts = [f"{name}: {text}." for name, text in table.facts.items()]
    caption = [table.title and f"{table.title}.", *facts, *table.legend, *table.notes]
    ranked = table.ranked
    alignment = "".join("r" if right else "l" for right in _aligned_right(table))
    lines = [
        r"\begin{table}",
        r"\centering\footnotesize\setlength{\tabcolsep}{3pt}",
        rf"\caption{{{for_latex(' '.join(caption).strip())}}}",
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\toprule",
        " & ".join(_headings(table, for_latex)) + r" \\",
    ]
    for _, group in groupby(table.rows, lambda row: row.names[:-1]):
        lines.append(r"\midrule")
        # The empty group keeps booktabs from reading a leading parenthesis as an argument.
        lines += ["{}" + " & ".join(_texts(row, ranked, for_latex, "--")) + r" \\" for row in group]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", r"\end{table}", ""])


def _aligned_right(table: Table) -> list[bool]:
    names = [False] * len(table.name_headings)
    return [*names, *[True] * table.ranked, *(column.numeric for column in table.columns)]


def _headings(table: Table, escape: Callable[[str], str]) -> list[str]:
    headings = (column.heading for column in table.columns)
    return [escape(text) for text in (*table.name_headings, *["#"] * table.ranked, *headings)]


def _texts(row: Row, ranked: bool, escape: Callable[[str], str], dash: str = "-") -> list[str]:
    rank = [str(row.rank or "")] * ranked
    values = [f"{v.text} ({v.interval_text(dash)})" if v.interval else v.text for v in row.values]
    return [escape(text) for text in (*row.names, *rank, *values)]
