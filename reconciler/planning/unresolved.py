"""The decision about a resource whose reference or render fails."""

from collections import defaultdict

from reconciler.model.address import Address, whole_of
from reconciler.model.desired import Unresolved
from reconciler.model.item import sets_of
from reconciler.model.lifecycle import safer
from reconciler.model.state import ResourceStatus
from reconciler.model.status import Action, Reason, Status
from reconciler.model.value import replace
from reconciler.planning.context import Observed, PlanContext
from reconciler.planning.decision import Decision
from reconciler.planning.entries import merged_outputs


def plan_unresolved(observed: Observed, resource: Unresolved, context: PlanContext) -> Decision:
    """Conclude nothing and write nothing. Protection can only grow."""
    row = observed.pair.row
    awaits = (resource.address,) if row and row.address != resource.address else ()
    if row is not None:
        if row.foreign:
            return Decision(observed, None, None)
        if row.doomed_since is not None:
            row = replace(row, doomed_since=None, latched=False, approval="")
        if (lifecycle := safer(row.lifecycle, resource.lifecycle)) is not row.lifecycle:
            row = replace(row, lifecycle=lifecycle)
        if resource.address not in (row.parent, row.address, whole_of(row.address)):
            # Known by its key or an alias: the resource's own entry speaks for it.
            return Decision(observed, row, None, awaits=awaits)
    subject = row or resource
    previous = context.previous.get(subject.address)
    if row and not row.current and previous and previous.key not in (None, row.key):
        return Decision(observed, row, None, awaits=awaits)
    if previous and resource.reason == Reason.PLANNING and subject.address != resource.address:
        # A member stays as it was last seen, while its group says that it is being read.
        return Decision(observed, row, previous, awaits=awaits)
    new = previous is None or previous.observed == "absent"
    synced = previous is not None and (previous.status is Status.SYNCED or previous.was_synced)
    # A set's members speak for themselves, so an input that is down keeps no repair waiting.
    synced |= subject.address in sets_of(subject.items)
    waits = resource.reason == Reason.WAITING_FOR_DEPENDENCY
    entry = ResourceStatus(
        address=subject.address,
        backend=context.backend,
        status=resource.status,
        scope=row.scope if row else "",
        key=row.key if row else resource.place and resource.place[1],
        parent=subject.parent,
        sets=sets_of(subject.items),
        observed="absent" if new and not row else "unknown",
        action=Action.CREATE if waits and not row else Action.NONE,
        reason=resource.reason,
        message=resource.message,
        outputs=previous.outputs if previous else {},
        was_synced=synced and resource.status is Status.UNKNOWN,
        dependency=resource.dependency,
        drifted_at=previous.drifted_at if previous else 0,
        timers=previous.timers if previous else (),
    )
    return Decision(observed, row, entry, awaits=awaits)


def roll_up_outages(decisions: list[Decision]) -> None:
    """Give an Unknown bundle, or record in parts, the last known state of its members.

    In an outage it cannot be expanded, so what depends on it sees only its own entry.
    """
    members: dict[Address, list[ResourceStatus]] = defaultdict(list)
    unknown = {
        index: entry
        for index, decision in enumerate(decisions)
        if (entry := decision.entry) and entry.status is Status.UNKNOWN and not entry.retired
    }
    for entry in unknown.values():
        members[entry.parent].append(entry)
    for index, entry in unknown.items():
        if some := members.get(entry.address):
            some.sort(key=lambda member: member.address)
            synced = all(member.was_synced for member in some)
            entry = replace(entry, was_synced=synced, outputs=merged_outputs(some))
            decisions[index] = replace(decisions[index], entry=entry)
