"""Keeps blocking and heavy work off the event loop."""

from collections.abc import Callable
from functools import partial
from typing import ParamSpec, TypeVar

import anyio
from anyio import to_thread

from reconciler.model.errors import StoreError

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_STORE_SECONDS = 120
_INLINE_UP_TO = 500


async def in_store(
    call: Callable[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
) -> Result:
    """A call that is given up on may still commit. The change counter then tells."""
    with anyio.move_on_after(_STORE_SECONDS):
        # A limiter of its own, so that hung backends cannot take all the threads.
        return await to_thread.run_sync(
            partial(call, *args, **kwargs), abandon_on_cancel=True, limiter=anyio.CapacityLimiter(1)
        )
    raise StoreError(f"the database gave no answer in {_STORE_SECONDS}s")


async def compute(size: int, call: Callable[[], Result]) -> Result:
    """Work on many resources goes to a thread, so that probes and the lease are still served."""
    if size <= _INLINE_UP_TO:
        return call()
    return await to_thread.run_sync(call, limiter=anyio.CapacityLimiter(1))
