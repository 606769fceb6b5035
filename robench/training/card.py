"""The card: what a checkpoint records about its training. It holds no local path."""

import json
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from torch import nn

from robench.base.data import Dataset
from robench.base.errors import RobenchError
from robench.components.fingerprint import fingerprint
from robench.training.loop import Trainer

# These parts of a recipe are prose. Rewording them must not stop a run from resuming.
_DESCRIPTIONS = ("loss", "augmentation")


@dataclass(frozen=True, eq=False)
class Trained:
    """The result of `robench.train`.

    Attributes:
        path: The checkpoint.
        network: The trained network, on the CPU, frozen and in eval mode.
        card: The `training` part of the checkpoint's card.
        usage: The command-line option that loads it, such as `-f dup-net:weights=FILE`. It is
            empty for a victim.
    """

    path: Path
    network: nn.Module
    card: dict[str, Any]
    usage: str = ""

    @property
    def accuracy(self) -> float | None:
        """A victim's accuracy on the test samples. Other networks have none."""
        score = self.card.get("accuracy")
        return score["right"] / score["samples"] if score else None

    def __str__(self) -> str:
        if not (score := self.card.get("accuracy")):
            loss = f"{self.card['loss']:.4g}"
            return f"{self.path}: the loss in the last epoch was {loss}. Use it with {self.usage}"
        data = f"{'held out of' if score['held_out'] else 'of'} {score['dataset']['name']}"
        return (
            f"{self.path}: {self.card['victim']} correctly classifies {score['right']:,} of "
            f"{score['samples']:,} samples {data} ({self.accuracy:.1%})"
        )


def architecture_options(network: nn.Module) -> dict[str, Any]:
    """The options that a network wants back when its checkpoint is loaded."""
    try:
        return json.loads(json.dumps(dict(getattr(network, "architecture_options", {}))))
    except (TypeError, ValueError) as error:
        raise RobenchError(f"architecture_options must hold JSON values ({error})") from None


def describe_dataset(data: Dataset, samples: int) -> dict[str, Any]:
    return {
        "name": data.name,
        "fingerprint": data.fingerprint,
        "samples": samples,
        "points": data.points.shape[1],
        "note": data.note,
    }


def initial_card(trainer: Trainer) -> dict[str, Any]:
    """The card without the results. Call it before training, as it hashes the initial weights."""
    network, subject, kind = trainer.network, trainer.subject, trainer.subject.component.kind
    trainable = [name for name, weight in network.named_parameters() if weight.requires_grad]
    # Any option may be a path, even one that is typed as text.
    options = {
        name: Path(text).name
        for name, text in subject.shown_options.items()
        if subject.options[name] is not None
    }
    return {
        kind: subject.component.name,
        "dataset": describe_dataset(trainer.data, len(trainer.rows)),
        "recipe": {
            **trainer.recipe.for_card(trainer.steps),
            **trainer.describe(),
            "device": trainer.device.type,
            f"{kind}_options": options,
            "first_weights": fingerprint(dict(network.state_dict()), trainable)[:16],
        },
        "versions": {name: version(name) for name in ("robench", "torch")},
    }


def run_identity(trainer: Trainer, card: dict[str, Any]) -> dict[str, Any]:
    """The values that must be equal for a run to resume from a saved state."""
    dataset, kind = card["dataset"], trainer.subject.component.kind
    return {
        kind: card[kind],
        "architecture": architecture_options(trainer.network),
        "data": f"{dataset['samples']} samples of {dataset['fingerprint'][:16]}",
        **{key: value for key, value in card["recipe"].items() if key not in _DESCRIPTIONS},
    }
