"""`robench.verify`."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from robench.base.errors import RobenchError
from robench.base.progress import Progress
from robench.leaderboard.claims import problems_of
from robench.leaderboard.evidence import path_of
from robench.leaderboard.folder import (
    EVIDENCE,
    RECORD,
    Checks,
    EntryFile,
    Problem,
    read_entries,
    read_record,
    write_record,
)
from robench.suites import ranking_attack

logger = logging.getLogger("robench")


@dataclass
class Verification:
    """What `robench.verify` found. Entries are named by their files within the board.

    Attributes:
        problems: Why entries fail.
        replayed: The entries that the evidence confirms.
        not_replayed: For each other entry that does not fail, why it was not replayed.
    """

    problems: list[Problem] = field(default_factory=list)
    replayed: dict[str, Checks] = field(default_factory=dict)
    not_replayed: dict[str, str] = field(default_factory=dict)


def checked_entries(board: Path) -> tuple[list[EntryFile], list[Problem]]:
    """A board's entries, and the problems that show without their evidence."""
    entries, problems = read_entries(board)
    if not entries and not problems:
        raise RobenchError(f"{board} has no entries; add some with `robench submit`")
    return entries, problems + problems_of(entries, read_record(board) or ())


def verify(
    board: str | Path,
    *,
    replay: bool = True,
    evidence: str | Path | None = None,
    files: Sequence[str] = (),
    rerun: int = 0,
    record: bool = False,
    base: str | Path | None = None,
    datasets: Sequence[Any] = (),
    victims: Sequence[Any] = (),
    defenses: Sequence[Any] = (),
    plugins: Iterable[str | Path] = (),
    device: str = "auto",
    progress: bool = True,
) -> Verification:
    """Check a leaderboard's entries, and replay those whose evidence is available.

    Args:
        board: The leaderboard's folder.
        replay: False checks the entries alone, and needs no torch.
        evidence: The folder of attacked clouds; by default `evidence` in the board.
        files: Replay only the entries whose file has one of these in its name.
        rerun: Run the ranking attack again on this many samples of each of its entries.
        record: Write what was replayed to the board's `verified.jsonl`, for `publish` to show.
        base: The board before a pull request, which may only add entries to it.
        datasets: Data that entries need and that no name finds.
        victims: The same for victims: own models, or `name:weights=FILE`.
        defenses: The same for defenses.
        plugins: Python files to load as plugins.
        device: `cpu`, `cuda`, `cuda:1` or `auto`.
        progress: Whether to show progress on standard error.
    """
    board = Path(board).expanduser()
    store = Path(evidence).expanduser() if evidence else board / EVIDENCE
    if evidence and not store.is_dir():
        raise RobenchError(f"there is no folder of evidence at {store}")
    if not replay and (rerun or record or evidence):
        raise RobenchError("--rerun, --record and --evidence need a replay; leave out --no-replay")
    entries, problems = checked_entries(board)
    found = Verification(problems + list(_changes(board, entries, Path(base)) if base else ()))
    for part in files:
        if not any(part in each.file for each in entries):
            raise RobenchError(f"no entry of {board} has '{part}' in the name of its file")
    failed, chosen = {problem.file for problem in found.problems}, []
    for stored in (each for each in entries if each.file not in failed):
        if not replay or (files and not any(part in stored.file for part in files)):
            found.not_replayed[stored.file] = "not asked for"
        elif not path_of(stored.entry.evidence, store).is_file():
            found.not_replayed[stored.file] = f"no evidence in {store}"
        else:
            chosen.append(stored)
    supplied = datasets, victims, defenses, plugins
    # Recorded as it goes, so that an interrupted replay keeps what it has done.
    for _ in _replay(chosen, store, rerun, supplied, device, progress, found) if chosen else [None]:
        if record:
            _record(board, entries, found)
    return found


def _replay(
    entries: Sequence[EntryFile],
    store: Path,
    rerun: int,
    supplied: tuple[Any, ...],
    device: str,
    progress: bool,
    found: Verification,
) -> Iterator[None]:
    """Add each entry's result to `found`, and pause after each."""
    from robench.base.tracebacks import one_line
    from robench.leaderboard.replay import MismatchError, Replayer
    from robench.leaderboard.resolver import Resolver, UnavailableError

    replayer, ranking = Replayer(Resolver(*supplied), device), (ranking_attack(), "adaptive")
    work = [((e.entry.victim, e.entry.defense), e.file, e.entry.samples) for e in entries]
    with Progress(shown=progress) as display:
        for stored in map(entries.__getitem__, display.track(work)):
            entry, checks = stored.entry, Checks(sha256=stored.sha256, replayed=True)
            try:
                checks.fresh_robust_accuracy = replayer.replay(entry, store)
                if rerun and (entry.attack, entry.mode) == ranking:
                    checks.attacked_again = replayer.attack_again(entry, rerun)
                found.replayed[stored.file] = checks
            except UnavailableError as error:
                found.not_replayed[stored.file] = str(error)
            except MismatchError as error:
                found.problems.append(Problem(stored.file, error.kind, str(error)))
            except Exception as error:
                # One entry's options or clouds must not stop the others' checks.
                found.problems.append(Problem(stored.file, "replay", one_line(error)))
            yield


def _record(board: Path, entries: Sequence[EntryFile], found: Verification) -> None:
    earlier, failed = read_record(board) or {}, {problem.file for problem in found.problems}
    kept = []
    for stored in entries:
        parts = [
            each for each in (earlier.get(stored.sha256), found.replayed.get(stored.file)) if each
        ]
        if parts and stored.file not in failed:
            newer = parts[-1].model_dump(exclude_defaults=True)
            kept.append(parts[0].model_copy(update=newer))
    write_record(board, kept)


def _changes(board: Path, entries: Sequence[EntryFile], base: Path) -> Iterator[Problem]:
    """Only the maintainer may remove or change an entry, or record that one is verified."""
    if not base.parent.is_dir():
        raise RobenchError(f"there is no board at {base} to compare with")
    if not base.is_dir():
        # No error, since a pull request may start the board.
        logger.warning("there is no board at %s, so every entry counts as new", base)
    if read_record(board) != read_record(base):
        yield Problem(RECORD, "status", "only the maintainer says what is verified")
    present = {each.sha256 for each in entries}
    for each in read_entries(base)[0] if base.is_dir() else ():
        if each.sha256 not in present:
            yield Problem(each.file, "removed", "only the maintainer changes or removes an entry")
