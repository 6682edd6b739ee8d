"""`apply` and `destroy`: a job that writes, under the lease and within its time."""

import signal
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import anyio

from reconciler.engine.commands.job import Job, preview, run_job
from reconciler.engine.commands.results import note_unconfirmed, what_was_done
from reconciler.engine.controller.controller_set import ControllerSet
from reconciler.engine.runtime import Mode, Runtime, manifests_state
from reconciler.engine.state.cache import StoredStateCache
from reconciler.engine.state.lease import POLL_SECONDS, Lease
from reconciler.engine.threads import in_store
from reconciler.model.address import selects
from reconciler.model.clock import SteadyClock
from reconciler.model.errors import LeaseLostError, ReconcilerError
from reconciler.model.state import State
from reconciler.reporting.report import Report, entries_of, require_matches
from reconciler.store import history
from reconciler.store.database import Database
from reconciler.store.lease import Loaded, Role, Taken

_FINISH_SECONDS = 10


async def apply(job: Job, database: Database, on_wait: Callable[[str], None]) -> Report:
    deadline = anyio.current_time() + job.timeout
    lease = Lease(database, job.policy.owner)
    await _wait_for(lease, job, deadline, on_wait)
    try:
        async with anyio.create_task_group() as group:
            group.start_soon(_keep, lease)
            cache = await lease.open_cache()
            if job.policy.selectors:
                await _check_selectors(job, cache.state)
            clock = SteadyClock(database.clock)
            runtime = Runtime(job.revision, cache, job.policy, Mode.APPLY, clock, job.monitor)
            runtime.check_lease = lease.check
            controllers = ControllerSet(runtime)
            group.start_soon(_hear_commands, lease, cache)
            try:
                await controllers.record_manifests(manifests_state(job.revision, ()))
                async with _stoppable(controllers, deadline):
                    await run_job(job, controllers)
            finally:
                note_unconfirmed(controllers)
                await controllers.close()
            await in_store(history.trim, database, job.policy.owner)
            group.cancel_scope.cancel()
    finally:
        await lease.release()
    return what_was_done(controllers)


async def _hear_commands(lease: Lease, cache: StoredStateCache) -> None:
    while True:
        await anyio.sleep(POLL_SECONDS)
        await lease.hear_commands(cache)


async def _check_selectors(job: Job, state: State) -> None:
    """Refuse a selector that matches nothing, before anything is written.

    A bundle's members are known only once it is rendered, which takes a preview.
    """
    known = {*job.revision.resources, *job.revision.groups}
    known.update(name for entry in entries_of(state) for name in (entry.address, *entry.groups))
    if any(not any(selects([s], each) for each in known) for s in job.policy.selectors):
        require_matches((await preview(job, state)).entries, job.policy.selectors)


async def _wait_for(
    lease: Lease, job: Job, deadline: float, on_wait: Callable[[str], None]
) -> None:
    """Acquire the lease. Give up at once on a daemon, which its renewals show to be alive."""
    first: Taken | None = None
    while isinstance(
        taken := await lease.acquire(Role.COMMAND, Loaded(job.revision.digest, 0)), Taken
    ):
        owner = job.policy.owner
        if first is None or first.holder != taken.holder:
            first = taken
            on_wait(f"waiting for {taken.holder}, which holds the lease of owner {owner}")
        if taken.role is Role.DAEMON and taken.expires_at != first.expires_at:
            raise ReconcilerError(
                f"a daemon ({taken.holder}) is running for owner {owner} and applies its own "
                "manifests; edit those, or stop it first"
            )
        if anyio.current_time() >= deadline:
            raise ReconcilerError(
                f"{taken.holder} still holds the lease of owner {owner}; nothing was done"
            )
        await anyio.sleep(POLL_SECONDS)


async def _keep(lease: Lease) -> None:
    try:
        await lease.keep()
    except LeaseLostError as error:
        raise lease.fault or error from None


@asynccontextmanager
async def _stoppable(controllers: ControllerSet, deadline: float) -> AsyncIterator[None]:
    """Stop at the deadline or on a signal, with a little time for the batch in flight."""

    async def stop_in_time() -> None:
        with anyio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:
            with anyio.CancelScope(deadline=deadline):
                await anext(signals)
            controllers.stop()
            with anyio.move_on_after(_FINISH_SECONDS):
                await anext(signals)
        group.cancel_scope.cancel()

    async with anyio.create_task_group() as group:
        group.start_soon(stop_in_time)
        yield
        group.cancel_scope.cancel()
