"""`robench.publish`."""

import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from robench.base.errors import RobenchError
from robench.base.escaping import for_markdown
from robench.base.files import atomically
from robench.leaderboard.boards import Board, boards_of, headline
from robench.leaderboard.folder import read_record
from robench.leaderboard.site.pages import site_files
from robench.leaderboard.verifying import checked_entries
from robench.render.documents import as_markdown

TABLES = "tables"

_MARK = ".robench-site"
_FOLDERS = ("assets", "boards", "entries", "tables")
_GENERATED = "<!-- Made by `robench publish --tables`. -->\n"
_BLOCK = re.compile(r"(<!-- leaderboard -->).*?(<!-- /leaderboard -->)", re.S)


def publish(
    board: str | Path,
    *,
    out: str | Path | None = None,
    title: str = "robench leaderboard",
    tables: bool = False,
    readmes: Sequence[str | Path] = (),
    check: bool = False,
) -> list[Path]:
    """Build a leaderboard's site and tables, and return the site's first page and what changed.

    Args:
        board: The leaderboard's folder. An entry that fails `verify` without evidence stops this.
        out: The site's folder.
        title: The site's name.
        tables: Write the boards as Markdown to the board's folder `tables`.
        readmes: Files whose marked block gets the headline table.
        check: Write nothing, and return the tables and readmes that are out of date.
    """
    board = Path(board).expanduser()
    if check and (out or not (tables or readmes)):
        raise RobenchError("--check compares --tables and --readme; give one, and no --out")
    if not (out or tables or readmes):
        raise RobenchError("say what to write: --out SITE, --tables or --readme FILE")
    entries, problems = checked_entries(board)
    if problems:
        more = f" (and {len(problems) - 1} more; see `robench verify`)" * (len(problems) > 1)
        raise RobenchError(f"nothing was published: {problems[0]}{more}")
    boards = boards_of(entries, read_record(board))
    wanted = dict(_tables(board / TABLES, boards) if tables else ())
    wanted |= {Path(path): _with_headline(Path(path), boards) for path in readmes}
    changed = [path for path, text in wanted.items() if _text_of(path) != text]
    if check:
        return changed
    if out:
        site = _cleared(Path(out).expanduser(), board)
        for name, content in site_files(boards, entries, title):
            (site / name).parent.mkdir(parents=True, exist_ok=True)
            (site / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    for path in changed:
        _write(path, wanted[path])
    return [site / "index.html", *changed] if out else changed


def _text_of(path: Path) -> str | None:
    try:
        return path.read_text(encoding="utf-8") if path.is_file() else None
    except UnicodeDecodeError:
        raise RobenchError(f"{path} is not UTF-8 text") from None


def _write(path: Path, text: str | None) -> None:
    if text is None:
        path.unlink()
        return
    with atomically(path) as partial:
        partial.write_text(text, encoding="utf-8")


def _tables(folder: Path, boards: Sequence[Board]) -> Iterator[tuple[Path, str | None]]:
    """Each file's text. Earlier files come first, with None, which deletes any not named again."""
    for path in sorted(folder.glob("*.md")):
        if (_text_of(path) or "").startswith(_GENERATED):
            yield path, None
    index = [_GENERATED, "# Boards\n"]
    for board in boards:
        name = for_markdown(f"{board.setting.dataset}, {board.setting.threat}")
        index.append(f"- [{name}]({board.slug}.md), samples: {board.setting.extent}")
        text = "\n".join([_GENERATED, f"# {name}\n", as_markdown(board.tables)])
        yield folder / f"{board.slug}.md", text
    yield folder / "README.md", "\n".join([*index, ""])


def _with_headline(path: Path, boards: Sequence[Board]) -> str:
    table = as_markdown([headline(boards)])
    text, count = _BLOCK.subn(lambda m: f"{m[1]}\n\n{table}\n{m[2]}", _text_of(path) or "", 1)
    if not count:
        raise RobenchError(f"{path} needs the lines <!-- leaderboard --> and <!-- /leaderboard -->")
    return text


def _cleared(site: Path, board: Path) -> Path:
    """The folder, with an earlier site's pages removed. Whatever else it holds stays."""
    if site.resolve().is_relative_to(board.resolve()):
        raise RobenchError(f"{site} is inside the board, where its files would count as entries")
    taken = [name for name in (*_FOLDERS, "index.html") if (site / name).exists()]
    if taken and not (site / _MARK).exists():
        raise RobenchError(f"{site} holds '{taken[0]}', and is no robench site; choose another")
    for name in set(taken) & set(_FOLDERS):
        shutil.rmtree(site / name)
    site.mkdir(parents=True, exist_ok=True)
    (site / _MARK).touch()
    return site
