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


@click.command(context_settings={"show_default": True})
@click.option(
    "-v",
    "--victim",
    "victims",
    multiple=True,
    default=["pointnet"],
    metavar="VICTIM",
    help="A model to explain, such as pointnet2 or my_model.py:Net,weights=net.pth. May be "
    "repeated; each then gets a folder of its own.",
)
@click.option(
    "-d",
    "--dataset",
    default="shapes",
    metavar="DATASET",
    help="The dataset, by name or path, such as shapes:points=512 or test.h5.",
)
@_list_option(
    "--analysis",
    "analyses",
    metavar="NAME,...",
    help="Measure the whole dataset instead of drawing samples, as in --analysis trend,planes. "
    "The analyses are trend, planes, parts, segments and all.",
)
@_list_option("--ids", metavar="ID,...", help="Take only these samples, as in --ids chair_0003.")
@_list_option(
    "--class",
    "classes",
    metavar="NAME,...",
    help="Take only samples of these classes, as in --class chair,lamp.",
)
@click.option(
    "--limit",
    type=click.IntRange(1),
    metavar="N",
    help="Take N samples, in proportion to class size, as in --limit 20.  "
    f"[default: {_SAMPLES_DRAWN}; all with --ids or --analysis]",
)
@_list_option(
    "--layer",
    "layers",
    metavar="LAYER,...",
    help="The layers to show, by name or position, as in --layer sa1.2,-1. Position 0 is the "
    "input, and -1 is the last layer that has points.  [default: all]",
)
@click.option(
    "--levels",
    type=click.Choice(["range", "rank"]),
    default="range",
    help="How points are coloured blue, pink and red: by thirds of the range of values or, with "
    "--levels rank, by thirds of the points that have positive relevance.",
)
@click.option(
    "--epsilon",
    type=click.FloatRange(0),
    default=0.0,
    metavar="E",
    help="The stabiliser added to the denominator of the relevance rule, such as 0.01.",
)
@click.option(
    "--weights",
    type=click.Choice(["constant", "shared"]),
    default="constant",
    help="Weights that the network computes, such as a T-Net's matrix, count as constants. With "
    "--weights shared they take half of the relevance.",
)
@click.option("--seed", default=0, help="The seed of every random draw, as in --seed 1.")
@click.option(
    "--batch-size",
    type=click.IntRange(1),
    default=8,
    metavar="N",
    help="The number of samples in one forward pass. A lower one, such as 2, saves memory.",
)
@click.option("--device", default="auto", help="The device to compute on, such as cpu or cuda:1.")
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default=Path("runs/explain"),
    metavar="DIR",
    help="The folder to write the files to, such as runs/chairs.",
)
@click.option(
    "--format",
    "format_name",
    type=click.Choice(["png", "svg"], case_sensitive=False),
    default="png",
    help="The file format of the pictures, as in --format svg.",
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

    For a few samples it writes pictures, an HTML page with clouds that you can rotate, and the
    relevance values. With --analysis it measures a whole dataset.

    \b
    Examples:
      robench explain -v pointnet2 --class chair --limit 2
      robench explain -v pointconv --analysis all
    """
    from rich.console import Console

    import robench
    from robench_relevance.explain import Explainer, analyse, gallery
    from robench_relevance.explain.file_names import file_stems

    if not (analyses or choices["ids"] or choices["limit"]):
        choices["limit"] = _SAMPLES_DRAWN
    choices["layers"] = [int(name) if re.fullmatch(r"-?\d+", name) else name for name in layers]
    names, out = list(dict.fromkeys(victims)), out.expanduser()
    console = Console(file=sys.stdout, highlight=False)
    # What a user's model prints must not mix with the result.
    with redirect_stdout(sys.stderr):
        data = robench.dataset(dataset)
        explainers = [Explainer(name, data, **choices) for name in names]
        labels = [explainer.victim for explainer in explainers]
        # Model files of the same name in different folders have the same label.
        labels = [f"{x}-{at + 1}" if labels.count(x) > 1 else x for at, x in enumerate(labels)]
        folders = [out / stem for stem in file_stems(labels)] if len(labels) > 1 else [out]
        # Fail before the computation if the folder cannot be created.
        out.mkdir(parents=True, exist_ok=True)
        for explainer, folder in zip(explainers, folders, strict=True):
            report = analyse(explainer, *analyses) if analyses else gallery(explainer)
            # A name that the terminal's encoding lacks must not stop the files from being saved.
            with console.capture() as shown:
                console.print(report, "")
            click.echo(shown.get().encode(console.encoding, "replace"), console.file, nl=False)
            written = ", ".join(path.name for path in report.save(folder, format_name))
            click.echo(f"Saved in {folder}: {written}.", err=True)
