"""Clocks, and tables in Markdown."""

import multiprocessing
import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import TypeVar

import torch

from robench import ops

Result = TypeVar("Result")


def now() -> float:
    """The wall clock, once the GPU has caught up."""
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter()


def timed(call: Callable[[], Result]) -> tuple[Result, float]:
    """The result, and the seconds that it took."""
    start = now()
    return call(), now() - start


def in_new_process(call: Callable[[], Result]) -> Result:
    """Timed from outside, this counts Python's start, every import and the exit."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(call).result()


def without_kernels(call: Callable[[], Result]) -> Result:
    """Call it on the reference operators."""
    with ops.plain():
        return call()


def median_times(calls: Sequence[tuple[Callable[[], object], int]], rounds: int) -> list[float]:
    """Milliseconds for each call. They alternate, so that other load slows them all alike."""
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(rounds):
        for (call, repeats), taken in zip(calls, times, strict=True):
            start = now()
            for _ in range(repeats):
                call()
            taken.append((now() - start) / repeats * 1000)
    return [statistics.median(taken) for taken in times]


def format_number(value: float) -> str:
    """Three digits, and no exponent."""
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}".rstrip(".")


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Each row is printed as soon as it is measured."""
    print(f"| {' | '.join(headings)} |\n| --- |{' --: |' * (len(headings) - 1)}")
    for row in rows:
        cells = (format_number(cell) if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |", flush=True)
    print()
