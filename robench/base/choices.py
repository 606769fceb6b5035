"""The names of the ways to show results."""

from typing import Literal

Across = Literal["victim", "defense", "attack", "threat", "mode", "surrogate"]
FigureName = Literal["budget", "clouds", "convergence", "displacement"]
Format = Literal["table", "json", "csv", "md", "latex", "html"]
