"""What all matplotlib figures share: style, colours, captions and saving."""

from pathlib import Path
from textwrap import fill

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from robench.base.escaping import printable

# Okabe and Ito's colours, which stay apart under colour blindness.
COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"]

_CHARACTERS_PER_INCH = 14

# A decorator for functions that draw or save. Users' labels stay text, whatever dollar signs they
# hold, and the same figure always gives the same SVG file.
plot_style = rc_context(
    {"text.parse_math": False, "text.usetex": False, "svg.hashsalt": "robench", "font.size": 9}
)


def style_axes(axes: Axes) -> None:
    """Add a light grid, and remove the top and right borders."""
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)


def wrap_text(*paragraphs: str, inches: float) -> str:
    """The paragraphs without control characters, broken into lines of at most this width."""
    width = int(_CHARACTERS_PER_INCH * inches)
    return "\n".join(fill(printable(text), width) for text in paragraphs if text)


@plot_style
def save_figure(figure: Figure, path: Path, format: str | None = None) -> None:
    """Write a PNG, SVG or PDF file, and create its folder. The default format is the suffix's."""
    path.parent.mkdir(parents=True, exist_ok=True)
    format = format or path.suffix[1:]
    undated = {"CreationDate" if format == "pdf" else "Date": None}
    figure.savefig(path, format=format, dpi=130, metadata=undated)
