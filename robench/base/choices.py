"""The allowed values of the options that choose a table's axes, a figure and an output format."""

from typing import Literal

Across = Literal["victim", "defense", "attack", "threat", "mode", "surrogate"]
FigureName = Literal["budget", "clouds", "convergence", "displacement"]
Format = Literal["table", "json", "csv", "md", "latex", "html"]
