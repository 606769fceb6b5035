"""How many samples go into one call of an attack."""

import gc
import logging
from collections.abc import Sequence
from contextlib import suppress

import torch
from torch import Tensor

from robench.engine.failures import Failures
from robench.engine.pipeline import Victim
from robench.engine.plan import Job
from robench.tensors.clouds import Clouds
from robench.tensors.draws import Draws
from robench.tensors.isolation import isolated

DEFAULT_BLOCK_SIZE = 16
_GPU_BLOCK_SIZE = 256
# A pass also holds tensors that it does not save, and an attack has its own.
_HEADROOM = 4
_OUT_OF_MEMORY = ("out of memory", "can't allocate memory", "CUBLAS_STATUS_ALLOC_FAILED")


def block_size(batch_size: int | None, device_type: str) -> int:
    """The samples in a block, which is also the largest batch."""
    return batch_size or (_GPU_BLOCK_SIZE if device_type == "cuda" else DEFAULT_BLOCK_SIZE)


def is_out_of_memory(error: BaseException) -> bool:
    if isinstance(error, torch.OutOfMemoryError | MemoryError):
        return True
    return isinstance(error, RuntimeError) and any(sign in str(error) for sign in _OUT_OF_MEMORY)


class Batching:
    """Each job's batch size on one device: as asked for, or what fits; less if memory runs out."""

    def __init__(self, asked: int | None) -> None:
        self._asked = asked
        self._sizes: dict[str, int] = {}

    def size(self, job: Job, ids: Sequence[str]) -> int:
        if job.key not in self._sizes:
            size = block_size(self._asked, job.referee.device.type)
            if not self._asked and (free := free_memory(job.referee.device)):
                cloud, attacked_model = job.referee.clean(ids[:1]), job.attacked_model
                needed = (
                    _HEADROOM * attacked_model.repeats * _saved_bytes(attacked_model.victim, cloud)
                )
                # A power of two, so that a little more or less free memory changes nothing.
                while size > 1 and size * needed > free:
                    size //= 2
            self._sizes[job.key] = size
        return self._sizes[job.key]

    def halve(self, job: Job, failed: int, failures: Failures) -> None:
        size = self._sizes[job.key] = failed // 2
        gc.collect()
        torch.cuda.empty_cache()
        failures.log_once(logging.WARNING, f"{job.name}: out of memory; trying {size} at a time")


def free_memory(device: torch.device) -> int | None:
    """In bytes, on a device whose memory decides the batch size."""
    if device.type != "cuda":
        return None
    torch.cuda.empty_cache()
    return torch.cuda.mem_get_info(device)[0]


def _saved_bytes(victim: Victim, cloud: Tensor) -> int:
    """What a pass on one cloud keeps for its gradient, apart from the weights."""
    saved: dict[int, Tensor] = {}

    def keep(tensor: Tensor) -> Tensor:
        saved[tensor.untyped_storage().data_ptr()] = tensor.detach()
        return tensor.detach()

    # A victim that fails here fails in the attack too, where it is reported.
    with (
        suppress(Exception),
        isolated(0, cloud.device, gradients=True),
        torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor),
    ):
        victim(Clouds.of(cloud.requires_grad_()), Draws.seeded(0, [0], "trial", cloud.device))
    weights = {each.untyped_storage().data_ptr() for each in victim.network.parameters()}
    return sum(each.untyped_storage().nbytes() for at, each in saved.items() if at not in weights)
