"""Writes run in the background, so that an apply of many minutes holds up no other repair."""

import asyncio
import secrets
from collections.abc import Coroutine, Sequence
from typing import Any

from reconciler.providers import InDoubt, InProgress, Key, Outcome

_PATIENCE_SECONDS = 2
# How long an outcome waits to be fetched. After that, its row is taken to have been forgotten.
_KEPT_SECONDS = 600
_MESSAGE = "the plugin is applying it"

# Outside any provider, since each edit of a Backend builds a new one while its applies go on.
_RUNNING: dict[tuple[str, Key], asyncio.Task[Outcome]] = {}


class Tasks:
    def __init__(self, backend: str) -> None:
        self._backend = backend

    def is_busy(self, key: Key, handle: str) -> bool:
        """Whether its task runs, or has an outcome that the row with this handle still awaits.

        Another leader may have settled the row, and then nobody fetches the outcome.
        """
        task = _RUNNING.get((self._backend, key))
        return task is not None and (not task.done() or task.get_name() == handle)

    async def run(
        self, writes: Sequence[tuple[Key, Coroutine[Any, Any, Outcome]]]
    ) -> list[Outcome]:
        """Start them all. Give the outcome of the quick ones, and a handle for the others."""
        tasks = {key: self._start(key, write) for key, write in writes}
        try:
            await asyncio.wait(tasks.values(), timeout=_PATIENCE_SECONDS)
        except BaseException:
            # Nobody would learn their handles.
            for key, task in tasks.items():
                task.cancel()
                self._forget(key, task)
            raise
        return [self.follow(key, task.get_name()) for key, task in tasks.items()]

    def follow(self, key: Key, handle: str) -> Outcome:
        task = _RUNNING.get((self._backend, key))
        if task is None or task.get_name() != handle or task.cancelled():
            return InDoubt("the process that was applying it has ended")
        if not task.done():
            return InProgress(handle, _MESSAGE)
        self._forget(key, task)
        if error := task.exception():
            return InDoubt(f"{type(error).__name__}: {error}")
        return task.result()

    def _start(self, key: Key, write: Coroutine[Any, Any, Outcome]) -> asyncio.Task[Outcome]:
        task = _RUNNING[self._backend, key] = asyncio.create_task(write, name=secrets.token_hex(8))
        later = asyncio.get_running_loop().call_later
        task.add_done_callback(lambda _: later(_KEPT_SECONDS, self._forget, key, task))
        return task

    def _forget(self, key: Key, task: asyncio.Task[Outcome]) -> None:
        if _RUNNING.get((self._backend, key)) is task:
            del _RUNNING[self._backend, key]
