"""The legends and notes that several views print."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from robench.results.flags import FLAGS
from robench.results.result import Result

INTERVALS = "Ranges are 95% intervals."
SHARED_RANKS = "Rows that a paired test cannot tell apart share a rank."
MODES = {
    "unaware": "Unaware attacks do not know the defense, which flatters it.",
    "adaptive": "Adaptive attacks know the defense.",
    "transfer": "Transfer attacks are made on a surrogate, and know neither victim nor defense.",
}


def legend_for(results: Sequence[Result], columns: Sequence[str]) -> list[str]:
    """How these results were measured, and how to read these columns of them."""
    threat, modes = results[0].setting.threat_model, {each.mode for each in results}
    legend = [*(text for mode, text in MODES.items() if mode in modes), INTERVALS]
    if any(name.startswith("median_") for name in columns):
        legend.append("Medians are over the fooled samples.")
    if "ms_per_sample" in columns:
        legend.append("The time is the attack's alone, as a median over the samples.")
    if any(each.setting.threat_model.targeted for each in results):
        legend.append("Under a targeted threat, a success must reach the sample's target class.")
    if not (threat.ranked or threat.unbounded):
        legend.append("A Chamfer limit is ranked only together with a Hausdorff limit.")
    if draws := sorted({each.draws for each in results} - {1}):
        counts = " or ".join(map(str, draws))
        legend.append(f"Random models are judged by the majority of {counts} draws.")
    if shuffled := dict.fromkeys(each.victim for each in results if each.shuffle):
        legend.append(f"Points are shuffled before each call of {', '.join(shuffled)}.")
    if any(each.surrogate == each.victim for each in results):
        legend.append("Where the surrogate is the victim, the attack is white-box.")
    adaptive = [each for each in results if each.mode == "adaptive"]
    if bpda := dict.fromkeys(e.defense for e in adaptive if e.details.get("gradient") == "bpda"):
        legend.append(f"Gradients pass {', '.join(bpda)} by BPDA.")
    if any(re.search(r"#\d+$", name) for each in results for name in each.names.values()):
        legend.append("A number after # tells apart different code or weights of one name.")
    return legend


def notes_on(results: Sequence[Result]) -> list[str]:
    """Why some of the results have no values, and why some should not be believed."""
    notes = dict.fromkeys(note for each in results for note in each.notes)
    return [*notes, *_flag_notes(results)]


def _flag_notes(results: Sequence[Result]) -> Iterator[str]:
    """A note for each flag, which names the victims, and their defenses unless all are flagged."""
    all_defenses = {each.defense for each in results}
    for flag, meaning in FLAGS.items():
        flagged: dict[str, dict[str, None]] = defaultdict(dict)
        for each in results:
            if flag in each.flags:
                flagged[each.victim][each.defense] = None
        names = [
            victim if defenses.keys() == all_defenses else f"{victim} behind {', '.join(defenses)}"
            for victim, defenses in flagged.items()
        ]
        if names:
            yield f"flag {flag} ({'; '.join(names)}): {meaning}."
