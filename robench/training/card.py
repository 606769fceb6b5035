"""What a checkpoint records of its training. It names no local path."""

import inspect
import json
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from torch import nn

from robench.base.errors import RobenchError
from robench.checkpoints import Frame, frame_of
from robench.components.component import Configured
from robench.components.fingerprint import fingerprint
from robench.training import augmentation
from robench.training.loop import Trainer


@dataclass(frozen=True, eq=False)
class Trained:
    """The result of `robench.train`.

    Attributes:
        path: The checkpoint.
        network: The trained network, on the CPU, frozen and in eval mode.
        card: The `training` part of the checkpoint's card.
    """

    path: Path
    network: nn.Module
    card: dict[str, Any]

    @property
    def accuracy(self) -> float:
        """The share of the test samples that it gets right."""
        return self.card["accuracy"]["right"] / self.card["accuracy"]["samples"]

    def __str__(self) -> str:
        score = self.card["accuracy"]
        data = f"{'held out of ' if score['held_out'] else 'in '}{score['dataset']['name']}"
        return (
            f"{self.path}: {self.card['victim']} gets {score['right']:,} right of "
            f"{score['samples']:,} {data} ({self.accuracy:.1%})"
        )


def architecture_options(network: nn.Module) -> dict[str, Any]:
    try:
        return json.loads(json.dumps(dict(getattr(network, "architecture_options", {}))))
    except (TypeError, ValueError) as error:
        raise RobenchError(f"architecture_options must hold JSON values ({error})") from None


def frame(network: nn.Module) -> Frame:
    return frame_of(network) or Frame()


def planned(victim: Configured, trainer: Trainer) -> dict[str, Any]:
    """The card but for the accuracy. The network must still have its first weights."""
    network, loss = trainer.network, "Cross-entropy."
    if own_loss := getattr(network, "training_loss", None):
        loss = (inspect.getdoc(own_loss) or "The victim's own.").splitlines()[0]
    learning = [name for name, weight in network.named_parameters() if weight.requires_grad]
    options = victim.shown_options
    recipe = trainer.recipe.described(len(trainer.samples)) | {
        "loss": loss,
        "augmentation": augmentation.DESCRIPTION,
        "device": trainer.device.type,
        "precision": "bfloat16" if trainer.uses_bfloat16 else "float32",
        "victim_options": {
            # A path may come as plain text too.
            name: Path(text).name
            for name, text in options.items()
            if victim.options[name] is not None
        },
        "first_weights": fingerprint(dict(network.state_dict()), learning)[:16],
    }
    return {
        "victim": victim.component.name,
        "dataset": trainer.samples.described(),
        "recipe": recipe,
        "up": frame(network).up,
        "mirrored": frame(network).mirrored,
        "versions": {name: version(name) for name in ("robench", "torch")},
    }


def identity(card: dict[str, Any], network: nn.Module) -> dict[str, Any]:
    """All that a saved state must share with the run that goes on from it."""
    dataset = card["dataset"]
    return {
        "victim": card["victim"],
        "architecture": architecture_options(network),
        "data": f"{dataset['samples']} samples of {dataset['fingerprint'][:16]}",
        **card["recipe"],
    }
