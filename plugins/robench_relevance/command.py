"""`robench explain`. It imports what it needs when it runs, to keep `--help` instant."""

import re
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import click

_SAMPLES_DRAWN = 6


def _split(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> list[str]:
    return [name.strip() for value in values for name in value.split(",") if name.strip()]


def _list_option(*names: str, metavar: str, help: str) -> Any:
    return click.option(*names, multiple=True, callback=_split, metavar=metavar, help=help)


@click.command()
@click.option(
    "-v",
    "--victim",
    "victims",
    multiple=True,
    default=["pointnet"],
    show_default=True,
    metavar="VICTIM",
    help="A name, or my_model.py:Net,weights=FILE. Repeats; each then gets a folder of its own.",
)
@click.option(
    "-d",
    "--dataset",
    default="shapes",
    show_default=True,
    metavar="DATASET",
    help="A dataset's name, or a path.",
)
@_list_option(
    "--analysis",
    "analyses",
    metavar="NAME,...",
    help="Measure the dataset instead: trend, planes, parts, segments or all. Repeats.",
)
@_list_option("--ids", metavar="ID,...", help="Take these samples.")
@_list_option("--class", "classes", metavar="NAME,...", help="Take these classes only. Repeats.")
@click.option(
    "--limit",
    type=click.IntRange(1),
    metavar="N",
    help="Take N samples, in proportion to class size.  "
    f"[default: {_SAMPLES_DRAWN}; all with --ids or --analysis]",
)
@_list_option(
    "--layer",
    "layers",
    metavar="LAYER,...",
    help="A name, or a position: 0 is the input, -1 the last with points. Repeats.  [default: all]",
)
@click.option(
    "--levels",
    type=click.Choice(["range", "rank"]),
    default="range",
    show_default=True,
    help="Blue, pink and red are thirds of the range of values, or of the positive values by rank.",
)
@click.option(
    "--epsilon",
    type=click.FloatRange(0),
    default=0.0,
    show_default=True,
    metavar="E",
    help="The stabiliser of the relevance rule.",
)
@click.option(
    "--weights",
    type=click.Choice(["constant", "shared"]),
    default="constant",
    show_default=True,
    help="Whether computed weights, such as a T-Net's, get a share of the relevance.",
)
@click.option("--seed", default=0, show_default=True, help="Decides every random draw.")
@click.option(
    "--batch-size",
    type=click.IntRange(1),
    default=8,
    show_default=True,
    metavar="N",
    help="Samples in one pass.",
)
@click.option("--device", default="auto", show_default=True, help="cpu, cuda, cuda:1 or auto.")
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default=Path("runs/explain"),
    show_default=True,
    metavar="DIR",
    help="Where the files go.",
)
@click.option(
    "--format",
    "format_name",
    type=click.Choice(["png", "svg"], case_sensitive=False),
    default="png",
    show_default=True,
    help="Of the pictures.",
)
def explain(
    victims: tuple[str, ...],
    dataset: str,
    analyses: list[str],
    layers: list[str],
    out: Path,
    format_name: str,
    **choices: Any,
) -> None:
    """Show which points a victim relies on, layer by layer.

    For a few samples it writes pictures, a page with clouds that can be turned, and the values.
    With --analysis it measures a whole dataset.

    \b
    Examples:
      robench explain -v pointnet2 --class chair --limit 2
      robench explain -v pointconv --analysis all
    """
    from rich.console import Console

    import robench
    from robench_relevance.explain import Explainer, analyse, gallery
    from robench_relevance.explain.text import file_stems

    if not (analyses or choices["ids"] or choices["limit"]):
        choices["limit"] = _SAMPLES_DRAWN
    choices["layers"] = [int(name) if re.fullmatch(r"-?\d+", name) else name for name in layers]
    names, out = list(dict.fromkeys(victims)), out.expanduser()
    console = Console(file=sys.stdout, highlight=False)
    # Whatever a plugin prints is not the result.
    with redirect_stdout(sys.stderr):
        data = robench.dataset(dataset)
        explainers = [Explainer(name, data, **choices) for name in names]
        labels = [explainer.victim for explainer in explainers]
        # Files of one name in two folders share a label.
        labels = [f"{x}-{at + 1}" if labels.count(x) > 1 else x for at, x in enumerate(labels)]
        folders = [out / stem for stem in file_stems(labels)] if len(labels) > 1 else [out]
        # Before the work, so that a folder that cannot be made costs none.
        out.mkdir(parents=True, exist_ok=True)
        for explainer, folder in zip(explainers, folders, strict=True):
            report = analyse(explainer, *analyses) if analyses else gallery(explainer)
            with console.capture() as shown:
                console.print(report, "")
            click.echo(shown.get().encode(console.encoding, "replace"), console.file, nl=False)
            written = ", ".join(path.name for path in report.save(folder, format_name))
            click.echo(f"Kept in {folder}: {written}.", err=True)
