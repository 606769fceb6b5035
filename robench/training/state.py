"""The saved state of an unfinished run, from which the same command goes on."""

import json
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn
from torch.optim import Optimizer

from robench.base.errors import RobenchError
from robench.base.files import atomically

_KEY = "robench-training"
_WAY_OUT = "--force discards it, or choose another --out"


@dataclass(frozen=True)
class SavedState:
    """A safetensors file of weights and moments. `identity` is all that decides the result."""

    path: Path
    identity: dict[str, Any]

    def write(self, network: nn.Module, optimiser: Optimizer, step: int) -> None:
        tensors = {f"network/{key}": value for key, value in network.state_dict().items()}
        for place, moments in optimiser.state_dict()["state"].items():
            tensors |= {f"{place}/{key}": value for key, value in moments.items()}
        # Copies, because safetensors refuses keys that share memory.
        tensors = {key: value.cpu().contiguous().clone() for key, value in tensors.items()}
        header = json.dumps({"step": step, "identity": self.identity})
        with atomically(self.path) as partial:
            partial.write_bytes(safetensors.torch.save(tensors, {_KEY: header}))

    def restore(self, network: nn.Module, optimiser: Optimizer) -> int:
        """Load it, and return the number of steps done: 0 if there is no file."""
        if not self.path.exists():
            return 0
        step, owners = self._step(), defaultdict[str, dict[str, Tensor]](dict)
        for key, value in safetensors.torch.load(self.path.read_bytes()).items():
            owner, _, name = key.partition("/")
            owners[owner][name] = value.clone()
        network.load_state_dict(owners.pop("network"))
        moments = {int(place): held for place, held in owners.items()}
        optimiser.load_state_dict(optimiser.state_dict() | {"state": moments})
        return step

    def discard_unless_ours(self) -> None:
        try:
            self._step()
        except RobenchError:
            self.path.unlink(missing_ok=True)

    def _step(self) -> int:
        """The steps done, if the file is whole and of this very run."""
        try:
            with safe_open(self.path, framework="pt") as file:
                header = json.loads(file.metadata()[_KEY])
            step, saved = int(header["step"]), dict(header["identity"])
        except (FileNotFoundError, SafetensorError, KeyError, TypeError, ValueError):
            raise RobenchError(f"{self.path} is not a whole training state; {_WAY_OUT}") from None
        for key, now in json.loads(json.dumps(self.identity)).items():
            if (then := saved.get(key)) != now:
                raise RobenchError(
                    f"{self.path} holds an unfinished run that differs in its {key} ({then}, "
                    f"now {now}). Its own command goes on with it; {_WAY_OUT}"
                )
        return step
