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
from robench.components.component import Configured
from robench.components.file_hashes import MISSING
from robench.components.file_reads import LISTING, FileHashes, current_hash, files_read_by
from robench.engine.pipeline import Pipeline, Victim
from robench.store import observations
from robench.store.blocks import Store, key_of


class FilesRead:
    """The data files that one component finds for itself.

    Attributes:
        changes: The files that differ from the folder's record; empty if none does.
    """

    def __init__(self, owner: Victim | Configured, store: Store) -> None:
        self.key = key_of(owner.fingerprint, "files")
        # What a victim has loaded is in its fingerprint, whichever call opened the file.
        shared = () if isinstance(owner, Victim) else sorted(owner.reach.source_files)
        self._readers, self._folder = [*shared, owner.fingerprint], Path.cwd()
        first = observations.stored_files(store, self.key)
        # This process may still hold what it read earlier, so that counts beside what is on disk.
        self._held = self._read_so_far()
        self._on_disk = {name: current_hash(name) for name in first | self._held}
        self._confirmed: FileHashes = {}
        self.changes = [
            (name, now, self._held.get(name, now))
            for name, now in sorted(self._on_disk.items())
            if {first.get(name, now), self._held.get(name, now)} != {now}
        ]

    def record(self, store: Store) -> None:
        """Store the files that are new to the folder, and raise if another has changed."""
        read = self._held | self._read_so_far()
        if read == self._confirmed:
            return
        first = observations.stored_files(store, self.key)
        for name, digest in read.items():
            # A file may be on a worker's disk alone.
            expected = self._on_disk.get(name, MISSING) or first.get(name, digest)
            # A component may itself add files to a folder, or create one that it has looked for.
            may_differ = name.endswith(LISTING) or expected == MISSING
            if digest not in (expected, self._held.get(name)) and not may_differ:
                raise RobenchError(
                    f"{name} has changed during the run, or a worker holds another version of it; "
                    "run the command again, with new workers if you use a cluster"
                )
        if new := {name: digest for name, digest in read.items() if name not in first}:
            observations.store_files(store, self.key, new)
        self._confirmed = read

    def _read_so_far(self) -> FileHashes:
        """A file below the working folder gets its relative name too, for a copy of the project."""
        read = {
            name: digest for each in self._readers for name, digest in files_read_by[each].items()
        }
        inside = (name for name in read if Path(name).is_relative_to(self._folder))
        return {str(Path(name).relative_to(self._folder)): read[name] for name in inside} | read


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


class Provenances:
    """Works out each component's provenance once, for one dataset and one run folder."""

    def __init__(self, store: Store, dataset_fingerprint: str) -> None:
        self._store, self._dataset = store, dataset_fingerprint
        self._known: dict[Victim | Configured, Provenance] = {}

    def of(self, owner: Victim | Configured) -> Provenance:
        if owner not in self._known:
            parts: Sequence[Victim | Configured]
            parts = [owner] if isinstance(owner, Victim) else owner.parts
            files = [FilesRead(part, self._store) for part in parts]
            logits = owner.trial_logits if isinstance(owner, Victim) else None
            self._known[owner] = self._with_outputs(Provenance(owner.fingerprint, files), logits)
        return self._known[owner]

    def of_defense(self, pipeline: Pipeline, trial_clouds: Tensor) -> Provenance:
        """With the pipeline's outputs, unless the defense is built in and so is known entirely."""
        defense, victim = pipeline.defense, pipeline.victim
        is_built_in = all(part.component.is_built_in for part in defense.parts)
        logits = None if is_built_in else pipeline.trial_logits(trial_clouds)
        return self._with_outputs(self.of(defense), logits, self.of(victim).version, victim.shuffle)

    def observed(self, *owners: Victim | Configured) -> list[Observation]:
        return [each for owner in owners for each in self.of(owner).observed]

    def _with_outputs(
        self, known: Provenance, logits: Tensor | None, *context: object
    ) -> Provenance:
        """`context` is all else that decides these logits."""
        if logits is None:
            return known
        outputs = Outputs(key_of(known.version, self._dataset, *context), logits, self._store)
        return Provenance(known.fingerprint, [*known.observed, outputs])


def record(observed: Iterable[Observation], store: Store) -> None:
    """Call it after the components have run, and before their result is stored."""
    for each in observed:
        each.record(store)
