"""Controllers that run until nothing more can be done. Without a database, that is a preview."""

import anyio

from reconciler.engine.commands import destroy
from reconciler.engine.controller.controller_set import ControllerSet
from reconciler.engine.controller.workqueue import Work
from reconciler.engine.monitor import Monitor
from reconciler.engine.runtime import Mode, Runtime
from reconciler.engine.state.cache import StateCache
from reconciler.manifests.revision import Revision
from reconciler.model.state import State
from reconciler.model.status import Status
from reconciler.model.value import Value, field
from reconciler.planning.context import Policy
from reconciler.reporting.report import Report, entries_of, report

_SECOND_LOOKS = 3


class Job(Value):
    revision: Revision
    policy: Policy
    timeout: float = float("inf")
    monitor: Monitor = field(default_factory=Monitor)


async def preview(job: Job, state: State) -> Report:
    """Return what `apply` would do. It changes nothing, in backends or in the state given."""
    state = await previewed_state(job, state)
    return report(entries_of(state), state.backends, job.policy.selectors)


async def previewed_state(job: Job, state: State) -> State:
    """Return a copy of the state that has taken in all that a preview sees."""
    cache = StateCache(state.copy())
    controllers = ControllerSet(
        Runtime(job.revision, cache, job.policy, Mode.PLAN, monitor=job.monitor)
    )
    try:
        await run_job(job, controllers)
    finally:
        await controllers.close()
    return cache.state


async def converge(controllers: ControllerSet) -> None:
    """Run until no controller has anything due, or anything that is worth waiting for."""
    await controllers.read_inputs()
    await _until_idle(controllers)
    # What was just written may be an input itself, such as an Ingress.
    for _ in range(_SECOND_LOOKS if controllers.runtime.mode.writes else 1):
        if controllers.runtime.stopping or not await controllers.read_inputs():
            break
        await _until_idle(controllers)


async def _until_idle(controllers: ControllerSet) -> None:
    def finish_if_idle() -> None:
        working = any(each.busy or each.due() or each.is_reading for each in controllers)
        if not (working or _waits(controllers)):
            group.cancel_scope.cancel()

    async with anyio.create_task_group() as group:
        for controller in controllers:
            group.start_soon(controller.run, finish_if_idle)


def _waits(controllers: ControllerSet) -> bool:
    """Whether something is under way. Once one awaited object is Degraded, no health is."""
    progress = [controller.progress for controller in controllers]
    failed = any(each.degraded for each in progress)
    under_way = (
        each.transient - each.progressing if failed else each.transient for each in progress
    )
    return controllers.runtime.mode.writes and any(under_way)


async def run_job(job: Job, controllers: ControllerSet) -> None:
    if job.policy.destroy:
        await destroy.undeclare(controllers, converge)
    else:
        await controllers.use(job.revision)
    await converge(controllers)
    # A hiccup right after a write should not fail a deploy that has in fact landed.
    for _ in range(_SECOND_LOOKS):
        entries = controllers.runtime.cache.state.entries
        unknown = {id for id, entry in entries.items() if entry.status is Status.UNKNOWN}
        unsure = [each for each in controllers if not unknown.isdisjoint(each.sender.written)]
        if not unsure or controllers.runtime.stopping:
            break
        await anyio.sleep(1)
        for controller in unsure:
            controller.queue.add_work(Work(refresh=True))
        await converge(controllers)
