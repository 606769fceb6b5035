"""Taking a user's network in hand without touching it."""

import copy

from torch import Tensor, nn


def frozen_copy(network: nn.Module) -> nn.Module:
    """A copy in eval mode, whose weights take no gradient."""
    # Modules keep results of earlier passes (features, weight_norm's weight), which cannot be
    # copied with their graphs.
    results = {
        id(value): value.detach().clone()
        for module in network.modules()
        for value in vars(module).values()
        if isinstance(value, Tensor) and not value.is_leaf
    }
    twin = copy.deepcopy(network, results)
    twin.eval()
    for weight in twin.parameters():
        weight.detach_()
    return twin
