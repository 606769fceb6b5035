"""The adversarial robustness benchmark for 3D point-cloud classifiers.

The public API is what `__init__.pyi` lists, and the pytest fixtures of `robench.testing`. Each name
loads on first use, so that commands which need no tensors never import torch.
"""

import os

import lazy_loader

# OpenMP's threads otherwise spin for so long that one other busy process slows a run fivefold.
os.environ.setdefault("GOMP_SPINCOUNT", "3000")

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
