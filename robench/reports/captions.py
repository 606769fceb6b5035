"""What stands above and below a table."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from robench.reports.flags import FLAGS
from robench.reports.rows import Cell, Row

_MODES = {
    "unaware": "attacks do not know the defense, which flatters it",
    "adaptive": "attacks are made on the defense and the victim together",
    "transfer": "attacks are made on a surrogate, and know neither victim nor defense",
}


def head_of(cell: Cell) -> list[tuple[str, str]]:
    samples, record = cell.samples, cell.record
    count = len(samples.ids)
    share = f"a subset of {samples.size:,}" if count < samples.size else "all of them"
    return [
        ("Dataset", f"{samples.dataset} ({samples.note})" if samples.note else samples.dataset),
        ("Samples", f"{count:,}, {share}; seed {record.seed}"),
        ("Threat", record.threat if record.ranked else f"{record.threat} (not ranked)"),
        ("Mode", f"{record.mode}: {_MODES[record.mode]}" if record.mode in _MODES else record.mode),
    ]


def notes_on(rows: dict[Cell, Row], columns: Sequence[str], *, ranks: bool = False) -> list[str]:
    cells = list(rows)
    record = cells[0].record
    notes = ["Beside each rate is its 95% interval."]
    if any(name.startswith("median_") for name in columns):
        notes[0] += " Medians are over the successes."
    if "ms_per_sample" in columns:
        notes.append("The time is the attack's alone, as a median over the samples.")
    if any(cell.record.targeted for cell in cells):
        notes.append("Under a targeted threat, a success reaches the sample's target class.")
    if ranks and record.ranked:
        notes.append("Attacks that a paired test cannot tell apart share a rank (#).")
    elif ranks and not record.unbounded:
        notes.append("A Chamfer limit is ranked only together with a Hausdorff limit.")
    if draws := sorted({cell.record.draws for cell in cells} - {1}):
        counts = " or ".join(map(str, draws))
        notes.append(f"Random pipelines are judged by the majority of {counts} draws.")
    if shuffled := dict.fromkeys(cell.record.victim for cell in cells if cell.record.shuffle):
        notes.append(f"Points are shuffled before each call of {', '.join(shuffled)}.")
    if any(cell.record.surrogate == cell.record.victim for cell in cells):
        notes.append("Where the surrogate is the victim, the attack is white-box.")
    adaptive = [cell.record for cell in cells if cell.record.mode == "adaptive"]
    if guessed := dict.fromkeys(each.defense for each in adaptive if each.gradient == "bpda"):
        notes.append(f"Gradients pass {', '.join(guessed)} by BPDA.")
    if any(re.search(r"#\d+$", name) for cell in cells for name in cell.names.values()):
        notes.append(
            "A number after # tells apart different code or weights of one name, in the order "
            "in which they were run."
        )
    for cell in cells:
        status, reason = cell.status
        names = cell.record
        if status == "not applicable":
            notes.append(f"n/a: {names.attack}: {reason}.")
        elif status == "failed":
            notes.append(f"failed: {reason}")
        elif status == "unfinished" and cell.in_shard:
            notes.append("unfinished: a shard has only its part; `robench merge` joins the parts.")
        elif status == "unfinished":
            notes.append("unfinished: run the same command again to go on.")
        if cell.columns and (broken := [text for text in cell.columns["violation"] if text]):
            kinds = Counter(text.partition(":")[0] for text in broken)
            example = next(text for text in broken if text.startswith(kinds.most_common(1)[0][0]))
            notes.append(
                f"violations: {len(broken)} by {names.attack} on {names.victim}, scored as the "
                f"clean cloud (such as {example})."
            )
    return [*dict.fromkeys(notes), *_flag_notes(rows)]


def _flag_notes(rows: dict[Cell, Row]) -> Iterator[str]:
    """A line for each flag, which names the victims, and their defenses unless all are flagged."""
    for flag, meaning in FLAGS.items():
        flagged: dict[str, dict[str, None]] = defaultdict(dict)
        for row in rows.values():
            if flag in row["flags"].split():
                flagged[row["victim"]][row["defense"]] = None
        every = {row["defense"] for row in rows.values()}
        names = [
            victim if defenses.keys() == every else f"{victim} behind {', '.join(defenses)}"
            for victim, defenses in flagged.items()
        ]
        if names:
            yield f"flag {flag} ({'; '.join(names)}): {meaning}."
