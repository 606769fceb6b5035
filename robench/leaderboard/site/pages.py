"""The files of a leaderboard's site."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from markupsafe import Markup

from robench.leaderboard.boards import STATUS_TAGS, Board
from robench.leaderboard.entry import Entry, json_schema
from robench.leaderboard.folder import EntryFile
from robench.render import Value, render
from robench.render.formats import SUFFIXES
from robench.render.html import TEMPLATES, environment
from robench.results.flags import FLAGS
from robench.results.layout import shown_metrics

_FOLDER = Path(__file__).parent


def site_files(
    boards: Sequence[Board], files: Sequence[EntryFile], title: str
) -> Iterator[tuple[str, str | bytes]]:
    """Each file's path in the site, and its content."""
    templates = environment(_FOLDER)
    common = {"title": title, "boards": boards, "entries": len(files), "statuses": STATUS_TAGS}

    def page(name: str, **values: Any) -> str:
        return templates.get_template(name).render(common | values)

    for name in ("site.css", "site.js"):
        yield f"assets/{name}", (TEMPLATES / name).read_bytes()
    yield "assets/emblem.svg", page("emblem.svg.jinja", points=_emblem())
    yield "entry.schema.json", json_schema()
    yield ".nojekyll", ""
    yield "badge.svg", page("badge.svg.jinja", count=len(files))
    yield from ((f"entries/{file.entry.id}.json", file.content) for file in files)
    yield "boards/index.html", page("boards.html", root="../")
    for board in boards:
        yield f"boards/{board.slug}.html", (text := page("board.html", root="../", board=board))
        if board is boards[0]:
            # The same page one folder up. Users' text cannot match, since its quotes are escaped.
            yield "index.html", re.sub(r' (href|src)="\.\./', r' \1="./', text)
        for table in board.tables:
            for suffix in (".csv", ".md", ".tex"):
                yield f"tables/{board.slug}/{table.name}{suffix}", render([table], SUFFIXES[suffix])
        records = {record["entry"]: record for record in board.records_of("attacks")}
        for result, (entry, checks) in board.entries.items():
            record = records[entry.id]
            tiles = dict.fromkeys([*shown_metrics([result]), "optimality"])
            values = {
                "tiles": {
                    name: Value.of(record, name) for name in tiles if record[name] is not None
                },
                "flags": {flag: FLAGS.get(flag, "") for flag in entry.flags},
                "classes": _classes(entry),
                "is_url": _is_url,
            }
            own = {"board": board, "result": result, "entry": entry, "checks": checks}
            yield f"entries/{entry.id}.html", page("entry.html", root="../", **own, **values)


def _is_url(text: str) -> bool:
    return bool(re.fullmatch(r"https?://[^\s/]\S*", text))


def _classes(entry: Entry) -> list[tuple[str, int, int, Markup]]:
    """Each class, its number of robust samples and of all samples, and a mark for each sample."""
    # Short names, since a page has a mark for each of up to 20,000 samples.
    robust, fooled, misclassified = "abc"
    kinds = defaultdict(list)
    outcomes = entry.verdicts.clean_right, entry.outcomes.robust.tolist()
    for label, is_correct, is_robust in zip(entry.verdicts.labels, *outcomes, strict=True):
        kinds[label].append(robust if is_robust else fooled if is_correct else misclassified)
    return [
        (
            entry.classes[label] if entry.classes else str(label),
            own.count(robust),
            len(own),
            Markup("".join(f"<i class={kind}></i>" * own.count(kind) for kind in "abc")),
        )
        for label, own in sorted(kinds.items())
    ]


def _emblem(count: int = 900) -> list[tuple[float, float, float, bool]]:
    """A ring of points with a patch pushed out of it: x, y, nearness, and whether it moved."""
    steps = np.arange(count)
    around, across = 2 * np.pi * steps / count, np.pi * (3 - 5**0.5) * steps
    moved = (np.abs(around - 5.6) < 0.42) & (np.sin(across) > -0.2)
    tube = 0.36 * (1 + moved * (0.25 + 0.75 * (steps * 0.7548 % 1)))
    reach = 1 + tube * np.cos(across)
    x, y, z = reach * np.cos(around), reach * np.sin(around), tube * np.sin(across)
    down, near = 0.6 * y - 0.8 * z, (0.8 * y + 0.6 * z + 1.3) / 2.6
    columns = 0.97 * x + 0.24 * down, 0.97 * down - 0.24 * x, near, moved
    return list(zip(*(column.tolist() for column in columns), strict=True))
