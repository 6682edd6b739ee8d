"""One pass over a snapshot: observe, plan, and work out what to store and when to look again."""

from collections.abc import Awaitable, Callable, Sequence

from reconciler.engine.calls import ProviderCalls
from reconciler.engine.reconcile.observe import observe, probe_for
from reconciler.engine.reconcile.record import Recorder
from reconciler.engine.reconcile.snapshot import PassResult, Requeue, Settled, Snapshot
from reconciler.engine.reconcile.write import add_intents
from reconciler.engine.threads import compute
from reconciler.manifests.revision import Revision
from reconciler.model.address import selects
from reconciler.model.desired import Declared
from reconciler.model.health import Health
from reconciler.model.observation import Present, Unknown
from reconciler.model.secrets import Secrets
from reconciler.model.status import Status
from reconciler.model.value import replace
from reconciler.planning.context import Observed, Pair, PlanContext
from reconciler.planning.deadlines import next_deadline
from reconciler.planning.decision import Decision
from reconciler.planning.mass_delete import recently_destroyed
from reconciler.planning.plan import plan
from reconciler.providers.contract.provider import BaseProvider


async def run_pass(
    snapshot: Snapshot,
    provider: BaseProvider | Unknown,
    calls: ProviderCalls,
    is_on_disk: Callable[[Revision], Awaitable[bool]],
) -> PassResult:
    result = PassResult(faults=dict(snapshot.faults))
    observations = await observe(snapshot, provider, calls, result)
    context = snapshot.context
    if context.leftovers and not await is_on_disk(snapshot.revision.loaded or snapshot.revision):
        context = replace(context, up_to_date=False)
    return await compute(
        len(observations), lambda: _conclude(observations, snapshot, context, calls.secrets, result)
    )


def _conclude(
    observations: Sequence[Observed],
    snapshot: Snapshot,
    context: PlanContext,
    secrets: Secrets,
    result: PassResult,
) -> PassResult:
    planned = plan(observations, context)
    Recorder(snapshot, secrets, result).record(planned.decisions)
    if snapshot.mode.writes:
        result.writes = planned.writes
        add_intents(planned.writes, result.edits)
    written = [decision for write in result.writes for decision in write.decisions]
    result.destroyed = recently_destroyed(planned.decisions, written, context)
    continuous = snapshot.mode.continuous
    for decision in planned.decisions:
        _schedule(decision, context.policy.selectors, continuous, result)
        entry = decision.entry
        if (
            continuous
            and entry
            and entry.timers
            and (at := next_deadline(entry.timers, context.now))
        ):
            result.requeues.append(Requeue(entry.address, at, ()))
    return result


def _schedule(
    decision: Decision, selectors: Sequence[str], continuous: bool, result: PassResult
) -> None:
    """Note when the decision's address needs another look."""
    entry, row = decision.entry, decision.row
    pair, live = decision.observed.pair, decision.observed.observation
    address = entry.address if entry else row.address if row else None
    if address is None:
        return
    if row and row.address != address:
        # Once the resource that holds its key is gone, nothing else would lead to this row.
        result.unsettled.add(row.address)
    # A single run tries again only what it is worth waiting for.
    wake_at = decision.wake_at if decision.transient or continuous else None
    if wake_at is not None or decision.awaits:
        result.requeues.append(Requeue(address, wake_at, decision.awaits))
    if entry is None:
        result.unsettled.add(address)
        return
    synced = entry.status is Status.SYNCED
    if (decision.transient or not entry.ready) and selects(selectors, address, *entry.groups):
        if synced and entry.health is Health.DEGRADED and entry.awaited:
            result.degraded.add(address)
        elif decision.transient:
            result.transient[address] = entry.reason or ("outputs" if entry.ready else entry.health)
            if synced and not entry.ready:
                result.progressing.add(address)
    if synced:
        result.synced.add(address)
    resource = pair.resource
    if (
        not (synced and isinstance(resource, Declared) and isinstance(live, Present))
        or resource.wanted
    ):
        result.unsettled.add(address)
    elif continuous and pair.key is not None:
        probe = probe_for(Pair(resource, row))
        result.settled[address] = Settled(resource.target.scope, pair.key, probe, live.version)
