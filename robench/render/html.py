"""Tables as HTML, with sorting and filtering. A page makes no request to any other host."""

from collections.abc import Mapping, Sequence
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from robench.base.escaping import printable
from robench.results.table import Row, Table

if TYPE_CHECKING:
    from jinja2 import Environment

TEMPLATES = Path(__file__).with_name("templates")


def as_html(tables: Sequence[Table], title: str = "robench", **sections: str) -> str:
    """One self-contained page. Each keyword adds a section of markup above the tables."""
    # Tables with the same facts share one heading, under which each name occurs once.
    groups: list[list[Table]] = []
    for table in tables:
        last = groups[-1] if groups else []
        if last and table.facts == last[0].facts and table.name not in (t.name for t in last):
            last.append(table)
        else:
            groups.append([table])
    template = environment().get_template("report.html")
    return template.render(root=None, title=title, groups=groups, sections=sections)


@cache
def environment(*folders: Path) -> "Environment":
    """The templates of these folders, which may extend `base.html` and import `tables.html`."""
    # Imported here, since most commands print no HTML.
    from jinja2 import Environment, FileSystemLoader, StrictUndefined
    from markupsafe import Markup

    templates = Environment(
        loader=FileSystemLoader([*folders, TEMPLATES]),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_as_shown,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.globals |= {
        "asset": lambda name: Markup((TEMPLATES / name).read_text(encoding="utf-8")),
        "version": version("robench"),
        "filters_of": _filters_of,
        "menus_of": _menus_of,
        "panels_of": _panels_of,
    }
    return templates


def _as_shown(value: Any) -> Any:
    """Without control characters: those that reverse the text could disguise a name."""
    return printable(value) if type(value) is str else value


def _filters_of(table: Table, row: Row) -> Mapping[str, str]:
    return row.filters or dict(zip(table.name_headings, row.names, strict=True))


def _menus_of(table: Table) -> dict[str, list[str]]:
    """The choices of each menu. A menu is offered if it selects groups of rows."""
    choices: dict[str, set[str]] = {}
    for row in table.rows:
        for kind, name in _filters_of(table, row).items():
            choices.setdefault(kind, set()).add(name)
    useful = {kind: sorted(names) for kind, names in choices.items() if len(names) > 1}
    return useful if len(choices) > 1 else {}


def _panels_of(chart: Table) -> dict[str, list[tuple[Row, int]]]:
    """The curves of each panel, with a number that is the same for one label in every panel."""
    labels = list(dict.fromkeys(row.names[1] for row in chart.rows))
    panels: dict[str, list[tuple[Row, int]]] = {}
    for row in chart.rows:
        panels.setdefault(row.names[0], []).append((row, labels.index(row.names[1])))
    return panels
