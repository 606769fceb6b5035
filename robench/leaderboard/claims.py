"""What can be checked of entries without their evidence, and without torch."""

from collections.abc import Collection, Iterator, Sequence
from functools import cache
from math import isclose

from robench import registry
from robench.leaderboard.entry import Entry, SuiteClaim
from robench.leaderboard.folder import EntryFile, Problem
from robench.suites import Choices, suite_for
from robench.threats.threat import Threat

# Just over what the referee allows for rounding.
_OVER_THE_LIMIT = 1.006


def problems_of(entries: Sequence[EntryFile], trusted: Collection[str]) -> list[Problem]:
    """Of two entries that disagree, the blame goes to one whose hash is not `trusted`."""
    problems = []
    seen: dict[str, EntryFile] = {}
    largest: dict[tuple[str, str], EntryFile] = {}
    for stored in sorted(entries, key=lambda each: each.sha256 not in trusted):
        entry = stored.entry
        found = [*_rates(entry), *_verdicts(entry), *_samples(entry)]
        if (twin := seen.setdefault(entry.id, stored)) is not stored:
            found.append(("duplicate", f"{twin.file} has the same name and cell"))
        other = largest.setdefault((entry.fingerprint, entry.selection), stored)
        if differs := _disagreement(entry, other.entry):
            found.append(("data", f"{other.file} has the same data, but {differs}"))
        elif entry.samples > other.entry.samples and not found:
            largest[entry.fingerprint, entry.selection] = stored
        problems += [Problem(stored.file, kind, text) for kind, text in found]
    return problems


def _rates(entry: Entry) -> Iterator[tuple[str, str]]:
    true = entry.true_rates()
    for name in true | entry.rates:
        stated, value = entry.rates.get(name), true.get(name)
        if (stated is None) != (value is None) or not isclose(
            stated or 0, value or 0, rel_tol=1e-9
        ):
            stated_text, value_text = (
                "none" if v is None else f"{v:.10g}" for v in (stated, value)
            )
            text = f"{name} is {stated_text}, but the verdicts give {value_text}"
            yield "rate", f"{text}; the rate or a verdict was edited"
            return


def _verdicts(entry: Entry) -> Iterator[tuple[str, str]]:
    broken = entry.outcomes.violations
    if (scored := broken & (entry.outcomes.clean_correct != entry.outcomes.attacked_correct)).any():
        yield "verdict", f"{entry.ids[scored.argmax()]} is a violation, but not scored as clean"
    limits = entry.threat_model.limits
    for name, sizes in entry.verdicts.distances.items():
        if name in limits and (size := max(sizes)) > limits[name] * _OVER_THE_LIMIT:
            sample = entry.ids[sizes.index(size)]
            yield "cloud", f"{sample} has {name}={size:g}, over the threat's {limits[name]:g}"


def _samples(entry: Entry) -> Iterator[tuple[str, str]]:
    if entry.samples > entry.dataset_size:
        yield "samples", f"it has {entry.samples:,} samples of a dataset of {entry.dataset_size:,}"
    if (claim := entry.suite) is None:
        return
    if claim.name not in registry.names("suites"):
        yield "suite", f"this robench has no suite '{claim.name}'"
    elif (count := _count_in(claim.name, entry)) is None:
        yield "suite", f"its data, samples, threat, seed or draws are not those of {claim.name}"
    elif claim.whole != (entry.samples == count):
        share = f"it has {entry.samples:,} of the {count:,} samples of {claim.name}"
        yield "suite", f"a subset is passed off as the whole suite: {share}" * claim.whole or share


def suite_of(entry: Entry, names: Sequence[str]) -> SuiteClaim | None:
    """The first of these suites that the entry is a part of."""
    for name in names:
        if count := _count_in(name, entry):
            return SuiteClaim(name=name, whole=entry.samples == count)
    return None


@cache
def _matrices(suite: str) -> list[Choices]:
    return suite_for(suite, Choices()).matrix


def _count_in(suite: str, entry: Entry) -> int | None:
    """How many samples the suite takes in the entry's setting, if it has that setting."""
    own = entry.dataset_spec, entry.seed, entry.draws_if_random, "limit"
    counts = [
        matrix.limit or entry.dataset_size
        for matrix in _matrices(suite)
        if (matrix.dataset, matrix.seed, matrix.draws, "ids" if matrix.ids else entry.selection)
        == own
        and entry.threat_model in map(Threat.read, matrix.threats)
    ]
    return max(counts) if counts and entry.samples <= max(counts) else None


def _disagreement(entry: Entry, other: Entry) -> str:
    if (entry.dataset_size, entry.classes) != (other.dataset_size, other.classes):
        return "another size or other classes"
    shared = min(entry.samples, other.samples)
    first, second = ((e.ids[:shared], e.verdicts.labels[:shared]) for e in (entry, other))
    return "--limit gives it other samples" * (entry.selection == "limit" and first != second)
