"""Analyses over a dataset. Each reads the maps in batches, and keeps a few values per shape."""

from robench_relevance.explain.analyses.common import Analysis
from robench_relevance.explain.analyses.parts import Parts
from robench_relevance.explain.analyses.planes import Planes
from robench_relevance.explain.analyses.segments import Segments
from robench_relevance.explain.analyses.trend import Trend

ANALYSES: dict[str, type[Analysis]] = {
    "trend": Trend,
    "planes": Planes,
    "parts": Parts,
    "segments": Segments,
}

__all__ = ["ANALYSES", "Analysis"]
