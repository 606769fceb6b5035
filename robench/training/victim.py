"""Training a victim: a classifier, on augmented clouds, with a test of its accuracy at the end."""

import inspect
import logging
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from robench import checkpoints, ops
from robench.base.data import Dataset
from robench.base.errors import RobenchError
from robench.base.frames import Frame
from robench.base.progress import Progress
from robench.components.component import Configured
from robench.models.adapter import Adapted
from robench.models.victim import OwnModel
from robench.tensors.networks import classes_of, copy_of, logits_of
from robench.training import augmentation
from robench.training.adversary import attacked
from robench.training.card import architecture_options, describe_dataset
from robench.training.loop import Trainer
from robench.training.recipe import Recipe

logger = logging.getLogger("robench")

_HELD_OUT_ONE_IN = 10
# Far more than any real dataset has. One wrong label must not decide the size of the last layer.
_MAX_UNNAMED_CLASSES = 100_000
# The last steps see whole clouds, as the victim will when it is used.
_SHARE_OF_STEPS_ON_FEWER_POINTS = 0.8
# The perturbation of adversarial training grows from zero over this share of the steps.
_SHARE_OF_STEPS_IN_RAMP = 0.2
_MAX_BATCHES_FOR_STATISTICS = 50


class VictimTrainer(Trainer):
    """Builds a victim for the dataset's classes. Without `test`, it holds a tenth of `data` out."""

    def __init__(
        self,
        victim: Configured,
        data: Dataset,
        recipe: Recipe,
        device: torch.device,
        test: Dataset | None,
    ) -> None:
        super().__init__(victim, data, recipe, device)
        if recipe.points and recipe.points > (size := data.points.shape[1]):
            raise RobenchError(
                f"train: points={recipe.points}, but the clouds of {data.name} have {size}"
            )
        with self.seeded("weights"):
            self.network = _build(victim, data).to(device)
            trial = torch.tensor(data.points[:2], device=device)
            self._logit_count = _count_logits(self.network, trial, victim.label)
        self._classes = classes_of(self.network) or tuple(data.classes)
        self._labels, self._held_out = self._labels_of(data), test is None
        rows = torch.from_numpy(data.select(recipe.limit))
        if test is None:
            held = max(1, len(rows) // _HELD_OUT_ONE_IN)
            self.rows, self._test, self._test_rows = rows[held:], data, rows[:held]
        else:
            self.rows, self._test, self._test_rows = rows, test, torch.arange(len(test))
            if test.fingerprint == data.fingerprint:
                logger.warning("The test data is the training data, so the accuracy is inflated.")
        self._test_labels = self._labels_of(self._test)

    @property
    def uses_bfloat16(self) -> bool:
        return self.device.type == "cuda" and torch.cuda.is_bf16_supported(False)

    def pace(self, step: int) -> int | None:
        """The number of points that a step keeps of each cloud, or None for whole clouds."""
        return self.recipe.points if step < _SHARE_OF_STEPS_ON_FEWER_POINTS * self.steps else None

    def loss(self, rows: Tensor, step: int) -> Tensor:
        points, labels = self._points(self.data, rows), self._labels[rows].to(self.device)
        if keep := self.pace(step):
            points = augmentation.shuffle(points, keep)
        else:
            points = augmentation.subsample(augmentation.shuffle(points))
        points = augmentation.random_affine(points)
        if (threat := self.recipe.adversarial) and step:
            worst = attacked(self.network, points, labels, threat, self.recipe.attack_steps)
            points = points.lerp(worst, min(1.0, step / (_SHARE_OF_STEPS_IN_RAMP * self.steps)))
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.uses_bfloat16):
            if callable(own_loss := getattr(self.network, "training_loss", None)):
                return own_loss(points, labels)
            return functional.cross_entropy(logits_of(self.network(points), len(points)), labels)

    def describe(self) -> dict[str, Any]:
        loss = "Cross-entropy."
        if own_loss := getattr(self.network, "training_loss", None):
            loss = (inspect.getdoc(own_loss) or "The victim's own.").splitlines()[0]
        return {
            "loss": loss,
            "augmentation": augmentation.DESCRIPTION,
            "precision": "bfloat16" if self.uses_bfloat16 else "float32",
        }

    def finish(self, path: Path, card: dict[str, Any], progress: Progress) -> None:
        progress.say(f"Finishing, and testing on {len(self._test_rows):,} samples")
        # An adversarially trained network needs the statistics of adversarial clouds.
        if not self.recipe.adversarial:
            self._recompute_batch_norm_statistics()
        frame = checkpoints.frame_of(self.network) or Frame()
        card["up"], card["mirrored"] = frame.up, frame.mirrored
        card["accuracy"] = {
            "right": self._count_correct(),
            "samples": len(self._test_rows),
            "held_out": self._held_out,
            "dataset": describe_dataset(self._test, len(self._test_rows)),
        }
        names = self._classes if len(self._classes) == self._logit_count else ()
        # A user's network is saved under its own keys, so that their own code loads it too.
        bare = self.network.module if isinstance(self.network, Adapted) else self.network
        options = architecture_options(self.network)
        checkpoints.save(path, bare, classes=names, options=options, training=card, frame=frame)
        checkpoints.name_classes(self.network, names)

    def _points(self, data: Dataset, rows: Tensor) -> Tensor:
        return torch.from_numpy(data.points[rows.numpy()]).to(self.device)

    def _labels_of(self, data: Dataset) -> Tensor:
        """Each sample's label, as an index into the network's logits."""
        labels = data.labels_for(self._classes)
        if labels.max() >= self._logit_count:
            raise RobenchError(
                f"dataset {data.name} has the label {labels.max()}, "
                f"but the victim has {self._logit_count} logits"
            )
        return torch.tensor(labels)

    def _recompute_batch_norm_statistics(self) -> None:
        """Estimate the running statistics again, from whole clouds and with dropout off."""
        momenta = {norm: norm.momentum for norm in self.batch_norms(frozen=False)}
        for norm in momenta:
            norm.train().reset_running_stats()
            norm.momentum = None
        batches = self.batches(self.recipe.epochs)[:_MAX_BATCHES_FOR_STATISTICS] if momenta else ()
        with self.seeded("statistics"), ops.quick_training():
            for rows in batches:
                shuffled = augmentation.shuffle(self._points(self.data, rows))
                self.network(augmentation.random_affine(shuffled))
        for norm, momentum in momenta.items():
            norm.eval().momentum = momentum

    def _count_correct(self) -> int:
        """The test samples that it classifies correctly, in float32 and with no augmentation."""
        correct = 0
        with self.seeded("test"):
            for rows in self._test_rows.split(self.recipe.batch_size):
                logits = logits_of(self.network(self._points(self._test, rows)), len(rows))
                if not logits.isfinite().all():
                    raise self.diverged("the trained network's logits are not finite")
                correct += int((logits.argmax(dim=1).cpu() == self._test_labels[rows]).sum())
        return correct


def _build(victim: Configured, data: Dataset) -> nn.Module:
    """The network to train. If all of its parameters are frozen, they are all unfrozen."""
    injected = {"classes": _class_names(data)} if victim.takes("classes") else {}
    is_own = isinstance(victim.component.function, OwnModel)
    network = victim(_class_names(data)) if is_own else victim(**injected)
    if not isinstance(network, nn.Module):
        raise RobenchError(f"{victim.label} returned {type(network).__name__}, not a nn.Module")
    # It may be the caller's own module, which must not change.
    network = copy_of(network)
    if not list(network.parameters()):
        raise RobenchError(f"{victim.label} has no parameters to train")
    if not any(weight.requires_grad for weight in network.parameters()):
        network.requires_grad_()
    if injected and hasattr(network, "classes"):
        network.classes = data.classes  # type: ignore[assignment]
    return network


def _class_names(data: Dataset) -> tuple[str, ...]:
    """The dataset's class names, or numerals if it has none."""
    if data.classes:
        return tuple(data.classes)
    if (highest := int(data.labels.max())) >= _MAX_UNNAMED_CLASSES:
        raise RobenchError(f"dataset {data.name}: label {highest}; number the classes from 0")
    return tuple(map(str, range(highest + 1)))


def _count_logits(network: nn.Module, clouds: Tensor, name: str) -> int:
    """Call the network on a few clouds, which also shows early whether it works."""
    network.eval()
    try:
        output = network(clouds)
    except Exception as error:
        problem = f"{type(error).__name__}: {error}"
        raise RobenchError(f"{name} fails on clouds {list(clouds.shape)}: {problem}") from error
    try:
        return logits_of(output, len(clouds)).shape[1]
    except TypeError as error:
        raise RobenchError(f"{name} must give logits: {error}") from None
