"""`robench.submit`."""

import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from robench import registry
from robench.base.errors import RobenchError
from robench.base.files import atomically
from robench.leaderboard import evidence as evidence_files
from robench.leaderboard.claims import suite_of
from robench.leaderboard.drafting import draft
from robench.leaderboard.entry import LARGEST_ENTRY, Entry, Evidence
from robench.leaderboard.folder import (
    EVIDENCE,
    Checks,
    EntryFile,
    file_of,
    read_entries,
    read_record,
    write_record,
)
from robench.results.cells import Cell, cells_of, unnumbered
from robench.results.flags import flags_of
from robench.results.picking import pick
from robench.store.manifest import Manifest

logger = logging.getLogger("robench")

_PARTS = ("victim", "defense", "attack", "surrogate")
# Evidence is written only once every entry is known to be valid.
_NO_EVIDENCE_YET = Evidence(sha256="0" * 64, bytes=0)


def submit(
    runs: str | Path | Sequence[str | Path],
    *,
    name: str,
    to: str | Path,
    paper: str = "",
    code: str = "",
    only: dict[str, Sequence[str]] | None = None,
    limit: int | None = None,
    evidence: str | Path | None = None,
    evidence_url: str = "",
    replace: bool = False,
    own: bool = False,
    datasets: Sequence[Any] = (),
    victims: Sequence[Any] = (),
    defenses: Sequence[Any] = (),
    plugins: Iterable[str | Path] = (),
) -> list[Path]:
    """Make a leaderboard entry of each finished cell of some run folders, and return their files.

    Args:
        runs: One run folder or several. If two have the same cell, the later one counts.
        name: Who or what submits. An entry of the same name and cell is replaced.
        to: The leaderboard's folder.
        paper: A link to the paper.
        code: A link to the code.
        only: Names to pick cells by, as in `{"attack": ["pgd"]}`.
        limit: Take only the first so many samples of each cell, to join a smaller board.
        evidence: Where to put the attacked clouds; by default `evidence` in the board.
        evidence_url: Where you will put those files for others.
        replace: Remove every other entry of this name.
        own: You maintain this board, and record these entries as your own run.
        datasets: For a run of robench 0.3.0 or earlier, its data, if no registered name finds it.
        victims: The same for victims.
        defenses: The same for defenses.
        plugins: Python files to load as plugins, for such a run.
    """
    if not name.strip():
        raise RobenchError("submit: the name is empty")
    board = Path(to).expanduser()
    store = Path(evidence).expanduser() if evidence else board / EVIDENCE
    cells, flags = _open([runs] if isinstance(runs, str | Path) else runs)
    for kind, wanted in (only or {}).items():
        cells = pick(cells, kind, wanted)
    earlier = read_entries(board)[0] if board.exists() else []
    record = read_record(board)
    cells = [cell.of_samples(cell.ids[:limit]) if limit else cell for cell in _finished(cells)]
    recovered: dict[Cell, dict[str, Any]] = {}
    if old := [cell for cell in cells if not cell.samples.selection or not cell.record.tensors]:
        # Imported here, since only old run folders need torch.
        from robench.leaderboard.old_runs import missing_fields
        from robench.leaderboard.resolver import Resolver

        recovered = missing_fields(old, Resolver(datasets, victims, defenses, plugins))
    given = {"name": name, "paper": paper, "code": code, "evidence": _NO_EVIDENCE_YET}
    drafts = {c: draft(c, flags[c.whole], **given, **recovered.get(c, {})) for c in cells}
    new = {}
    for cell, entry in _without_needless_numbers(drafts).items():
        suites = ("standard", cell.record.suite, "quick")
        entry.suite = suite_of(entry, [each for each in suites if each in registry.names("suites")])
        attacked = cell.stored(cell.record.attack_key, cell.ids)
        entry.evidence = evidence_files.write(attacked, store, evidence_url)
        if len(content := entry.text().encode()) > LARGEST_ENTRY:
            raise RobenchError(f"an entry may take {LARGEST_ENTRY >> 20} MiB; run with a --limit")
        new[entry.id] = EntryFile(file_of(entry), content, Entry.parse(content))
    removed = [e for e in earlier if e.entry.id in new or (replace and e.entry.name == name)]
    present = [*(each for each in earlier if each not in removed), *new.values()]
    for each in new.values():
        with atomically(board / each.file) as partial:
            partial.write_bytes(each.content)
    _remove(removed, present, board, store)
    if own or record is not None:
        checks = {each.sha256: (record or {}).get(each.sha256) for each in present}
        for each in new.values() if own else ():
            known = checks[each.sha256] or Checks(sha256=each.sha256)
            checks[each.sha256] = known.model_copy(update={"own_run": True})
        write_record(board, filter(None, checks.values()))
    return [board / each.file for each in new.values()]


def _open(runs: Sequence[str | Path]) -> tuple[list[Cell], dict[Cell, list[str]]]:
    """The cells of the run folders, and the flags of the finished ones."""
    cells: list[Cell] = []
    flags = {}
    for folder in (Path(each).expanduser() for each in runs):
        cells += (own := cells_of(folder, Manifest.read(folder)))
        for cell, names in flags_of(own).items():
            # An entry states its own version, and the run's other cells are not beside it.
            flags[cell] = [name for name in names if name != "old-version"]
    return cells, flags


def _finished(cells: Sequence[Cell]) -> list[Cell]:
    counts = Counter(cell.status[0] for cell in cells)
    if not counts["ok"]:
        raise RobenchError("there is no finished cell to submit; `robench report` says why")
    for status in ("failed", "unfinished"):
        if counts[status]:
            logger.warning("%s cells are left out: %d", status, counts[status])
    return [cell for cell in cells if cell.status[0] == "ok"]


def _without_needless_numbers(drafts: dict[Cell, Entry]) -> dict[Cell, Entry]:
    """A label keeps its `#2` only where two cells of a run differ in nothing else."""

    def plain(entry: Entry) -> Entry:
        labels = {kind: unnumbered(getattr(entry, kind)) for kind in _PARTS}
        return Entry.model_validate(entry.model_dump() | labels)

    plains = {cell: plain(entry) for cell, entry in drafts.items()}
    labels = Counter(key[:2] for key in {(c.blocks, e.id, drafts[c].id) for c, e in plains.items()})
    return {c: e if labels[c.blocks, e.id] == 1 else drafts[c] for c, e in plains.items()}


def _remove(
    removed: Sequence[EntryFile], present: Sequence[EntryFile], board: Path, store: Path
) -> None:
    """Delete the files of removed entries, unless a present entry has the same file."""
    files, needed = {e.file for e in present}, {e.entry.evidence.sha256 for e in present}
    for each in removed:
        if each.file not in files:
            (board / each.file).unlink()
        # Another folder may hold the evidence of other boards too.
        if store == board / EVIDENCE and each.entry.evidence.sha256 not in needed:
            evidence_files.path_of(each.entry.evidence, store).unlink(missing_ok=True)
