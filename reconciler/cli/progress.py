"""Progress of long writes: a bar on a terminal, else a line now and then."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from reconciler.cli.terminal import note
from reconciler.engine.monitor import Monitor

if TYPE_CHECKING:
    from rich.progress import Progress

_LINE_SECONDS = 5


class _Lines(Monitor):
    def __init__(self) -> None:
        self._last = time.monotonic()
        self._said: set[str] = set()

    def progressed(self, backend: str, done: int, total: int) -> None:
        self._say(f"{backend}: {done} of {total} changes sent")

    def waiting(self, backend: str, what: str) -> None:
        self._say(f"{backend}: waiting for {what}")

    def _say(self, line: str) -> None:
        if time.monotonic() - self._last >= _LINE_SECONDS and line not in self._said:
            self._last = time.monotonic()
            self._said.add(line)
            note(line)


class _Bars(Monitor):
    def __init__(self, bars: "Progress") -> None:
        self._bars = bars
        self._tasks = {"": bars.add_task("reading backends", total=None)}

    def progressed(self, backend: str, done: int, total: int) -> None:
        self._show(backend, f"{backend}: {done} of {total} changes sent", done, total)

    def waiting(self, backend: str, what: str) -> None:
        self._show(backend, f"{backend}: waiting for {what}", 0, 1)

    def _show(self, backend: str, text: str, done: int, total: int) -> None:
        if backend not in self._tasks:
            self._bars.update(self._tasks[""], visible=False)
            self._tasks[backend] = self._bars.add_task(text)
        self._bars.update(self._tasks[backend], description=text, completed=done, total=total)


@contextmanager
def progress() -> Iterator[Monitor]:
    if not sys.stderr.isatty():
        yield _Lines()
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = (TimeElapsedColumn(), BarColumn(20), TextColumn("{task.description}", markup=False))
    with Progress(*columns, console=Console(stderr=True), transient=True) as bars:
        yield _Bars(bars)
