"""`robench explain`, from Python."""

from robench_relevance.explain.explainer import Explainer
from robench_relevance.explain.maps import Maps
from robench_relevance.explain.reports import Findings, Gallery, analyse, gallery

__all__ = ["Explainer", "Findings", "Gallery", "Maps", "analyse", "gallery"]
