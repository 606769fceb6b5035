"""Types and size limits that the generated and the stored datasets share."""

from typing import Annotated, Literal

from pydantic import Field

Split = Literal["test", "train"]
StoredSplit = Literal["test", "train", "val"]

DEFAULT_POINTS = 1024
MIN_POINTS = 16
# Twelve times the points in the usual ModelNet40 training files: 3 GB as float32.
MAX_POINTS = 250_000_000
MAX_CLOUDS = 1_000_000
# The most points or triangles in one file. It is five times the size of a large scan.
MAX_POINTS_IN_A_FILE = 50_000_000
MAX_FILE_BYTES = 2**32

CloudSize = Annotated[int, Field(ge=MIN_POINTS, le=MAX_POINTS_IN_A_FILE)]
