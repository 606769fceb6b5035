"""Hashes of weights alone, which no version of the code or of Python changes."""

import hashlib

import torch
from torch import nn

from robench import registry
from robench.components.chain import Chain
from robench.components.component import Configured


def weights_of(network: nn.Module) -> str:
    """SHA-256 of a network's tensors."""
    digest = hashlib.sha256()
    for name, tensor in sorted(network.state_dict().items()):
        if isinstance(tensor, torch.Tensor):
            digest.update(f"{name} {tensor.dtype} {list(tensor.shape)}".encode())
            flat = tensor.detach().cpu().to_dense().contiguous().view(-1)
            digest.update(flat.view(torch.uint8).numpy().data)
    return digest.hexdigest()


def defense_weights_of(defense: Configured) -> str | None:
    """SHA-256 of the files in its options, or else of the shipped checkpoint of its name."""
    hashes: list[object] = []
    for link in defense.links if isinstance(defense, Chain) else [defense]:
        if link.named_files:
            hashes += [contents or None for contents in link.named_files.values()]
        elif (name := link.component.name) in registry.names("checkpoints"):
            hashes.append(registry.card("checkpoints", name)["sha256"])
    return hashlib.sha256(repr(hashes).encode()).hexdigest() if hashes else None
