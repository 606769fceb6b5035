"""The adversarial robustness benchmark for 3D point-cloud classifiers.

The names here, with `robench.io`, `robench.ops`, `robench.toolkit`, `robench.checkpoints`,
`robench.render` and `robench.registry`, are the public API, as are the pytest fixtures of
`robench.testing`. Each loads on first use, so that commands which need no tensors never import
torch.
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
    from robench.base.about import about as about
    from robench.base.data import Dataset as Dataset
    from robench.base.errors import RobenchError as RobenchError
    from robench.base.errors import did_you_mean as did_you_mean
    from robench.base.escaping import for_spreadsheet as for_spreadsheet
    from robench.base.frames import Axis as Axis
    from robench.base.frames import Frame as Frame
    from robench.base.hookspecs import hookimpl as hookimpl
    from robench.base.progress import Progress as Progress
    from robench.base.text import text_of as text_of
    from robench.base.trainable import Trainable as Trainable
    from robench.base.verdicts import Verdicts as Verdicts
    from robench.external.command import judge as judge
    from robench.leaderboard.publishing import publish as publish
    from robench.leaderboard.submitting import submit as submit
    from robench.leaderboard.verifying import verify as verify
    from robench.runs import Results as Results
    from robench.runs import load as load
    from robench.runs import merge as merge
    from robench.tensors.clouds import Clouds as Clouds
    from robench.tensors.devices import find_device as find_device
    from robench.tensors.draws import Draws as Draws
    from robench.threats.limit import Limit as Limit
    from robench.threats.threat import Threat as Threat
    from robench.toolkit.batch import Batch as Batch
    from robench.toolkit.images import ImageModel as ImageModel
    from robench.toolkit.model import Model as Model
    from robench.toolkit.ranking import Ranking as Ranking
    from robench.toolkit.surrogate import Surrogate as Surrogate
    from robench.training.card import Trained as Trained
    from robench.training.command import train as train
    from robench.workers.forecast import Forecast as Forecast

# OpenMP's threads otherwise spin for so long that one other busy process slows a run fivefold.
os.environ.setdefault("GOMP_SPINCOUNT", "3000")

_HOMES = {
    "Axis": "base.frames",
    "Batch": "toolkit.batch",
    "Clouds": "tensors.clouds",
    "Dataset": "base.data",
    "Draws": "tensors.draws",
    "Forecast": "workers.forecast",
    "Frame": "base.frames",
    "ImageModel": "toolkit.images",
    "Limit": "threats.limit",
    "Model": "toolkit.model",
    "Progress": "base.progress",
    "Ranking": "toolkit.ranking",
    "Results": "runs",
    "RobenchError": "base.errors",
    "Surrogate": "toolkit.surrogate",
    "Threat": "threats.threat",
    "Trainable": "base.trainable",
    "Trained": "training.card",
    "Verdicts": "base.verdicts",
    "about": "base.about",
    "component": "api",
    "dataset": "api",
    "did_you_mean": "base.errors",
    "find_device": "tensors.devices",
    "for_spreadsheet": "base.escaping",
    "hookimpl": "base.hookspecs",
    "judge": "external.command",
    "load": "runs",
    "merge": "runs",
    "publish": "leaderboard.publishing",
    "run": "api",
    "submit": "leaderboard.submitting",
    "text_of": "base.text",
    "train": "training.command",
    "use": "api",
    "verify": "leaderboard.verifying",
    "victim": "api",
}
_PUBLIC_MODULES = ("checkpoints", "io", "ops", "registry", "render", "toolkit")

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
