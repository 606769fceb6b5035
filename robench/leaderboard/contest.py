"""The entries that may be compared, and the rows of their two rankings."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from robench.base.statistics import median_interval, rate_of, shared_ranks, wilson_interval
from robench.leaderboard.entry import Entry
from robench.leaderboard.folder import Checks, slug
from robench.reports.defenses import pipeline_name
from robench.reports.rows import Row
from robench.reports.worst_case import Outcome, Standing, in_rank_order, standings
from robench.suites import ranking_attack

STATUSES = {
    "unverified": "the rates follow from the verdicts, but the verdicts are the submitter's word",
    "replayed": "the keeper's referee checked the clouds against the threat, and judged them again",
    "keeper's run": "whoever keeps this board made the run",
    "re-run": "replayed, and the keeper also ran the attack again on some samples",
}


@dataclass(eq=False)
class Listed:
    """An entry on a board. `checks` is None where the board keeps no record, and trusts all."""

    entry: Entry
    checks: Checks | None = None
    shown: bool = True
    victim: str = ""
    defense: str = ""

    @property
    def status(self) -> str:
        return self.checks.status if self.checks else "unverified"

    @property
    def counts(self) -> bool:
        """Whether it may change another entry's figure or rank."""
        return self.checks is None or self.status != "unverified"

    @property
    def model(self) -> str:
        return pipeline_name(self.victim, self.defense)

    @property
    def outcome(self) -> Outcome:
        entry = self.entry
        known = "attack" not in entry.custom and (not self.checks or self.checks.knows_the_attack)
        bits = entry.clean, entry.robust, entry.certified
        return Outcome(self.victim, self.defense, entry.attack * known, entry.mode, *bits)


def deciding(listed: Sequence[Listed]) -> list[Listed]:
    """Those that count; or, if none does, all, since they then lower nobody else."""
    return [each for each in listed if each.counts] or list(listed)


@dataclass(eq=False)
class Contest:
    """One board: the same data, samples, threat, seed and draws."""

    listed: list[Listed]
    ranking_attack: str
    pipelines: dict[tuple[str, str], list[Listed]] = field(init=False)

    def __post_init__(self) -> None:
        victims: dict[Hashable, str] = {}
        defenses: dict[Hashable, str] = {}
        self.pipelines = defaultdict(list)
        for each in self.listed:
            entry = each.entry
            each.victim = _name_for(entry.victim, entry.weights, victims)
            own = entry.defense_weights, "defense" in entry.custom
            each.defense = _name_for(entry.defense, own, defenses)
            self.pipelines[each.victim, each.defense].append(each)

    @property
    def first(self) -> Entry:
        return self.listed[0].entry

    @property
    def slug(self) -> str:
        first = self.first
        return f"{slug(f'{first.dataset} {first.samples} {first.threat}')}-{first.setting[:6]}"

    @property
    def extent(self) -> str:
        """How much of the data it has."""
        first = self.first
        if first.samples == first.dataset_size:
            return f"all {first.samples:,} samples"
        kind = "subset" if first.selection == "limit" else "listed subset"
        return f"a {kind} of {first.samples:,} of {first.dataset_size:,} samples"

    @property
    def suite(self) -> str:
        claim = next((each.entry.suite for each in deciding(self.listed) if each.entry.suite), None)
        return f"{claim.name}{'' if claim.whole else ', a subset'}" if claim else ""

    @property
    def head(self) -> list[tuple[str, str]]:
        first = self.first
        data = f"{first.dataset} ({first.dataset_note})" if first.dataset_note else first.dataset
        return [
            ("Dataset", data),
            ("Samples", f"{self.extent}; seed {first.seed}"),
            *[("Suite", self.suite)] * bool(self.suite),
            ("Threat", first.threat + " (not ranked)" * (not first.threat_model.ranked)),
        ]

    @cached_property
    def standings(self) -> list[Standing]:
        outcomes = [each.outcome for own in self.pipelines.values() for each in deciding(own)]
        ranked, wanted = self.first.threat_model.ranked, (self.ranking_attack, "adaptive")
        lines = standings(outcomes, self.ranking_attack, ranked=ranked)
        for line in lines:
            own = self.pipelines[line.victim, line.defense]
            claims = [e for e in own if e.checks and (e.entry.attack, e.entry.mode) == wanted]
            if ranked and line.unranked and claims:
                line.unranked = f"the keeper has not run its adaptive {self.ranking_attack} again"
        return in_rank_order(lines)

    def in_order(self) -> Iterable[list[Listed]]:
        """Each pipeline's entries, the best pipeline first."""
        return (self.pipelines[line.victim, line.defense] for line in self.standings)

    @cached_property
    def models(self) -> list[Row]:
        return [
            line.row() | _behind(line, own, self.ranking_attack)
            for line, own in zip(self.standings, self.in_order(), strict=True)
        ]

    @property
    def figures(self) -> set[str]:
        """Those that any pipeline has."""
        return {name for line in self.standings for name in line.right}

    @cached_property
    def flags(self) -> set[str]:
        return {flag for each in self.listed for flag in each.entry.flags}

    @cached_property
    def attacks(self) -> list[Row]:
        """A row for each entry. It is ranked among those on the same pipeline, in the same mode."""
        # The fields in which most attacks compete come first.
        fields = sorted(self.in_order(), key=lambda own: (-len(own), own[0].defense != "none"))
        return [row for own in fields for row in _attack_rows(own)]


def contests_of(listed: Iterable[Listed]) -> list[Contest]:
    """The boards, those with the most ranked pipelines first."""
    settings = defaultdict(list)
    for each in sorted(listed, key=lambda each: not each.counts):
        settings[each.entry.setting].append(each)
    attack = ranking_attack()

    def place(contest: Contest) -> tuple[object, ...]:
        ranked = sum(line.rank is not None for line in contest.standings)
        size = -ranked, -contest.first.samples, -len(contest.listed)
        return (
            not contest.listed[0].counts,
            not contest.first.threat_model.ranked,
            *size,
            contest.slug,
        )

    return sorted((Contest(members, attack) for members in settings.values()), key=place)


def _name_for(label: str, content: Hashable, names: dict[Hashable, str]) -> str:
    """Other weights under a label that is taken get a number."""
    if (label, content) not in names:
        name, number = label, 1
        while name in names:
            name = f"{label}#{(number := number + 1)}"
        names[label, content] = names[name] = name
    return names[label, content]


def _behind(line: Standing, own: Sequence[Listed], ranking_attack: str) -> Row:
    """What a pipeline's figure rests on."""
    counted = deciding(own)
    claimed = np.all([each.entry.robust for each in own], axis=0)
    strongest = min(counted, key=lambda each: int(each.entry.robust.sum())).entry
    # A flag on an unaware attack says that an adaptive one is needed.
    telling = [each for each in counted if each.entry.mode == "adaptive"] or counted
    standard = next((e for e in telling if e.entry.attack == ranking_attack), telling[0]).entry
    return {
        "name": standard.name,
        "unverified_claim": float(claimed.mean()) if claimed.sum() < line.worst.sum() else None,
        "strongest_attack": strongest.attack,
        "status": min((each.status for each in counted), key=list(STATUSES).index),
        "flags": " ".join(dict.fromkeys(flag for each in telling for flag in each.entry.flags)),
        "entry": standard.id,
        "strongest_entry": strongest.id,
    }


def _attack_rows(own: Sequence[Listed]) -> Iterable[Row]:
    least = np.min([each.entry.fooled_at for each in deciding(own)], axis=0)
    rivals = defaultdict(list)
    for each in sorted(own, key=lambda each: (each.entry.mode, -int(each.entry.success.sum()))):
        rivals[each.entry.mode, each.entry.surrogate].append(each)
    for group in rivals.values():
        ranked = [each for each in group if each.counts and each.entry.threat_model.ranked]
        ranks = dict(zip(ranked, shared_ranks([e.entry.success for e in ranked]), strict=True))
        yield from (_attack_row(each, ranks.get(each), least) for each in group if each.shown)


def _attack_row(listed: Listed, rank: int | None, least: np.ndarray) -> Row:
    entry = listed.entry
    least = np.minimum(least, needed := entry.fooled_at)
    fallen = np.isfinite(least)
    least, needed = least[fallen], needed[fallen]
    shares = np.divide(least, needed, out=np.ones(len(least)), where=needed > 0)
    shares = shares if entry.has_sizes else np.empty(0)
    # Shares between 0 and 1 vary less than zeros and ones, so Wilson's interval errs wide.
    bounds = wilson_interval(shares.sum(), len(shares)) if len(shares) else (None, None)
    sizes = entry.sizes[entry.success] if entry.has_sizes else np.empty(0)
    low, high = median_interval(sizes) or (None, None)
    return {
        "victim": listed.victim,
        "defense": listed.defense,
        "mode": entry.mode,
        "surrogate": entry.surrogate,
        "attack": entry.attack,
        "rank": rank,
        **entry.rates,
        "distance": entry.measure,
        "median_distance": float(np.median(sizes)) if len(sizes) else None,
        "median_distance_from": low,
        "median_distance_to": high,
        **rate_of("coverage", entry.success[fallen]),
        "optimality": float(shares.mean()) if len(shares) else None,
        "optimality_low": bounds[0],
        "optimality_high": bounds[1],
        "forward_passes": entry.forward_passes,
        "backward_passes": entry.backward_passes,
        "name": entry.name,
        "status": listed.status,
        "flags": " ".join(entry.flags),
        "entry": entry.id,
    }
