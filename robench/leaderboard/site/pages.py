"""Filling the site's templates."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from importlib.metadata import version
from operator import contains
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from robench.base.escaping import printable
from robench.leaderboard.contest import STATUSES, Contest, Listed
from robench.leaderboard.entry import json_schema
from robench.leaderboard.folder import Filed
from robench.leaderboard.grids import grids_of
from robench.leaderboard.site import drawings
from robench.leaderboard.tables import ATTACK_NOTE, MODEL_FIGURES, distance_of, tables_of
from robench.reports.defenses import pipeline_name
from robench.reports.documents import as_csv, as_latex, as_markdown
from robench.reports.flags import FLAGS
from robench.reports.tables import figure_of

_HERE = Path(__file__).parent


def _is_link(text: str) -> bool:
    return bool(re.fullmatch(r"https?://[^\s/]\S*", text))


def _shown(value: Any) -> Any:
    """Characters that turn the text around would disguise a name."""
    return printable(value) if type(value) is str else value


@cache
def _templates() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(_HERE),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.tests |= {"link": _is_link, "contains": contains}
    environment.globals |= {
        "asset": lambda name: Markup((_HERE / name).read_text(encoding="utf-8")),
        "version": version("robench"),
        "drawings": drawings,
        **{each.__name__: each for each in (figure_of, distance_of, pipeline_name)},
        "FLAGS": FLAGS,
        "STATUSES": STATUSES,
        "MODEL_FIGURES": MODEL_FIGURES,
        "ATTACK_NOTE": ATTACK_NOTE,
    }
    return environment


def _render(name: str, **values: Any) -> str:
    return _templates().get_template(name).render(values)


def site_files(
    contests: Sequence[Contest], entries: Sequence[Filed], title: str
) -> Iterator[tuple[str, str | bytes]]:
    """Each file's place in the site, and its content."""
    yield from ((f"assets/{name}", (_HERE / name).read_bytes()) for name in ("site.css", "site.js"))
    yield "assets/emblem.svg", _render("emblem.svg.jinja")
    yield "entry.schema.json", json_schema()
    yield ".nojekyll", ""
    yield "badge.svg", _render("badge.svg.jinja", count=len(entries))
    yield from ((f"entries/{each.entry.id}.json", each.content) for each in entries)
    common = {"title": title, "contests": contests, "entries": len(entries)}
    yield "boards/index.html", _render("boards.html", root="../", **common)
    for contest in contests:
        grids = grids_of(contest)
        for name, (rows, board) in tables_of(contest, grids).items():
            texts = {"csv": as_csv(rows), "md": as_markdown(board), "tex": as_latex(board)}
            yield from ((f"tables/{contest.slug}/{name}.{end}", texts[end]) for end in texts)
        page = {"contest": contest, "grids": grids, **common}
        yield f"boards/{contest.slug}.html", _render("board.html", root="../", **page)
        if contest is contests[0]:
            yield "index.html", _render("board.html", root="", **page)
        rows_by_id = {row["entry"]: row for row in contest.attacks}
        for each in contest.listed:
            own = {"listed": each, "row": rows_by_id[each.entry.id], "classes": _classes(each)}
            text = _render("entry.html", root="../", contest=contest, **own, **common)
            yield f"entries/{each.entry.id}.html", text


def _classes(listed: Listed) -> list[tuple[str, int, int, Markup]]:
    """Each class, its robust samples and all of them, and a mark for each."""
    entry = listed.entry
    marks: dict[int, list[str]] = {}
    for label, clean, robust in zip(
        entry.verdicts.labels, entry.verdicts.clean_right, entry.robust.tolist(), strict=True
    ):
        marks.setdefault(label, []).append("a" if robust else "b" if clean else "c")
    return [
        (
            entry.classes[label] if entry.classes else str(label),
            kinds.count("a"),
            len(kinds),
            Markup("".join(f"<i class={kind}></i>" * kinds.count(kind) for kind in "abc")),
        )
        for label, kinds in sorted(marks.items())
    ]


def single_page(
    contests: Sequence[Contest], title: str, clouds: Markup, holes: Sequence[str]
) -> str:
    """All boards of a run and its clouds, with nothing outside the one file."""
    boards = [(contest, grids_of(contest)) for contest in contests]
    return _render("run.html", root=None, title=title, boards=boards, clouds=clouds, holes=holes)
