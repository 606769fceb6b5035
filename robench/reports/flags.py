"""Signs that a figure should not be believed."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from robench.base.statistics import LEVEL, paired_p_value, wilson_interval
from robench.reports.rows import Cell

# With no limit on its size, a sound attack fools nearly every sample.
_UNBOUNDED_SUCCESS = 0.9
_FAR_UNDER_THE_CARD = 0.15
_LOW_WITH_NO_CARD = 0.5
_MANY_VIOLATIONS = 0.1

FLAGS = {
    "no-gradient": "gradients were zero or not finite on some samples, so the attack was blind",
    "hidden-gradient": "the defense hides its gradients; only --adaptive attacks pass it",
    "beaten": "an attack without the victim's gradients does better than all with them, so those "
    "are too weak or the gradients mislead",
    "adaptive-weaker": "an attack does worse when it knows the defense, so the gradients through "
    "that mislead",
    "unbounded-fails": "with no limit, no attack fools nine in ten, so the attacks are too weak "
    "or the gradients mislead",
    "random": "the pipeline is random, and an attack that sees one draw a step is weaker than an "
    "--adaptive one",
    "probabilities": "the outputs look like probabilities, not logits, which starves the losses",
    "blind-surrogate": "the surrogate gets under half of the clean clouds right; check its up axis "
    "and the order of its classes",
    "low-accuracy": "clean accuracy is far under the card's, or with no card under half; check the "
    "up axis and the order of the classes, with -f none",
    "batch-dependent": "the network's logits for a cloud depend on the rest of its batch, so it "
    "was given one cloud at a time; check that its normalisation uses running statistics",
    "violations": "over a tenth of the attack's clouds broke the threat and were scored as clean, "
    "so the robust accuracy is too high",
    "old-version": "another version of robench made these results than the newest ones beside "
    "them; run their command again before you compare them",
}


def flags_of(cells: Sequence[Cell]) -> dict[Cell, list[str]]:
    """The names of each finished cell's flags. Some come from comparing it with the others."""
    finished = [cell for cell in cells if cell.columns]
    flags = {cell: list(_alone(cell)) for cell in finished}
    for cell in _inaccurate(finished):
        flags[cell].append("low-accuracy")
    for cell in _outdated(finished):
        flags[cell].append("old-version")
    rivals = defaultdict(list)
    for cell in finished:
        record = cell.record
        setting = (value for name, value in cell.setting.items() if name != "mode")
        rivals[*setting, record.victim, record.defense].append(cell)
    for group in rivals.values():
        white = [cell for cell in group if _is_white_box(cell)]
        if flag := white and _together(white, [cell for cell in group if cell not in white]):
            for cell in white:
                flags[cell].append(flag)
        for cell in white:
            flags[cell] += ["adaptive-weaker"] * any(_falls_behind(cell, each) for each in white)
    return flags


def _is_white_box(cell: Cell) -> bool:
    record = cell.record
    return record.access == "gradients" and record.surrogate in ("", record.victim)


def _falls_behind(adaptive: Cell, unaware: Cell) -> bool:
    records = adaptive.record, unaware.record
    if [each.mode for each in records] != ["adaptive", "unaware"]:
        return False
    own, other = adaptive.verdicts.success, unaware.verdicts.success
    beyond_luck = records[0].draws == 1 or paired_p_value(own, other) < LEVEL
    return records[0].attack == records[1].attack and bool(own.sum() < other.sum()) and beyond_luck


def _alone(cell: Cell) -> Iterator[str]:
    record = cell.record
    if (blind := cell.columns.get("blind_passes")) is not None and (
        2 * blind > cell.columns["backward_passes"]
    ).any():
        yield "no-gradient"
    if _is_white_box(cell) and record.mode != "adaptive":
        if record.gradient == "bpda":
            yield "hidden-gradient"
        if record.draws > 1:
            yield "random"
    if record.probabilities:
        yield "probabilities"
    if record.surrogate_fails:
        yield "blind-surrogate"
    if record.mixes_samples:
        yield "batch-dependent"
    if cell.verdicts.violations.mean() > _MANY_VIOLATIONS:
        yield "violations"


def _outdated(cells: Sequence[Cell]) -> list[Cell]:
    """Those whose robench is not that of the last results on the same data."""
    in_order = sorted(cells, key=lambda cell: cell.made_by.started)
    newest = {cell.samples.fingerprint: cell.made_by.robench for cell in in_order}
    return [cell for cell in cells if cell.made_by.robench != newest[cell.samples.fingerprint]]


def _inaccurate(cells: Sequence[Cell]) -> list[Cell]:
    """Behind a defense too, unless an undefended cell shows that the defense is the cause."""

    def setting(cell: Cell) -> tuple[str, str]:
        return cell.record.victim, cell.samples.fingerprint

    low = {cell: _is_low(cell) for cell in cells}
    sound = {setting(cell) for cell in cells if cell.record.undefended and not low[cell]}
    return [c for c in cells if low[c] and (c.record.undefended or setting(c) not in sound)]


def _is_low(cell: Cell) -> bool:
    card = cell.record.card_accuracy
    least = _LOW_WITH_NO_CARD if card is None else card - _FAR_UNDER_THE_CARD
    right = cell.verdicts.clean_right
    return wilson_interval(int(right.sum()), len(right))[1] < least


def _together(white: Sequence[Cell], others: Sequence[Cell]) -> str:
    def most(cells: Sequence[Cell]) -> int:
        return max((int(cell.verdicts.success.sum()) for cell in cells), default=0)

    record = white[0].record
    if not record.unbounded:
        return "beaten" * (most(others) > most(white))
    faced = record.undefended or any(cell.record.mode == "adaptive" for cell in white)
    short = most(white) < _UNBOUNDED_SUCCESS * white[0].verdicts.clean_right.sum()
    return "unbounded-fails" * bool(faced and short and not record.targeted)
