"""What generated and stored datasets agree on."""

from typing import Literal

Split = Literal["test", "train"]

USUAL_POINTS = 1024
# Twelve times the points in the usual ModelNet40 training files: 3 GB as float32.
MOST_POINTS = 250_000_000
MOST_CLOUDS = 1_000_000
