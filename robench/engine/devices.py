"""Where to compute."""

import torch

from robench.errors import RobenchError, did_you_mean


def find_device(name: str | torch.device) -> torch.device:
    """The named device, if this machine has it. `auto` takes CUDA where there is one."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        return torch.zeros(1, device=name).cpu().to(name).device
    except (RuntimeError, AssertionError, ImportError):
        known = ["auto", "cpu", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
        raise RobenchError(f"no device '{name}' here {did_you_mean(str(name), known)}") from None
