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

_MAX_MISSING_SHOWN = 20


@dataclass(frozen=True, eq=False)
class _ShardFolder:
    """A shard, and the folder that holds it."""

    folder: Path
    manifest: Manifest
    shard: Shard

    @cached_property
    def latest(self) -> dict[tuple[object, ...], CellRecord]:
        """The newest record of each cell in the folder."""
        return {(cell.samples, cell.identity): cell for cell in self.manifest.cells}

    @property
    def cells(self) -> list[CellRecord]:
        """The cells whose samples were divided among the shards."""
        return [cell for cell in self.latest.values() if Shard.place_of(cell) in self.shard.starts]

    @property
    def settings(self) -> dict[str, object]:
        """What the shards of one command must agree on. An error names the first that differs."""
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
            "code, options or files (run all shards again, into new folders)": {
                v for cell in cells for v in cell.versions.values()
            },
            "order of cells, metrics, tracing or software versions": self.shard.starts,
        }


def merge_shards(folders: Sequence[Path], out: Path) -> Manifest:
    """Copy the shards into `out`, after checking that all are there and come from one command."""
    parts, problems = [], []
    for folder in folders:
        if found := _shards_in(folder):
            parts += found
        elif folder.resolve() != out.resolve():
            problems.append(f"{folder} is not a shard: it was not made with --shard")
    if not parts and not problems:
        problems.append("name the folders of the shards")
    if problems := [*problems, *(_shard_problems(parts) if parts else ())]:
        raise RobenchError("\n".join(["nothing was merged:", *problems]))
    merged = _merged_manifest(parts)
    with claimed(out) as earlier:
        shards, blocks = {part.folder: Blocks(part.folder) for part in parts}, Blocks(out)
        _check_observations(merged, shards | {out: blocks})
        for shard in shards.values():
            blocks.take(shard)
        merged.invocations = [e for e in merged.invocations if e not in earlier.invocations]
        earlier.updated(merged, finished=True).write(out)
    return merged


def _check_observations(merged: Manifest, folders: dict[Path, Blocks]) -> None:
    """Refuse to merge if a component read other files or gave other outputs in two shards."""
    keys = {key for cell in merged.cells for key in cell.observations}
    for key in sorted(keys):
        found_in = [folder for folder, blocks in folders.items() if blocks.ids(key)]
        for one, other in combinations(found_in, 2):
            if why := disagreement(folders[one], folders[other], key):
                raise RobenchError(f"nothing was merged:\n{other} differs from {one}: {why}")


def _shards_in(folder: Path) -> list[_ShardFolder]:
    """The shards of the folder's last sharded command. Several may have run in one folder."""
    manifest = Manifest.read(folder)
    shards = [each.shard for each in manifest.invocations if each.shard]
    by_index = {s.index: s for s in shards if _from_same_command(s, shards[-1])}
    return [_ShardFolder(folder, manifest, shard) for shard in by_index.values()]


def _from_same_command(one: Shard, other: Shard) -> bool:
    return (one.count, one.block, one.starts) == (other.count, other.block, other.starts)


def _shard_problems(parts: Sequence[_ShardFolder]) -> Iterator[str]:
    """Describe each shard that is missing, repeated, unfinished or from another command.

    The shards are compared with the command that most of them come from.
    """
    first = max(parts, key=lambda part: sum(_from_same_command(part.shard, p.shard) for p in parts))
    found_in = defaultdict(list)
    for part in parts:
        if _from_same_command(part.shard, first.shard):
            found_in[part.shard.index].append(str(part.folder))
            yield from _unfinished(part)
        else:
            setting = next(
                name for name, own in part.settings.items() if own != first.settings[name]
            )
            yield (
                f"{part.folder} is from another command: its shard {part.shard} differs from "
                f"{first.folder} "
                f"in its {setting}"
            )
    count = first.shard.count
    for index, folders in found_in.items():
        if len(folders) > 1:
            yield f"shard {index}/{count} is a duplicate: it is in {' and '.join(folders)}"
    missing = [index for index in range(1, count + 1) if index not in found_in]
    yield from (f"shard {index}/{count} is missing" for index in missing[:_MAX_MISSING_SHOWN])
    if len(missing) > _MAX_MISSING_SHOWN:
        yield f"{len(missing) - _MAX_MISSING_SHOWN} more are missing"


def _unfinished(part: _ShardFolder) -> Iterator[str]:
    blocks, lists = Blocks(part.folder), part.manifest.sample_lists
    missing_count = sum(
        len(blocks.missing(cell.key, part.shard.share(cell, lists[cell.samples].ids)))
        for cell in part.cells
        if not cell.error
    )
    if missing_count:
        yield (
            f"shard {part.shard} in {part.folder} is unfinished: it lacks {missing_count} of its "
            "verdicts; run its command again"
        )


def _merged_manifest(parts: Sequence[_ShardFolder]) -> Manifest:
    """A manifest of the cells that all shards have. A cell that failed in any shard has failed."""
    merged = Manifest(sample_lists=parts[0].manifest.sample_lists)
    for place, cell in parts[0].latest.items():
        copies = [copy for part in parts if (copy := part.latest.get(place))]
        if len(copies) == len(parts) and all(copy.key == cell.key for copy in copies):
            merged.cells.append(next((copy for copy in copies if copy.error), cell))
    for folder, part in {part.folder: part for part in parts}.items():
        if others := len(part.latest) - len(merged.cells):
            logger.warning("%s: leaving out %d cells that the other shards lack", folder, others)
        merged.invocations += [
            each.model_copy(update={"shard": None}) for each in part.manifest.invocations
        ]
    return merged
