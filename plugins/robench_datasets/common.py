"""What generated and stored datasets agree on."""

from typing import Annotated, Literal

from pydantic import Field

Split = Literal["test", "train"]
StoredSplit = Literal["test", "train", "val"]

USUAL_POINTS = 1024
FEWEST_POINTS = 16
# Twelve times the points in the usual ModelNet40 training files: 3 GB as float32.
MOST_POINTS = 250_000_000
MOST_CLOUDS = 1_000_000
# Five times a large scan. It bounds a mesh's triangles too.
MOST_POINTS_IN_A_FILE = 50_000_000
MOST_FILE_BYTES = 2**32

CloudSize = Annotated[int, Field(ge=FEWEST_POINTS, le=MOST_POINTS_IN_A_FILE)]
