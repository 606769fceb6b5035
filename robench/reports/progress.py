"""Progress on standard error: a live bar on a terminal, plain lines otherwise."""

import logging
import time
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from datetime import timedelta
from statistics import mean

from rich import progress as bars
from rich.console import Console
from rich.table import Column

from robench.reports.escaping import printable

Work = tuple[Hashable, str, int]

_SECONDS_BETWEEN_LINES = 3

logger = logging.getLogger("robench")


class Progress(logging.Handler):
    """Shows work, and robench's log messages between its lines."""

    def __init__(self, shown: bool = True) -> None:
        super().__init__()
        self._shown = shown
        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False)

    def __enter__(self) -> "Progress":
        logger.addHandler(self)
        return self

    def __exit__(self, *_: object) -> None:
        logger.removeHandler(self)

    def emit(self, record: logging.LogRecord) -> None:
        self._print(record.getMessage(), "red" if record.levelno >= logging.ERROR else "yellow")

    def say(self, text: str) -> None:
        if self._shown:
            self._print(text, "dim")

    def _print(self, text: str, style: str) -> None:
        for line in text.splitlines():
            self._console.print(printable(line), style=style, soft_wrap=True)

    def track(self, work: Sequence[Work]) -> Iterator[int]:
        """Yield the position of each (kind, name, size). Work of one kind goes at one pace."""
        live = self._shown and self._console.is_terminal
        estimate = _Estimate(work)
        bar = bars.Progress(
            bars.SpinnerColumn(),
            bars.TextColumn("{task.description}", markup=False, table_column=Column(max_width=30)),
            bars.BarColumn(bar_width=None),
            bars.TextColumn("{task.fields[count]}"),
            bars.TimeElapsedColumn(),
            _TimeLeft(),
            console=self._console,
            transient=True,
            disable=not live,
            refresh_per_second=4,
        )
        task = bar.add_task("", total=1, count="", due=None)
        began = next_line = time.monotonic()
        if live:
            bar.start()
        try:
            for position, (kind, name, size) in enumerate(work):
                count, started = f"{position + 1}/{len(work)}", time.monotonic()
                bar.update(task, description=printable(name), count=count)
                yield position
                now = time.monotonic()
                left = estimate.after(kind, size, now - started)
                bar.update(
                    task, completed=(now - began) / (now - began + left + 1e-9), due=now + left
                )
                if not live and (now >= next_line or position + 1 == len(work)):
                    next_line = now + _SECONDS_BETWEEN_LINES
                    took = f"{size} samples in {now - started:.1f} s"
                    self.say(f"[{count}] {name}: {took}, about {_clock(left)} left")
        finally:
            if live:
                bar.stop()


class _Estimate:
    """The time left: each kind of work at its own pace, and those not yet seen at the mean."""

    def __init__(self, work: Sequence[Work]) -> None:
        self._left: Counter[Hashable] = Counter()
        self._done: dict[Hashable, tuple[int, float]] = {}
        for kind, _, size in work:
            self._left[kind] += size

    def after(self, kind: Hashable, size: int, seconds: float) -> float:
        self._left[kind] -= size
        earlier_size, earlier_seconds = self._done.get(kind, (0, 0.0))
        self._done[kind] = earlier_size + size, earlier_seconds + seconds
        paces = {each: spent / count for each, (count, spent) in self._done.items()}
        usual = mean(paces.values())
        return sum(count * paces.get(each, usual) for each, count in self._left.items())


class _TimeLeft(bars.ProgressColumn):
    def render(self, task: bars.Task) -> str:
        due = task.fields["due"]
        return "" if due is None else f"{_clock(due - time.monotonic())} left"


def _clock(seconds: float) -> str:
    return str(timedelta(seconds=round(max(seconds, 0))))
