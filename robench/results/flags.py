"""Signs that a result should not be believed."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from robench.base.statistics import LEVEL, paired_p_value, wilson_interval
from robench.results.cells import Cell

# With no limit on its size, a working attack fools nearly every sample.
_UNBOUNDED_SUCCESS = 0.9
_MARGIN_BELOW_CARD = 0.15
_LEAST_ACCURACY_WITHOUT_CARD = 0.5
_MANY_VIOLATIONS = 0.1

FLAGS = {
    "no-gradient": "gradients were zero or not finite on some samples, so the attack had no "
    "direction to follow",
    "hidden-gradient": "the defense hides its gradients; only --adaptive attacks pass it",
    "beaten": "an attack without the victim's gradients does better than all attacks with them, "
    "so those are too weak or the gradients mislead",
    "adaptive-weaker": "an attack does worse when it knows the defense, so the gradients through "
    "the defense mislead",
    "unbounded-fails": "with no limit, no attack fools nine in ten, so the attacks are too weak "
    "or the gradients mislead",
    "random": "the model is random, and an attack that sees one draw per step is weaker than an "
    "--adaptive one",
    "probabilities": "the outputs look like probabilities, not logits, which makes the gradients "
    "of the losses vanish",
    "blind-surrogate": "the surrogate classifies under half of the clean clouds correctly; check "
    "its up axis and the order of its classes",
    "low-accuracy": "clean accuracy is far below that on the checkpoint's card, or below half if "
    "there is no card; check the up axis and the order of the classes, with -f none",
    "batch-dependent": "the network's logits for a cloud depend on the rest of its batch, so it "
    "was given one cloud at a time; check that its normalisation uses running statistics",
    "violations": "over a tenth of the attack's clouds broke the threat and were scored as clean, "
    "so the robust accuracy is too high",
    "old-version": "these results were made by another version of robench than the newest ones "
    "beside them; run their command again before you compare them",
}


def flags_of(cells: Sequence[Cell]) -> dict[Cell, list[str]]:
    """The names of each finished cell's flags. Some come from comparing it with the others."""
    finished = [cell for cell in cells if cell.columns]
    flags = {cell: list(_own_flags(cell)) for cell in finished}
    for cell in _inaccurate(finished):
        flags[cell].append("low-accuracy")
    for cell in _outdated(finished):
        flags[cell].append("old-version")
    groups = defaultdict(list)
    for cell in finished:
        record = cell.record
        groups[cell.setting, record.victim, record.defense].append(cell)
    for group in groups.values():
        white_box = [cell for cell in group if _is_white_box(cell)]
        others = [cell for cell in group if cell not in white_box]
        shared = _group_flag(white_box, others) if white_box else ""
        for cell in white_box:
            if shared:
                flags[cell].append(shared)
            if any(_is_weaker_when_adaptive(cell, each) for each in white_box):
                flags[cell].append("adaptive-weaker")
    return flags


def _is_white_box(cell: Cell) -> bool:
    record = cell.record
    return record.access == "gradients" and record.surrogate in ("", record.victim)


def _is_weaker_when_adaptive(adaptive: Cell, unaware: Cell) -> bool:
    records = adaptive.record, unaware.record
    if [each.mode for each in records] != ["adaptive", "unaware"]:
        return False
    own, other = adaptive.outcomes.success, unaware.outcomes.success
    significant = records[0].draws == 1 or paired_p_value(own, other) < LEVEL
    return records[0].attack == records[1].attack and bool(own.sum() < other.sum()) and significant


def _own_flags(cell: Cell) -> Iterator[str]:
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
    if cell.outcomes.violations.mean() > _MANY_VIOLATIONS:
        yield "violations"


def _outdated(cells: Sequence[Cell]) -> list[Cell]:
    """Cells that another robench made than the newest results on the same data."""
    in_order = sorted(cells, key=lambda cell: cell.made_by.started)
    newest = {cell.samples.fingerprint: cell.made_by.robench for cell in in_order}
    return [cell for cell in cells if cell.made_by.robench != newest[cell.samples.fingerprint]]


def _inaccurate(cells: Sequence[Cell]) -> list[Cell]:
    """Cells of low clean accuracy, unless an undefended cell shows that a defense is the cause."""

    def setting(cell: Cell) -> tuple[str, str]:
        return cell.record.victim, cell.samples.fingerprint

    low = {cell: _is_low(cell) for cell in cells}
    accurate = {setting(cell) for cell in cells if cell.record.undefended and not low[cell]}
    return [c for c in cells if low[c] and (c.record.undefended or setting(c) not in accurate)]


def _is_low(cell: Cell) -> bool:
    card = cell.record.card_accuracy
    least = _LEAST_ACCURACY_WITHOUT_CARD if card is None else card - _MARGIN_BELOW_CARD
    correct = cell.outcomes.clean_correct
    return wilson_interval(int(correct.sum()), len(correct))[1] < least


def _group_flag(white_box: Sequence[Cell], others: Sequence[Cell]) -> str:
    """The flag, if any, that all white-box attacks on one model earn together."""

    def best(cells: Sequence[Cell]) -> int:
        return max((int(cell.outcomes.success.sum()) for cell in cells), default=0)

    record = white_box[0].record
    if not record.unbounded:
        return "beaten" if best(others) > best(white_box) else ""
    saw_the_model = record.undefended or any(cell.record.mode == "adaptive" for cell in white_box)
    too_few = best(white_box) < _UNBOUNDED_SUCCESS * white_box[0].outcomes.clean_correct.sum()
    return "unbounded-fails" if saw_the_model and too_few and not record.targeted else ""
