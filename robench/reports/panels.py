"""What all plots share."""

from typing import Any

from matplotlib.axes import Axes

# Okabe and Ito's colours, which stay apart under colour blindness.
COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"]
# Users' labels stay text, whatever dollar signs they hold.
STYLE: dict[Any, Any] = {"text.parse_math": False, "font.size": 9}


def tidy(axes: Axes) -> None:
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
