"""A leaderboard's entries as results, sorted into boards of those that can be compared."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from robench.leaderboard.entry import Entry
from robench.leaderboard.folder import STATUSES, Checks, EntryFile, slug
from robench.results import layout
from robench.results.captions import INTERVALS, SHARED_RANKS
from robench.results.reports import page_tables
from robench.results.result import Result, Setting, Submission
from robench.results.result_set import ResultSet
from robench.results.table import Record, Table, Tag, Value

STATUS_TAGS = {
    status: Tag(status, meaning, "plain" if status == "unverified" else "good")
    for status, meaning in STATUSES.items()
}

CheckedEntry = tuple[Entry, Checks | None]
"""An entry and its checks, which are None if the leaderboard keeps no record, and so trusts all."""


@dataclass(frozen=True, eq=False)
class Board:
    """The entries with the same data, samples, threat, seed and draws. Trusted ones come first."""

    entries: Mapping[Result, CheckedEntry]

    @cached_property
    def results(self) -> ResultSet:
        return ResultSet(list(self.entries))

    @cached_property
    def tables(self) -> list[Table]:
        return page_tables(self.results)

    def records_of(self, view: str) -> list[Record]:
        return next(table for table in self.tables if table.name == view).to_records()

    @property
    def setting(self) -> Setting:
        return self.results.setting

    @cached_property
    def slug(self) -> str:
        """Its name in files and links."""
        entry, _ = next(iter(self.entries.values()))
        return f"{slug(f'{entry.dataset} {entry.samples} {entry.threat}')}-{entry.setting_key[:6]}"

    @property
    def ranked_models(self) -> int:
        return sum(model.rank is not None for model in self.results.models)


def boards_of(files: Sequence[EntryFile], record: Mapping[str, Checks] | None) -> list[Board]:
    """The boards, those with the most ranked models first."""
    unverified = Checks(sha256="")
    checked = [
        (f.entry, None if record is None else record.get(f.sha256, unverified)) for f in files
    ]
    groups = defaultdict(list)
    for entry, checks in sorted(checked, key=lambda pair: not _is_trusted(pair[1])):
        groups[entry.setting_key].append((entry, checks))

    def place(board: Board) -> tuple[object, ...]:
        doubtful = not board.results.shown[0].trusted, not board.setting.threat_model.ranked
        size = -board.ranked_models, -board.setting.samples, -len(board.entries)
        return *doubtful, *size, board.slug

    return sorted(map(_board, groups.values()), key=place)


def _is_trusted(checks: Checks | None) -> bool:
    return checks is None or checks.status != "unverified"


def _board(entries: Sequence[CheckedEntry]) -> Board:
    victims: dict[Hashable, str] = {}
    defenses: dict[Hashable, str] = {}
    results = {}
    for entry, checks in entries:
        victim = _unique_name(entry.victim, entry.weights, victims)
        identity = entry.defense_weights, "defense" in entry.custom
        defense = _unique_name(entry.defense, identity, defenses)
        results[_result(entry, checks, victim, defense)] = entry, checks
    return Board(results)


def _unique_name(label: str, identity: Hashable, names: dict[Hashable, str]) -> str:
    """The label, with a number if a component of another identity has taken it."""
    if (label, identity) not in names:
        name, number = label, 1
        while name in names:
            name = f"{label}#{(number := number + 1)}"
        names[label, identity] = names[name] = name
    return names[label, identity]


def _result(entry: Entry, checks: Checks | None, victim: str, defense: str) -> Result:
    status = checks.status if checks else "unverified"
    confirmed = "attack" not in entry.custom and (checks is None or checks.confirms_attack)
    submission = Submission(
        name=entry.name,
        entry=entry.id,
        link=f"entries/{entry.id}.html",
        status=STATUS_TAGS[status],
        level=list(STATUSES).index(status),
        trusted=_is_trusted(checks),
    )
    return Result(
        entry.setting,
        *(victim, defense, entry.attack, entry.mode, entry.surrogate),
        outcomes=entry.outcomes,
        metrics=entry.metrics,
        load_classes=entry.class_names,
        registered_attack=entry.attack if confirmed else "",
        draws=entry.draws,
        shuffle=entry.shuffle,
        forward_passes=entry.forward_passes,
        backward_passes=entry.backward_passes,
        robench_version=entry.versions.get("robench", ""),
        flags=entry.flags,
        submission=submission,
    )


def headline(boards: Sequence[Board]) -> Table:
    """The first board and those on the same samples, side by side: a column for each threat."""
    first = boards[0]
    same = [b for b in boards if replace(b.setting, threat=first.setting.threat) == first.setting]
    records = [
        (board.setting.threat, model.name, record)
        for board in same
        for model, record in zip(board.results.models, board.records_of("models"), strict=True)
    ]
    # Beside ranked values, one that no adaptive attack has tried would pass for robustness.
    records = [
        (threat, name, record) for threat, name, record in records if record["rank"]
    ] or records
    clean = {name: Value.of(record, "clean_accuracy") for _, name, record in reversed(records)}
    values: list[layout.Placed] = []
    for threat, name, record in records:
        worst = Value.of(record, "worst_accuracy")
        worst = (
            replace(worst, text=f"#{record['rank']} · {worst.text}") if record["rank"] else worst
        )
        values += [((name,), "clean", clean[name]), ((name,), threat, worst)]
    every = ResultSet([result for board in same for result in board.entries])
    legend = [
        "Accuracy on clean clouds, and on the samples that withstand every attack under a threat.",
        f"A model gets a rank (#) once adaptive {every.ranking_attack} has run on it.",
        *(SHARED_RANKS, INTERVALS),
    ]
    facts = {name: text for name, text in every.facts.items() if name != "Threat"}
    return Table(["model"], *layout.pivot(values), facts=facts, legend=legend)
