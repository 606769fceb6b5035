"""A board's tables, for Markdown, LaTeX and CSV."""

from collections.abc import Sequence
from dataclasses import replace

from robench.leaderboard.contest import Contest
from robench.leaderboard.grids import Grid
from robench.reports.boards import Board, Figure, Line
from robench.reports.defenses import WORST_CASE_NOTE, model_board, pipeline_name
from robench.reports.rows import Row
from robench.reports.tables import figure_of
from robench.reports.worst_case import FIGURES

MODEL_FIGURES = {
    "worst_accuracy": "best known",
    "standard_accuracy": "standard",
    **{name: text for name, text in FIGURES.items() if not name.startswith(("worst", "standard"))},
}
ATTACK_NOTE = (
    "Attacks on one model in one mode are ranked by success; those that a paired test cannot tell "
    "apart share a rank. Of the samples that any attack fooled, coverage is the share that this "
    "one fools, and optimality the mean of the smallest known distance over its own, 0 where it "
    "fails. Passes are the submitter's count, as a mean for one sample."
)


def distance_of(row: Row) -> Figure:
    names = ("median_distance", "median_distance_from", "median_distance_to")
    median, low, high = (figure_of(row, name).text for name in names)
    return Figure(median, "" if low == "-" else f"{low}-{high}")


def tables_of(contest: Contest, grids: dict[str, Grid]) -> dict[str, tuple[list[Row], Board]]:
    """Each table's rows and its printed form, by name."""
    tables = {
        "models": (contest.models, _models(contest)),
        "attacks": (contest.attacks, _attacks(contest)),
        **{name: (grid.rows(), _grid(contest, grid)) for name, grid in grids.items()},
    }
    first = contest.first
    setting = {name: getattr(first, name) for name in ("dataset", "threat", "samples", "seed")}
    return {name: ([setting | r for r in rows], board) for name, (rows, board) in tables.items()}


def _models(contest: Contest) -> Board:
    board = model_board(contest.head, contest.models, MODEL_FIGURES)
    lines = [
        replace(line, figures=[*line.figures, *_remarks(row)])
        for line, row in zip(board.lines, contest.models, strict=True)
    ]
    note = f"Standard is adaptive {contest.ranking_attack} alone; best known is all attacks."
    headings = [*board.headings, "by", "status", "flags"]
    return replace(board, lines=lines, headings=headings, notes=[note, *board.notes])


def _remarks(row: Row) -> list[Figure]:
    return [Figure(row[name]) for name in ("name", "status", "flags")]


def _attacks(contest: Contest) -> Board:
    lines = [
        Line(
            (
                pipeline_name(row["victim"], row["defense"]),
                f"from {row['surrogate']}" if row["surrogate"] else row["mode"],
                row["attack"],
            ),
            [
                figure_of(row, "success_rate"),
                distance_of(row),
                *(figure_of(row, name) for name in ("coverage", "optimality")),
                Figure(f"{row['forward_passes']:.0f} + {row['backward_passes']:.0f}"),
                *_remarks(row),
            ],
            str(row["rank"] or ""),
        )
        for row in contest.attacks
    ]
    figures = ["success rate", f"median {contest.first.measure}", "coverage", "optimality"]
    headings = [*figures, "passes", "by", "status", "flags"]
    return Board(contest.head, ["model", "mode", "attack"], headings, lines, [ATTACK_NOTE])


def _grid(contest: Contest, grid: Grid) -> Board:
    empty = Figure("")
    lines = [
        Line((name,), [figure_of(c[k], grid.figure) if k in c else empty for k in grid.columns])
        for name, c in grid.lines.items()
    ]
    head = [*contest.head, ("Figure", grid.about)]
    return Board(
        head, [grid.corner], grid.columns, lines, ["Beside each rate is its 95% interval."]
    )


def headline(contests: Sequence[Contest]) -> Board:
    """The first board and those on the same samples, side by side: one column for each threat."""
    lead = contests[0].first
    same = [
        contest
        for contest in contests
        if (contest.first.fingerprint, contest.first.ids) == (lead.fingerprint, lead.ids)
        and (contest.first.seed, contest.first.draws_if_random) == (lead.seed, lead.draws_if_random)
    ]
    same = [contest for contest in same if contest.models[0]["rank"]] or same
    columns = [
        {pipeline_name(row["victim"], row["defense"]): row for row in contest.models}
        for contest in same
    ]
    # Beside ranked figures, one that no adaptive attack has tried would pass for robustness.
    ranked = [{name: row for name, row in column.items() if row["rank"]} for column in columns]
    columns = ranked if any(ranked) else columns
    lines: dict[str, Line] = {}
    for name, row in (pair for column in columns for pair in column.items()):
        figures = [_ranked(column.get(name)) for column in columns]
        lines.setdefault(name, Line((name,), [figure_of(row, "clean_accuracy"), *figures]))
    head = [*contests[0].head[:-1], ("Figure", "accuracy, clean and in the worst case per threat")]
    headings = ["clean", *(contest.first.threat for contest in same)]
    notes = [
        WORST_CASE_NOTE,
        f"A model is ranked under a threat once adaptive {contests[0].ranking_attack} has run.",
    ]
    return Board(head, ["model"], headings, list(lines.values()), notes)


def _ranked(row: Row | None) -> Figure:
    if row is None:
        return Figure("")
    figure = figure_of(row, "worst_accuracy")
    return replace(figure, text=f"#{row['rank']} · {figure.text}") if row["rank"] else figure
