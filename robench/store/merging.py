"""Joining the shards of one command into one run folder."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from pathlib import Path

from robench.base.errors import RobenchError
from robench.store.blocks import Blocks
from robench.store.claim import claimed
from robench.store.manifest import CellRecord, Manifest, Shard
from robench.store.observations import disagreement

logger = logging.getLogger("robench")

_MOST_NAMED = 20


@dataclass(frozen=True, eq=False)
class _Part:
    """A shard, and the folder that holds it."""

    folder: Path
    manifest: Manifest
    shard: Shard

    @cached_property
    def latest(self) -> dict[tuple[object, ...], CellRecord]:
        """The folder's cells, each as it was last made."""
        return {(cell.samples, cell.identity): cell for cell in self.manifest.cells}

    @property
    def cells(self) -> list[CellRecord]:
        """Those that the shard has a share in."""
        return [cell for cell in self.latest.values() if Shard.place_of(cell) in self.shard.starts]

    @property
    def traits(self) -> dict[str, object]:
        """What shards of one command have in common, the most telling first."""
        cells, lists = self.cells, self.manifest.sample_lists
        return {
            "count of shards": self.shard.count,
            "dataset": {lists[cell.samples].fingerprint for cell in cells},
            "samples": {cell.samples for cell in cells},
            **{
                name: {getattr(cell, name) for cell in cells}
                for name in ("seed", "victim", "attack", "defense", "threat", "mode", "draws")
            },
            "batch size": self.shard.block,
            "weights": {cell.weights for cell in cells},
            "plugins' code or options": {v for cell in cells for v in cell.versions.values()},
            "order of cells, metrics, tracing or software versions": self.shard.starts,
        }


def merge_shards(folders: Sequence[Path], out: Path) -> Manifest:
    """Copy the shards into `out`, if they are all there and all of one command."""
    parts, problems = [], []
    for folder in folders:
        if found := _parts_in(folder):
            parts += found
        elif folder.resolve() != out.resolve():
            problems.append(f"{folder} is no shard: it was not made with --shard")
    if not parts and not problems:
        problems.append("name the folders of the shards")
    if problems := [*problems, *(_faults(parts) if parts else ())]:
        raise RobenchError("\n".join(["nothing was merged:", *problems]))
    merged = _joined(parts)
    with claimed(out) as earlier:
        shards, blocks = {part.folder: Blocks(part.folder) for part in parts}, Blocks(out)
        _check_observations(merged, shards | {out: blocks})
        for shard in shards.values():
            blocks.take(shard)
        merged.invocations = [e for e in merged.invocations if e not in earlier.invocations]
        earlier.updated(merged, finished=True).write(out)
    return merged


def _check_observations(merged: Manifest, folders: dict[Path, Blocks]) -> None:
    """The same code can read different files on two machines, or on two days."""
    keys = {key for cell in merged.cells for key in cell.observations}
    for key in sorted(keys):
        holders = [folder for folder, blocks in folders.items() if blocks.ids(key)]
        for one, other in combinations(holders, 2):
            if why := disagreement(folders[one], folders[other], key):
                raise RobenchError(f"nothing was merged:\n{other} differs from {one}: {why}")


def _parts_in(folder: Path) -> list[_Part]:
    """The shards of the folder's last sharded command. One after another, several may share it."""
    manifest = Manifest.read(folder)
    shards = [each.shard for each in manifest.invocations if each.shard]
    alike = {s.index: s for s in shards if _are_siblings(s, shards[-1])}
    return [_Part(folder, manifest, shard) for shard in alike.values()]


def _are_siblings(one: Shard, other: Shard) -> bool:
    return (one.count, one.block, one.starts) == (other.count, other.block, other.starts)


def _faults(parts: Sequence[_Part]) -> Iterator[str]:
    """The command that most shards belong to is the one meant; in a tie, the first."""
    first = max(parts, key=lambda part: sum(_are_siblings(part.shard, p.shard) for p in parts))
    holders = defaultdict(list)
    for part in parts:
        if _are_siblings(part.shard, first.shard):
            holders[part.shard.index].append(str(part.folder))
            yield from _unfinished(part)
        else:
            trait = next(name for name, own in part.traits.items() if own != first.traits[name])
            yield (
                f"{part.folder} is foreign: its shard {part.shard} differs from {first.folder} "
                f"in its {trait}"
            )
    count = first.shard.count
    for index, folders in holders.items():
        if len(folders) > 1:
            yield f"shard {index}/{count} is a duplicate: it is in {' and '.join(folders)}"
    missing = [index for index in range(1, count + 1) if index not in holders]
    yield from (f"shard {index}/{count} is missing" for index in missing[:_MOST_NAMED])
    if len(missing) > _MOST_NAMED:
        yield f"{len(missing) - _MOST_NAMED} more are missing"


def _unfinished(part: _Part) -> Iterator[str]:
    blocks, lists = Blocks(part.folder), part.manifest.sample_lists
    lacking = sum(
        len(blocks.missing(cell.key, part.shard.share(cell, lists[cell.samples].ids)))
        for cell in part.cells
        if not cell.error
    )
    if lacking:
        yield (
            f"shard {part.shard} in {part.folder} is unfinished: it lacks {lacking} of its "
            "verdicts; run its command again"
        )


def _joined(parts: Sequence[_Part]) -> Manifest:
    """The cells that all folders have. One that failed in any shard has failed."""
    merged = Manifest(sample_lists=parts[0].manifest.sample_lists)
    for place, cell in parts[0].latest.items():
        twins = [twin for part in parts if (twin := part.latest.get(place))]
        if len(twins) == len(parts) and all(twin.key == cell.key for twin in twins):
            merged.cells.append(next((twin for twin in twins if twin.error), cell))
    for folder, part in {part.folder: part for part in parts}.items():
        if others := len(part.latest) - len(merged.cells):
            logger.warning("%s: leaving out %d cells that the other shards lack", folder, others)
        merged.invocations += [
            each.model_copy(update={"shard": None}) for each in part.manifest.invocations
        ]
    return merged
