"""The saved state of an unfinished run, from which the same command resumes."""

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
_ADVICE = "--force discards it, or choose another --out"


@dataclass(frozen=True)
class SavedState:
    """A safetensors file of weights and optimiser state. Only a run of this `identity` loads it."""

    path: Path
    identity: dict[str, Any]

    def write(
        self, network: nn.Module, optimiser: Optimizer, step: int, losses: list[float]
    ) -> None:
        """Save the state after `step` steps. `losses` are those of the current epoch so far."""
        tensors = {f"network/{key}": value for key, value in network.state_dict().items()}
        for index, moments in optimiser.state_dict()["state"].items():
            tensors |= {f"{index}/{key}": value for key, value in moments.items()}
        # Copies, because safetensors refuses keys that share memory.
        tensors = {key: value.cpu().contiguous().clone() for key, value in tensors.items()}
        header = json.dumps({"step": step, "losses": losses, "identity": self.identity})
        with atomically(self.path) as partial:
            partial.write_bytes(safetensors.torch.save(tensors, {_KEY: header}))

    def restore(self, network: nn.Module, optimiser: Optimizer) -> tuple[int, list[float]]:
        """Load it, if it exists. Returns the number of steps done and their epoch's losses."""
        if not self.path.exists():
            return 0, []
        step, losses = self._read_header()
        owners = defaultdict[str, dict[str, Tensor]](dict)
        for key, value in safetensors.torch.load(self.path.read_bytes()).items():
            owner, _, name = key.partition("/")
            owners[owner][name] = value.clone()
        network.load_state_dict(owners.pop("network"))
        moments = {int(index): tensors for index, tensors in owners.items()}
        optimiser.load_state_dict(optimiser.state_dict() | {"state": moments})
        return step, losses

    def discard_unless_resumable(self) -> None:
        try:
            self._read_header()
        except RobenchError:
            self.path.unlink(missing_ok=True)

    def _read_header(self) -> tuple[int, list[float]]:
        """The steps done and the losses. A damaged file, or that of another run, is an error."""
        try:
            with safe_open(self.path, framework="pt") as file:
                header = json.loads(file.metadata()[_KEY])
            step, saved = int(header["step"]), dict(header["identity"])
            losses = [float(loss) for loss in header.get("losses", ())]
        except (FileNotFoundError, SafetensorError, KeyError, TypeError, ValueError):
            raise RobenchError(f"{self.path} is not a valid training state; {_ADVICE}") from None
        for key, now in json.loads(json.dumps(self.identity)).items():
            if (then := saved.get(key)) != now:
                raise RobenchError(
                    f"{self.path} holds an unfinished run that differs in its {key} ({then}, "
                    f"now {now}). The command that started it resumes it; {_ADVICE}"
                )
        return step, losses
