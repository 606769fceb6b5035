"""robench from Python."""

import logging
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from numbers import Integral
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal, overload

from torch import nn

from robench import registry
from robench.base.data import Dataset
from robench.base.errors import RobenchError
from robench.base.plugins import Plugins
from robench.base.progress import Progress
from robench.components.catalog import Catalog, Use, read_dataset
from robench.components.component import Configured, Kind
from robench.components.dataset_specs import dataset_with_spec
from robench.engine.failures import Failures
from robench.engine.plan import Matrix
from robench.engine.planner import make_plan
from robench.results.cells import cells_of
from robench.results.result import NAMES, RESERVED_COLUMNS
from robench.runs import Results
from robench.store.blocks import Blocks
from robench.suites import Choices, Report, checked, suite_for
from robench.tensors.devices import find_device
from robench.threats.threat import Threat
from robench.workers.dask_pool import connected
from robench.workers.estimation import forecast
from robench.workers.execution import Resources, execute
from robench.workers.forecast import Forecast
from robench.workers.sharding import keep_shard, parse_shard

logger = logging.getLogger("robench")


@overload
def run(
    suite: str | Path | None = None, *, dry_run: Literal[False] = False, **choices: Any
) -> Results: ...
@overload
def run(suite: str | Path | None = None, *, dry_run: Literal[True], **choices: Any) -> Forecast: ...
def run(  # type: ignore[misc]
    suite: str | Path | None = None,
    *,
    dataset: Any = None,
    victims: Any = (),
    attacks: Any = (),
    defenses: Any = (),
    threats: Any = (),
    targeted: bool | None = None,
    adaptive: bool | None = None,
    surrogates: Any = (),
    trace: bool | None = None,
    limit: int | None = None,
    ids: Sequence[str] = (),
    seed: int | None = None,
    draws: int | None = None,
    batch_size: int | None = None,
    device: str = "auto",
    workers: int | None = None,
    scheduler: Any = None,
    shard: str | tuple[int, int] | None = None,
    dry_run: bool = False,
    out: str | Path | None = None,
    plugins: Iterable[str | Path] = (),
    progress: bool = True,
    pdb: bool = False,
) -> Results | Forecast:
    """Run a matrix. Components are the command line's strings, or the objects themselves.

    Args:
        suite: A suite's name or TOML file. The other arguments replace its choices.
        dataset: A name, a path or a `Dataset`.
        victims: Names, `torch.nn.Module`s (which are copied) or functions that return one.
        attacks: Names or functions.
        defenses: Names or functions.
        threats: Strings such as `"l2=0.5"`, or `Threat`s.
        targeted: Make every threat targeted: a success must reach the sample's target class.
        adaptive: Make each attack on the defense and the victim together.
        surrogates: Victims to make the attacks on; the clouds are then judged by `victims`.
        trace: Record each attack's progress and each moved point's contribution, for the figures.
        limit: Take this many samples, in proportion to class size.
        ids: Take these samples.
        seed: Decides every random draw; 0 by default.
        draws: How often a random pipeline is asked about each cloud; 5 by default.
        batch_size: Samples in one call of an attack, and in one stored block. By default 16,
            or on a GPU as many as fit, up to 256.
        device: `cpu`, `cuda`, `cuda:1`, `mps` or `auto`.
        workers: Processes to work in; 1 is this one alone. By default a long run has one for each
            core or GPU. Each has its own copy of the components.
        scheduler: Work on a Dask cluster: its scheduler's address, the cluster, or a `Client`.
        shard: Do one part of the work, such as `"2/8"` or `(2, 8)`; `merge` joins the parts.
        dry_run: Store nothing, and return a `Forecast`: the cells, what is stored, and the time.
        out: The run folder. Without one, results last as long as the returned object.
        plugins: Python files to load as plugins.
        progress: Whether to show progress on standard error.
        pdb: Work in this process, and open the debugger where a component fails.
    """
    given = {
        "dataset": dataset,
        "victims": victims,
        "attacks": attacks,
        "defenses": defenses,
        "threats": threats,
        "targeted": targeted,
        "adaptive": adaptive,
        "surrogates": surrogates,
        "trace": trace,
        "limit": limit,
        "ids": ids if isinstance(ids, str) else list(ids),
        "seed": seed,
        "draws": draws,
    }
    for name, count in (("batch_size", batch_size), ("workers", workers)):
        if count is not None and not (isinstance(count, Integral) and count >= 1):
            raise RobenchError(f"run: {name}={count!r}: it must be a whole number, at least 1")
    if scheduler is not None and (pdb or workers):
        raise RobenchError("--scheduler works on its own workers; leave out --workers and --pdb")
    part = None if shard is None else parse_shard(shard)
    if part and out is None and not dry_run:
        raise RobenchError("run: a shard needs out=, or there would be nothing to merge")
    catalog = Catalog(Plugins(plugins))
    # A cluster's device is its workers'. Here the victims are only tried.
    found_device = find_device(device if scheduler is None or device == "cpu" else "auto")
    choices = checked(Choices, given, "run")
    chosen = suite_for(suite, choices)
    datasets: dict[Any, tuple[Dataset, str]] = {}
    suite_name = str(suite) if suite in registry.names("suites") else ""
    matrices = [_matrix(catalog, each, datasets, suite_name) for each in chosen.matrix]
    scratch = TemporaryDirectory(prefix="robench-") if out is None else None
    folder = Path(scratch.name if scratch else out or "").expanduser()
    cluster = nullcontext() if scheduler is None or dry_run else connected(scheduler)
    with Progress(shown=progress) as display, cluster as client:
        display.say("Loading victims (a first run also compiles kernels)")
        plan = make_plan(matrices, found_device, Failures(debug=pdb), Blocks(folder))
        planned = Results(folder, cells_of(folder, plan.manifest))
        reports = [each for each in chosen.report if _is_possible(each, planned, choices)]
        resources = Resources(str(device), batch_size, 1 if pdb else workers, client)
        if part:
            keep_shard(plan, *part, batch_size)
        if dry_run:
            return forecast(plan, folder, resources, display)
        execute(plan, folder, resources, display)
        results = Results(folder, cells_of(folder, plan.manifest), scratch)
        if plan.shard and plan.shard.count > 1:
            logger.warning("This is shard %s, not the whole: see `robench merge`.", plan.shard)
            return results
        for report in reports:
            _write_report(results, report, display)
    return results


def _cells_for(report: Report, results: Results) -> Results:
    return results.only(**report.model_dump(include=set(NAMES)))


def _is_possible(report: Report, planned: Results, given: Choices) -> bool:
    """A name that the plan lacks is a typo, unless the command replaced the suite's components."""
    try:
        _cells_for(report, planned).check(report.columns, report.against, report.mce, report.view)
    except RobenchError as error:
        if not any(value for name, value in given if name not in ("limit", "ids", "seed", "draws")):
            raise RobenchError(f"report {report.to}: {error}") from None
        logger.warning("%s will not be written: %s", report.to, error)
        return False
    return True


def _write_report(results: Results, report: Report, display: Progress) -> None:
    path, picked = results.folder / "reports" / report.to, _cells_for(report, results)
    try:
        picked = picked.by_class() if report.by_class else picked
        picked.save(path, **report.model_dump(exclude={"to", "by_class", *NAMES}))
    except RobenchError as error:
        logger.warning("%s was not written: %s", path, error)
    else:
        display.say(f"Wrote {path}")


def use(component: Any, /, name: str | None = None, **options: Any) -> Use:
    """Give a component its label in tables, and options: `use(net, name="mine", shuffle=False)`."""
    return Use(component, name, options)


def component(kind: Kind, wanted: Any, /) -> Configured:
    """A component from its text or object. It can be called, and has a `label` and `options`."""
    return Catalog(Plugins()).resolve(kind, wanted)


def victim(name: str, /, **options: Any) -> nn.Module:
    """A registered victim's network itself: frozen, in eval mode, and with no shuffle."""
    return component("victim", Use(name, None, options))()


def dataset(name: str | Path, /, **options: Any) -> Dataset:
    """A registered dataset, or the one at a path."""
    return read_dataset(component("dataset", Use(name, None, options)))


def _threat(given: Any, plugins: Plugins) -> Threat:
    if isinstance(given, Threat):
        return given
    if isinstance(given, dict):
        given = ",".join(f"{name}={value}" for name, value in given.items() if value is not None)
    return Threat.parse(str(given), plugins)


def _matrix(
    catalog: Catalog, choices: Choices, datasets: dict[Any, tuple[Dataset, str]], suite: str
) -> Matrix:
    # Names before data, so that a typo is caught at once.
    victims = [catalog.resolve("victim", each) for each in choices.victims]
    attacks = [catalog.resolve("attack", each) for each in choices.attacks]
    defenses = [catalog.resolve("defense", each) for each in choices.defenses]
    threats = [_threat(each, catalog.plugins) for each in choices.threats]
    if choices.targeted:
        threats = [threat.model_copy(update={"targeted": True}) for threat in threats]
    surrogates = [catalog.resolve("victim", each) for each in choices.surrogates]
    if surrogates and choices.adaptive:
        raise RobenchError("a run has one mode: choose adaptive, or surrogates")
    metrics = [catalog.resolve("metric", each.name) for each in catalog.all("metric")]
    # A limit's distance is a metric too.
    for name in [*(each.label for each in metrics), *(n for each in threats for n in each.limits)]:
        if name in RESERVED_COLUMNS:
            raise RobenchError(f"a metric cannot be called '{name}': a column has that name")
    key = choices.dataset if isinstance(choices.dataset, str) else id(choices.dataset)
    if key not in datasets:
        datasets[key] = dataset_with_spec(catalog, choices.dataset)
    data, spec = datasets[key]
    rows = data.select(choices.limit, [str(name) for name in choices.ids])
    return Matrix(
        dataset=data,
        ids=[data.ids[row] for row in rows],
        victims=victims,
        attacks=attacks,
        defenses=defenses,
        threats=threats,
        metrics=metrics,
        seed=choices.seed or 0,
        draws=choices.draws or 1,
        adaptive=bool(choices.adaptive),
        surrogates=surrogates,
        trace=bool(choices.trace),
        dataset_spec=spec,
        suite=suite,
    )
