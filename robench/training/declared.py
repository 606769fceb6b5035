"""Training the network that a defense or an attack declares with `about(trainable=...)`."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from robench import checkpoints
from robench.base.data import Dataset
from robench.base.errors import RobenchError
from robench.base.progress import Progress
from robench.base.trainable import Trainable
from robench.components.catalog import Catalog
from robench.components.component import Configured
from robench.tensors.networks import classes_of
from robench.training.card import architecture_options
from robench.training.loop import Trainer
from robench.training.recipe import Recipe


def trainable_of(subject: Configured, catalog: Catalog) -> Trainable:
    """A component's declaration, or an error that lists the components which have one."""
    kind, trainable = subject.component.kind, subject.about.trainable
    if trainable is None:
        others = ", ".join(each.name for each in catalog.all(kind) if each.about.trainable)
        raise RobenchError(
            f"{subject.label} declares no network to train; the {kind}s that do are: {others}"
        )
    if trainable.option not in subject.options:
        raise RobenchError(
            f"{subject.label} has no option '{trainable.option}' to load its network with; "
            "add it, or name another with Trainable(option=...)"
        )
    return trainable


class DeclaredTrainer(Trainer):
    """Trains from scratch, or from the checkpoint that the component's option names."""

    def __init__(
        self,
        subject: Configured,
        data: Dataset,
        recipe: Recipe,
        device: torch.device,
        trainable: Trainable,
    ) -> None:
        super().__init__(subject, data, recipe, device)
        self.rows = torch.from_numpy(data.select(recipe.limit))
        with self.seeded("weights"):
            match trainable.setup(data, dict(subject.options), device):
                case nn.Module() as network, loss if callable(loss) and list(network.parameters()):
                    self.network, self._loss = network.to(device), loss
                case _:
                    raise RobenchError(
                        f"{subject.label}: the setup of its Trainable must return "
                        "(network, loss): a nn.Module with parameters, and a function"
                    )
        if path := subject.options[trainable.option]:
            start = checkpoints.load(path)
            if start.classes != classes_of(self.network):
                raise RobenchError(
                    f"{path} was trained for other classes than those of {data.name}; "
                    f"leave {trainable.option}= out to train from scratch"
                )
            start.restore(self.network)

    def loss(self, rows: Tensor, step: int) -> Tensor:
        return self._loss(rows, step / self.steps).mean()

    def describe(self) -> dict[str, Any]:
        return {"precision": "float32"}

    def finish(self, path: Path, card: dict[str, Any], progress: Progress) -> None:
        # Each loss is computed before its update, so none has shown the effect of the last one.
        if not all(weight.isfinite().all() for weight in self.network.parameters()):
            raise self.diverged("the trained network's weights are not finite")
        classes, options = classes_of(self.network), architecture_options(self.network)
        checkpoints.save(path, self.network, classes=classes, options=options, training=card)
