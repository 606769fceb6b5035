"""Copying and inspecting a user's network without changing it."""

import copy
import hashlib
from typing import Any

import torch
from torch import Tensor, nn


def copy_of(network: nn.Module) -> nn.Module:
    """A deep copy."""
    # Modules keep results of earlier passes (features, weight_norm's weight), which cannot be
    # copied with their graphs.
    results = {
        id(value): value.detach().clone()
        for module in network.modules()
        for value in vars(module).values()
        if isinstance(value, Tensor) and not value.is_leaf
    }
    return copy.deepcopy(network, results)


def frozen_copy(network: nn.Module) -> nn.Module:
    """A copy of a network in eval mode, whose weights take no gradient."""
    twin = copy_of(network)
    twin.eval()
    for weight in twin.parameters():
        weight.detach_()
    return twin


def weights_of(network: nn.Module) -> str:
    """SHA-256 of a network's tensors."""
    digest = hashlib.sha256()
    for name, tensor in sorted(network.state_dict().items()):
        if isinstance(tensor, torch.Tensor):
            digest.update(f"{name} {tensor.dtype} {list(tensor.shape)}".encode())
            flat = tensor.detach().cpu().to_dense().contiguous().view(-1)
            digest.update(flat.view(torch.uint8).numpy().data)
    return digest.hexdigest()


def classes_of(network: nn.Module) -> tuple[str, ...]:
    """The names of a network's classes, if it knows them."""
    names = getattr(network, "classes", ())
    return tuple(names) if isinstance(names, list | tuple) else ()


def card_accuracy_of(network: nn.Module) -> float | None:
    """The test accuracy on the card of the checkpoint that it was restored from."""
    found = (getattr(module, "_robench_card_accuracy", None) for module in network.modules())
    return next((accuracy for accuracy in found if accuracy is not None), None)


def are_probabilities(scores: Tensor) -> bool:
    """Whether every row `[B, classes]` has passed a softmax."""
    return bool((scores >= 0).all() and ((scores.sum(dim=1) - 1).abs() < 1e-4).all())


def logits_of(output: Any, clouds: int) -> Tensor:
    """A network's logits `[clouds, classes]`, also out of a tuple or a squeezed batch of one."""
    output = output[0] if isinstance(output, tuple) else output
    if not isinstance(output, Tensor):
        raise TypeError(f"expected logits [B, classes], got {type(output).__name__}")
    if output.ndim == 1 and clouds == 1:
        output = output[None]
    if output.ndim != 2 or len(output) != clouds or output.shape[1] < 2:
        raise TypeError(f"expected logits [{clouds}, classes], got {list(output.shape)}")
    return output
