"""The formats that tables can be written in."""

from collections.abc import Callable, Sequence

from robench.base.errors import RobenchError, did_you_mean
from robench.render import documents, html, terminal
from robench.results.table import Record, Table


def _records(tables: Sequence[Table]) -> list[Record]:
    return [record for table in tables for record in table.to_records()]


FORMATS: dict[str, Callable[[Sequence[Table]], str]] = {
    "table": terminal.as_text,
    "json": lambda tables: documents.as_json(_records(tables)),
    "csv": lambda tables: documents.as_csv(_records(tables)),
    "md": documents.as_markdown,
    "latex": documents.as_latex,
    "html": html.as_html,
}
SUFFIXES = {
    ".txt": "table",
    ".json": "json",
    ".csv": "csv",
    ".md": "md",
    ".tex": "latex",
    ".html": "html",
}


def render(tables: Sequence[Table], format: str = "table") -> str:
    """Write tables as `table` (text, 80 wide), `json`, `csv`, `md`, `latex` or `html`."""
    if format not in FORMATS:
        raise RobenchError(f"unknown format '{format}' {did_you_mean(format, FORMATS)}")
    return FORMATS[format](tables)
