"""Tables in every format: terminal, CSV, JSON, Markdown, LaTeX and HTML. Plugins may use this.

    table = Table(["layer"], [Column("mean")], [Row(("conv1",), [Value("0.25", number=0.25)])])
    show([table])
    Path("table.tex").write_text(render([table], "latex"))

Whatever the names and values contain, every format shows them as plain text.

`robench.render.viewer` shows point clouds, and `robench.render.figures` styles and saves plots.
"""

from robench.base.escaping import printable
from robench.render.documents import as_csv
from robench.render.formats import render
from robench.render.terminal import as_terminal, plain, show
from robench.results.table import Column, Row, Table, Tag, Value

__all__ = [
    "Column",
    "Row",
    "Table",
    "Tag",
    "Value",
    "as_csv",
    "as_terminal",
    "plain",
    "printable",
    "render",
    "show",
]
