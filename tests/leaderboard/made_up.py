"""Entries with any verdicts, and no run behind them."""

import hashlib

from robench.leaderboard.entry import Entry
from robench.leaderboard.folder import file_of

HOSTILE = ["<script>alert(1)</script>", "javascript:alert(1)", "=1+1", "a|b", "50%_&"]


def entry(robust, clean=None, sizes=None, **fields):
    """`robust` and `clean` have a 0 or 1 for each sample."""
    count, victim = len(robust), fields.get("victim", "net")
    classes = fields.get("classes", ["left", "right"])
    made = Entry(
        **{
            "robench_format": 1,
            "name": "lab",
            "date": "2027-01-01",
            "victim": victim,
            "defense": "none",
            "attack": "auto",
            "threat": "l2=1",
            "mode": "adaptive",
            "weights": hashlib.sha256(victim.encode()).hexdigest(),
            "dataset": "toys",
            "dataset_size": 5000,
            "fingerprint": "d" * 64,
            "samples": count,
            "selection": "limit",
            "seed": 0,
            "draws_if_random": 5,
            "draws": 1,
            "shuffle": False,
            "rates": {},
            "forward_passes": 10.0,
            "backward_passes": 10.0,
            "seconds": 1.0,
            "evidence": {"sha256": "e" * 64, "bytes": 1},
            "classes": classes,
            "verdicts": {
                "ids": [f"sample-{row}" for row in range(count)],
                "labels": [row % len(classes) for row in range(count)],
                "clean_right": list(map(int, "1" * count if clean is None else clean)),
                "attacked_right": list(map(int, robust)),
                "violation": [0] * count,
                "distances": {"l2": [0.25] * count if sizes is None else sizes},
            },
        }
        | fields
    )
    made.rates = made.true_rates()
    return made


def file(board, *entries):
    """Put entries on a board, and return the last one's path."""
    for each in entries:
        (path := board / file_of(each)).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(each.text(), encoding="utf-8")
    return path


def hostile_entries():
    """Each text stands in every field that is free."""
    fields = ("name", "paper", "code", "victim", "defense", "attack", "device")
    return [
        entry("11000", classes=HOSTILE, dataset=HOSTILE[0], **dict.fromkeys(fields, text))
        for text in HOSTILE
    ]
