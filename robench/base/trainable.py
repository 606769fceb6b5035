"""How a defense or an attack declares a network that `robench train` can train."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any


@dataclass(frozen=True)
class Trainable:
    """The network of a defense or an attack, and how to train it. Give it to `robench.about`.

    Attributes:
        setup: `setup(data, options, device)` takes the training `Dataset` and the component's
            options, and returns `(network, loss)`. robench moves the new network to the device.
            `loss(rows, progress)` returns the loss, or one loss for each sample, on the rows of
            `data` that the tensor `rows` lists. `progress` rises from 0 to 1 during training.
            Both functions draw from torch's global generator, which robench seeds.
        option: The component's option that takes the trained checkpoint.
        dataset: The dataset to train on if the user names none.
        epochs: The default number of epochs.
        batch_size: The default batch size.
        lr: The default peak learning rate.
        weight_decay: AdamW's weight decay.
    """

    setup: Callable[..., tuple[Any, Callable[..., Any]]]
    _: KW_ONLY
    option: str = "weights"
    dataset: str | None = None
    epochs: int = 10
    batch_size: int = 32
    lr: float = 3e-3
    weight_decay: float = 0.0
