"""Finding the device to compute on, and moving victims to it."""

from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn

from robench.base.errors import RobenchError, did_you_mean
from robench.tensors.networks import logits_of


def find_device(name: str | torch.device) -> torch.device:
    """The named device, if this machine has it. `auto` takes CUDA where there is one."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        return torch.zeros(1, device=name).cpu().to(name).device
    except (RuntimeError, AssertionError, ImportError):
        known = ["auto", "cpu", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
        raise RobenchError(f"no device '{name}' here {did_you_mean(str(name), known)}") from None


def name_of(device: torch.device) -> str:
    """What the manifest calls it."""
    return torch.cuda.get_device_name(device) if device.type == "cuda" else str(device)


def host_of(device: torch.device) -> torch.device:
    """The device that holds the clouds. Threats are checked in float64, which Apple's GPUs lack."""
    return torch.device("cpu") if device.type == "mps" else device


def place(network: nn.Module, device: torch.device) -> None:
    """Move a victim's network to the device. It takes and gives tensors on the device's host."""
    network.to(device)
    has_hooks = _to_the_weights in network._forward_pre_hooks.values()
    if host_of(device) != device and not has_hooks:
        network.register_forward_pre_hook(_to_the_weights)
        network.register_forward_hook(_to_the_host)


def _to_the_weights(network: nn.Module, inputs: tuple[Tensor, ...]) -> Tensor:
    return inputs[0].to(next(chain(network.parameters(), network.buffers(), inputs)).device)


def _to_the_host(network: nn.Module, inputs: tuple[Tensor, ...], output: Any) -> Tensor:
    return logits_of(output, len(inputs[0])).cpu()
