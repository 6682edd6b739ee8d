"""Keeps blocking and heavy work off the event loop. A thread is only ever given values."""

from collections.abc import Callable
from functools import partial
from typing import ParamSpec, TypeVar

import anyio
from anyio import to_thread

from reconciler.model.errors import StoreError

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_STORE_SECONDS = 120
_INLINE_UP_TO = 1000


async def in_store(
    call: Callable[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
) -> Result:
    """Call the database. A call that is given up on may still commit, as the counter then shows."""
    with anyio.move_on_after(_STORE_SECONDS):
        return await in_thread(partial(call, *args, **kwargs))
    raise StoreError(f"the database gave no answer in {_STORE_SECONDS}s")


async def in_thread(call: Callable[[], Result]) -> Result:
    """Run a call that may hang, and leave it behind if the caller is cancelled."""
    # A limiter of its own, so that hung calls cannot take all the threads.
    return await to_thread.run_sync(call, abandon_on_cancel=True, limiter=anyio.CapacityLimiter(1))


def is_small(size: int) -> bool:
    """Whether work on this many resources is done on the loop, where it needs no copy."""
    return size <= _INLINE_UP_TO


async def compute(size: int, call: Callable[[], Result]) -> Result:
    """Do work on many resources in a thread, so that probes and the lease are still served."""
    return call() if is_small(size) else await in_thread(call)


class Wakeup:
    """Wakes the one task that waits on it. A wake-up that comes early is not lost."""

    def __init__(self) -> None:
        self._event = anyio.Event()

    def set(self) -> None:
        self._event.set()

    async def wait(self, seconds: float | None = None) -> None:
        with anyio.move_on_after(seconds):
            await self._event.wait()
        self._event = anyio.Event()
