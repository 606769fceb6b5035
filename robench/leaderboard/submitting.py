"""`robench.submit`."""

import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import torch

from robench import registry
from robench.base.errors import RobenchError
from robench.base.files import atomically
from robench.components.weights import defense_weights_of
from robench.engine.pipeline import Victim
from robench.leaderboard import evidence as evidence_files
from robench.leaderboard.claims import suite_of
from robench.leaderboard.drafting import draft
from robench.leaderboard.entry import LARGEST_ENTRY, Entry, Evidence
from robench.leaderboard.folder import (
    EVIDENCE,
    Checks,
    Filed,
    file_of,
    read_entries,
    read_record,
    write_record,
)
from robench.leaderboard.privacy import without_folders
from robench.leaderboard.supplies import NotAtHandError, Supplies
from robench.reports.defenses import is_registered, unnumbered
from robench.reports.flags import flags_of
from robench.reports.picking import pick
from robench.reports.rows import Cell, cells_of
from robench.store.manifest import Manifest
from robench.tensors.networks import weights_of

logger = logging.getLogger("robench")

_PARTS = ("victim", "defense", "attack", "surrogate")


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
        runs: One run folder or several. Of a cell that two have, the later counts.
        name: Who or what submits. An entry of the same name and cell is replaced.
        to: The leaderboard's folder.
        paper: A link.
        code: A link.
        only: Names to pick cells by, as in `{"attack": ["pgd"]}`.
        limit: Take only the first so many samples of each cell, to join a smaller board.
        evidence: Where to put the attacked clouds; by default `evidence` in the board.
        evidence_url: Where you will put those files for others.
        replace: Remove every other entry of this name.
        own: You keep this board, and record these entries as your own run.
        datasets: The run's data, where neither its name nor the run's command finds it.
        victims: The same for victims.
        defenses: The same for defenses.
        plugins: Python files to load as plugins.
    """
    if not name.strip():
        raise RobenchError("submit: the name is empty")
    board = Path(to).expanduser()
    store = Path(evidence).expanduser() if evidence else board / EVIDENCE
    manifests, flags = _open([runs] if isinstance(runs, str | Path) else runs)
    cells = list(manifests)
    for kind, wanted in (only or {}).items():
        cells = pick(cells, kind, [wanted] if isinstance(wanted, str) else wanted)
    earlier = read_entries(board)[0] if board.exists() else []
    record = read_record(board)
    facts = _Facts(Supplies(datasets, victims, defenses, plugins))
    said = {"name": name, "paper": paper, "code": code}
    drafts = {}
    for cell in _finished(cells):
        part = cell.of_samples(cell.ids[:limit]) if limit else cell
        drafts[part] = facts.entry(part, flags[cell], manifests[cell], **said)
    facts.warn()
    filed = {}
    for cell, entry in _renamed(drafts).items():
        entry.evidence = evidence_files.write(
            cell.stored(cell.record.attack_key, cell.ids), store, evidence_url
        )
        if len(content := entry.text().encode()) > LARGEST_ENTRY:
            raise RobenchError(f"an entry may take {LARGEST_ENTRY >> 20} MiB; run with a --limit")
        filed[entry.id] = Filed(file_of(entry), content, Entry.parse(content))
    gone = [e for e in earlier if e.entry.id in filed or (replace and e.entry.name == name)]
    now = [*(each for each in earlier if each not in gone), *filed.values()]
    _exchange(board, store, gone, list(filed.values()), now)
    if own or record is not None:
        checks = {each.sha256: (record or {}).get(each.sha256) for each in now}
        for each in filed.values() if own else ():
            known = checks[each.sha256] or Checks(sha256=each.sha256)
            checks[each.sha256] = known.model_copy(update={"own_run": True})
        write_record(board, filter(None, checks.values()))
    return [board / each.file for each in filed.values()]


def _open(runs: Sequence[str | Path]) -> tuple[dict[Cell, Manifest], dict[Cell, list[str]]]:
    """Each cell's manifest, and its flags."""
    manifests: dict[Cell, Manifest] = {}
    flags: dict[Cell, list[str]] = {}
    for folder in (Path(each).expanduser() for each in runs):
        cells = cells_of(folder, manifest := Manifest.read(folder))
        manifests |= dict.fromkeys(cells, manifest)
        # An entry states its own version, and the run's other cells are not beside it.
        flags |= {
            cell: [f for f in own if f != "old-version"] for cell, own in flags_of(cells).items()
        }
    return manifests, flags


def _finished(cells: Sequence[Cell]) -> list[Cell]:
    counts = Counter(cell.status[0] for cell in cells)
    if not counts["ok"]:
        raise RobenchError("there is no finished cell to submit; `robench report` says why")
    for status in ("failed", "unfinished"):
        if counts[status]:
            logger.warning("%s cells are left out: %d", status, counts[status])
    return [cell for cell in cells if cell.status[0] == "ok"]


def _renamed(drafts: dict[Cell, Entry]) -> dict[Cell, Entry]:
    """A label keeps its number only where two cells of a run differ in nothing else."""

    def plain(entry: Entry) -> Entry:
        labels = {kind: unnumbered(getattr(entry, kind)) for kind in _PARTS}
        return Entry.model_validate(entry.model_dump() | labels)

    plains = {cell: plain(entry) for cell, entry in drafts.items()}
    labels = Counter(key[:2] for key in {(c.blocks, e.id, drafts[c].id) for c, e in plains.items()})
    return {c: e if labels[c.blocks, e.id] == 1 else drafts[c] for c, e in plains.items()}


def _exchange(
    board: Path, store: Path, gone: Sequence[Filed], new: Sequence[Filed], now: Sequence[Filed]
) -> None:
    for each in new:
        with atomically(board / each.file) as partial:
            partial.write_bytes(each.content)
    files, needed = {each.file for each in now}, {each.entry.evidence.sha256 for each in now}
    for each in gone:
        if each.file not in files:
            (board / each.file).unlink()
        # Another folder may hold the evidence of other boards too.
        if store == board / EVIDENCE and each.entry.evidence.sha256 not in needed:
            evidence_files.path_of(each.entry.evidence, store).unlink(missing_ok=True)


class _Facts:
    """Works out what a run folder does not record: the data's name, and the weights' hashes."""

    def __init__(self, supplies: Supplies) -> None:
        self._supplies = supplies
        self._known: dict[tuple[object, ...], dict[str, Any]] = {}
        self._warnings: dict[str, None] = {}

    def entry(self, cell: Cell, flags: list[str], manifest: Manifest, **said: str) -> Entry:
        commands = [each.command for each in manifest.invocations]
        if (id(manifest), cell.record.samples) not in self._known:
            self._known[id(manifest), cell.record.samples] = {}
            for command in commands:
                self._supplies.add_files_of(command, cell.samples.fingerprint)
        known: dict[str, Any] = {"evidence": Evidence(sha256="0" * 64, bytes=0), **said}
        record = cell.record
        questions: list[tuple[Any, ...]] = [(self._data, record.samples)]
        if not record.tensors:  # Formats 1 and 2 do not record the hashes of the weights.
            questions += [
                (self._victim, record.victim, record.weights),
                (self._defense, record.defense, record.versions["defense"]),
            ]
        for find, *key in questions:
            if (place := (find.__name__, *key)) not in self._known:
                self._known[place] = {}
                try:
                    self._known[place] = find(cell)
                except NotAtHandError as error:
                    self._warnings[f"the entries will say less than they could: {error}"] = None
            known |= self._known[place]
        entry = draft(cell, flags, **known)
        named = [word for command in commands for word in command]
        suites = ["standard", *(n for n in registry.names("suites") if n in named), "quick"]
        entry.suite = suite_of(entry, suites)
        return entry

    def warn(self) -> None:
        for text in self._warnings:
            logger.warning("%s", text)

    def _data(self, cell: Cell) -> dict[str, Any]:
        data, spec = self._supplies.dataset(cell.samples.fingerprint, cell.samples.dataset)
        first = [data.ids[row] for row in data.select(cell.size)]
        return {"dataset_spec": spec, "selection": "limit" if first == cell.ids else "ids"}

    def _candidates(self, cell: Cell, kind: Any) -> list[Any]:
        label = without_folders(getattr(cell.record, kind))
        found = self._supplies.components(kind, label, custom=not is_registered(cell.record, kind))
        # Of two files of one name, the one that the run had.
        same = [each for each, _ in found if each.source == cell.record.sources[kind]]
        return same or [each for each, _ in found]

    def _victim(self, cell: Cell) -> dict[str, Any]:
        trial = torch.from_numpy(cell.stored(cell.samples.fingerprint, cell.ids[:2])["points"])
        victim = Victim.build(self._candidates(cell, "victim")[0], trial)
        if victim.fingerprint != cell.record.weights:
            text = f"the code or weights of {cell.record.victim} have changed since the run"
            self._warnings[f"{text}; `robench verify` shows whether its verdicts hold"] = None
        return {"weights": weights_of(victim.network), "weights_with_code": False}

    def _defense(self, cell: Cell) -> dict[str, Any]:
        return {"defense_weights": defense_weights_of(self._candidates(cell, "defense")[0])}
