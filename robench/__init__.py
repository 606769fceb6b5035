"""The adversarial robustness benchmark for 3D point-cloud classifiers.

The names here, with `robench.io`, `robench.ops`, `robench.toolkit`, `robench.checkpoints` and
`robench.registry`, are the public API, as are the pytest fixtures of `robench.testing`. Each loads
on first use, so that commands which need no tensors never import torch.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from robench.api import component as component
    from robench.api import dataset as dataset
    from robench.api import run as run
    from robench.api import use as use
    from robench.api import victim as victim
    from robench.base.frames import Axis as Axis
    from robench.base.frames import Frame as Frame
    from robench.batch import Batch as Batch
    from robench.clouds import Clouds as Clouds
    from robench.components.about import about as about
    from robench.data import Dataset as Dataset
    from robench.draws import Draws as Draws
    from robench.engine.devices import find_device as find_device
    from robench.errors import RobenchError as RobenchError
    from robench.errors import did_you_mean as did_you_mean
    from robench.hookspecs import hookimpl as hookimpl
    from robench.images import ImageModel as ImageModel
    from robench.judging.command import judge as judge
    from robench.leaderboard.publishing import publish as publish
    from robench.leaderboard.submitting import submit as submit
    from robench.leaderboard.verifying import verify as verify
    from robench.merging import merge as merge
    from robench.model import Model as Model
    from robench.ranking import Ranking as Ranking
    from robench.reports.escaping import for_spreadsheet as for_spreadsheet
    from robench.reports.forecast import Forecast as Forecast
    from robench.reports.progress import Progress as Progress
    from robench.reports.results import Results as Results
    from robench.reports.results import load as load
    from robench.surrogate import Surrogate as Surrogate
    from robench.text import text_of as text_of
    from robench.threats.limit import Limit as Limit
    from robench.threats.threat import Threat as Threat
    from robench.training.card import Trained as Trained
    from robench.training.command import train as train
    from robench.verdicts import Verdicts as Verdicts

# OpenMP's threads otherwise spin for so long that one other busy process slows a run fivefold.
os.environ.setdefault("GOMP_SPINCOUNT", "3000")

_HOMES = {
    "Axis": "base.frames",
    "Batch": "batch",
    "Clouds": "clouds",
    "Dataset": "data",
    "Draws": "draws",
    "Forecast": "reports.forecast",
    "Frame": "base.frames",
    "ImageModel": "images",
    "Limit": "threats.limit",
    "Model": "model",
    "Progress": "reports.progress",
    "Ranking": "ranking",
    "Results": "reports.results",
    "RobenchError": "errors",
    "Surrogate": "surrogate",
    "Threat": "threats.threat",
    "Trained": "training.card",
    "Verdicts": "verdicts",
    "about": "components.about",
    "component": "api",
    "dataset": "api",
    "did_you_mean": "errors",
    "find_device": "engine.devices",
    "for_spreadsheet": "reports.escaping",
    "hookimpl": "hookspecs",
    "judge": "judging.command",
    "load": "reports.results",
    "merge": "merging",
    "publish": "leaderboard.publishing",
    "run": "api",
    "submit": "leaderboard.submitting",
    "text_of": "text",
    "train": "training.command",
    "use": "api",
    "verify": "leaderboard.verifying",
    "victim": "api",
}
_PUBLIC_MODULES = ("checkpoints", "io", "ops", "registry", "toolkit")

__all__ = list(_HOMES)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name in _PUBLIC_MODULES:
            return import_module(f"robench.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module 'robench' has no attribute {name!r}")
        return getattr(import_module(f"robench.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*_HOMES, *_PUBLIC_MODULES]
