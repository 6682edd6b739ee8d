"""Timing, and the table in which every benchmark reports."""

import math
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from rich import box
from rich.console import Console
from rich.table import Table


def timed(work: Callable[[], object], repeat: int = 1) -> float:
    """The median of `repeat` runs, in seconds."""
    runs = []
    for _ in range(repeat):
        start = time.perf_counter()
        work()
        runs.append(time.perf_counter() - start)
    return statistics.median(runs)


def percentile(samples: Sequence[float], percent: float) -> float:
    """By nearest rank, so it is always a sample that was measured."""
    return sorted(samples)[max(math.ceil(len(samples) * percent / 100), 1) - 1]


@dataclass(frozen=True, slots=True)
class Result:
    work: str
    value: float
    unit: str = "s"
    beside: tuple[str, float] | None = None
    """The name and the figure of a peer or a floor."""
    limit: float | None = None
    """The target: the most that the ratio to `beside` may be, or without one, the value."""

    @property
    def score(self) -> float:
        return self.value / self.beside[1] if self.beside else self.value

    @property
    def met(self) -> bool:
        return self.limit is None or self.score <= self.limit


def report(title: str, results: Sequence[Result]) -> int:
    """Print a Markdown table. The exit code is 1 if a target was missed."""
    table = Table("Work", "Measured", "Beside", "Ratio", "Target", box=box.MARKDOWN)
    for result in results:
        beside = ratio = target = ""
        if result.beside:
            beside = f"{result.beside[0]}: {_figure(result.beside[1], result.unit)}"
            ratio = _figure(result.score, "x")
        if result.limit is not None:
            limit = _figure(result.limit, "x" if result.beside else result.unit)
            target = f"at most {limit}: {'met' if result.met else 'MISSED'}"
        table.add_row(result.work, _figure(result.value, result.unit), beside, ratio, target)
    Console(width=160, markup=False, highlight=False).print(title, table)
    return int(not all(result.met for result in results))


def _figure(value: float, unit: str) -> str:
    return (f"{value:,.0f} {unit}" if value >= 100 else f"{value:.3g} {unit}").strip()
