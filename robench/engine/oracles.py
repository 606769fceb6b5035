"""Wrappers between an attack's model and the network: counting passes, and early stopping."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from robench.base.about import Access
from robench.base.errors import RobenchError
from robench.tensors.clouds import Clouds
from robench.threats.admission import admit
from robench.threats.threat import Threat
from robench.toolkit.aim import Aim
from robench.toolkit.model import Oracle, Samples

# Far above what rounding can do to a margin, so that the referee gives the same verdict.
_CLEAR_MARGIN = 1e-3
# A smaller gradient of the logits may round to zero on its way back through any model.
_SMALLEST_GRADIENT = 1e-20


class PassCounter:
    """Forward and backward passes, counted for each sample of a batch.

    A backward pass is `blind` if the model turned a gradient into zeros or NaN.
    """

    def __init__(self, samples: int) -> None:
        self.forward, self.backward, self.blind = np.zeros((3, samples), np.int64)

    def counting(self, oracle: Oracle) -> Oracle:
        def counted(clouds: Clouds, samples: Samples) -> Tensor:
            np.add.at(self.forward, samples, 1)
            if not (clouds.points.requires_grad and torch.is_grad_enabled()):
                return oracle(clouds, samples)
            points, asked = clouds.points.view_as(clouds.points), np.zeros(len(samples), bool)

            def at_logits(gradient: Tensor) -> None:
                np.add.at(self.backward, samples, 1)
                asked[:] = (gradient.abs().amax(1) > _SMALLEST_GRADIENT).cpu().numpy()

            def at_points(gradient: Tensor) -> None:
                size = gradient.abs().amax((1, 2))
                is_usable = ((size > 0) & size.isfinite()).cpu().numpy()
                np.add.at(self.blind, samples, asked & ~is_usable)

            if not (logits := oracle(Clouds(points, clouds.mask), samples)).requires_grad:
                # A model that cuts the graph then gives zeros, as one that rounds does.
                logits = logits + points[:, :0].sum()
            logits.register_hook(at_logits)
            points.register_hook(at_points)
            return logits

        return counted


@contextmanager
def explaining(access: Access) -> Iterator[None]:
    """Say why there is no gradient, where an attack that declares none asks for one."""
    try:
        yield
    except RuntimeError as error:
        if access == "gradients" or "does not require grad" not in str(error):
            raise
        raise RobenchError(f"it declares access='{access}', but asked for a gradient") from None


class _AllFooled(BaseException):
    """Ends an attack that has no sample left. No `except Exception` of its own can catch it."""


class FirstSuccess:
    """Early stopping: keeps each sample's first valid adversarial cloud, and then skips it."""

    def __init__(self, oracle: Oracle, clean: Tensor, aim: Aim, threat: Threat) -> None:
        self._oracle, self._clean, self._aim, self._threat = oracle, clean, aim, threat
        self._found: dict[int, tuple[Clouds, Tensor]] = {}

    def __call__(self, clouds: Clouds, samples: Samples) -> Tensor:
        rows = [row for row, sample in enumerate(samples) if sample not in self._found]
        asked, owners = clouds[rows], samples[rows]
        fresh = dict(zip(rows, self._classify(asked, owners), strict=True)) if rows else {}
        if len(self._found) == len(self._clean):
            raise _AllFooled
        logits = [
            fresh[row] if row in fresh else self._found[sample][1]
            for row, sample in enumerate(samples)
        ]
        # The attack may ask for a gradient, though none of its samples is left.
        return torch.stack(logits) + clouds.points[:, :0].sum()

    def _classify(self, clouds: Clouds, samples: Samples) -> Tensor:
        logits = self._oracle(clouds, samples)
        margins = self._aim[samples].margin(logits.detach())
        for row in (margins > _CLEAR_MARGIN).nonzero()[:, 0].tolist():
            sample = int(samples[row])
            cloud, (broken,) = admit(self._threat, self._clean[[sample]], clouds[[row]])
            if not broken:
                self._found.setdefault(sample, (cloud, logits[row].detach()))
        return logits

    def run(self, attack: Callable[[], object]) -> tuple[Clouds, list[str]]:
        """As `admit` on the attack's result, with each first success in its sample's place."""
        try:
            result = attack()
        except _AllFooled:
            result = self._clean
        clouds, violations = admit(self._threat, self._clean, result)
        chosen = [clouds[[sample]] for sample in range(len(clouds))]
        for sample, (cloud, _) in self._found.items():
            if not violations[sample]:
                chosen[sample] = cloud
        return Clouds.join(chosen), violations
