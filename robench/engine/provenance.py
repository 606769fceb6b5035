"""Keeping a stored result from standing in for one that the same code would not give today.

A component's fingerprint covers its code and options. What it reads for itself, and how it behaves,
is known only once it has run. The run folder keeps both as they were at first, and any change from
that becomes part of the component's version, and so of its results' keys.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from torch import Tensor

from robench.base.errors import RobenchError
from robench.components.file_hashes import MISSING, FileHashes, files_read_by, hash_of
from robench.store import observations
from robench.store.blocks import Store, key_of


class FilesRead:
    """The data files that one component finds for itself.

    Attributes:
        changes: The files that differ from the folder's record; empty if none does.
    """

    def __init__(self, fingerprint: str, store: Store) -> None:
        self._fingerprint, self.key = fingerprint, key_of(fingerprint, "files")
        first = observations.stored_files(store, self.key)
        # This process may still hold what it read earlier, so that counts beside what is on disk.
        self._held = dict(files_read_by[fingerprint])
        self._on_disk = {name: hash_of(Path(name)) for name in first | self._held}
        self._confirmed: FileHashes = {}
        self.changes = [
            (name, now, self._held.get(name, now))
            for name, now in sorted(self._on_disk.items())
            if {first.get(name, now), self._held.get(name, now)} != {now}
        ]

    def record(self, store: Store) -> None:
        """Store the files that are new to the folder, and raise if another has changed."""
        read = self._held | files_read_by[self._fingerprint]
        if read == self._confirmed:
            return
        first = observations.stored_files(store, self.key)
        for name, digest in read.items():
            # A file may be on a worker's disk alone.
            expected = self._on_disk.get(name, MISSING) or first.get(name, digest)
            if digest not in (expected, self._held.get(name)):
                raise RobenchError(
                    f"{name} has changed during the run, or a worker holds another version of it; "
                    "run the command again, with new workers if you use a cluster"
                )
        if new := {name: digest for name, digest in read.items() if name not in first}:
            observations.store_files(store, self.key, new)
        self._confirmed = read


class Outputs:
    """The logits of a victim or a pipeline on the trial clouds.

    They show a change that nothing else does, such as to a file that compiled code opens.

    Attributes:
        changes: The number of this behaviour; empty if it is the first that the folder has seen.
    """

    def __init__(self, key: str, logits: Tensor, store: Store) -> None:
        # A global generator gives other draws on another type of device.
        self.key = key_of(key, "outputs", logits.device.type)
        self._logits = logits.detach().float().cpu().numpy()
        self._number = observations.behaviour_of(store, self.key, self._logits)
        self.changes = [self._number] if int(self._number) else []

    def record(self, store: Store) -> None:
        observations.store_behaviour(store, self.key, self._number, self._logits)


Observation = FilesRead | Outputs


@dataclass(frozen=True)
class Provenance:
    """A component's fingerprint, and what has been observed of it."""

    fingerprint: str
    observed: Sequence[Observation]

    @property
    def version(self) -> str:
        changes = [change for each in self.observed for change in each.changes]
        return key_of(self.fingerprint, changes) if changes else self.fingerprint

    def with_outputs(self, context: str, logits: Tensor, store: Store) -> "Provenance":
        """`context` names all else that decides these logits."""
        outputs = Outputs(key_of(self.version, context), logits, store)
        return Provenance(self.fingerprint, [*self.observed, outputs])


def record(observed: Iterable[Observation], store: Store) -> None:
    """Call it after the components have run, and before their result is stored."""
    for each in observed:
        each.record(store)
