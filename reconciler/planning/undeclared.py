"""The decision about a row that no resource has claimed."""

from typing import Literal

from reconciler.model.change import Delete, Release
from reconciler.model.clock import timestamp
from reconciler.model.item import sets_of
from reconciler.model.lifecycle import Lifecycle, safer
from reconciler.model.observation import Present, Unknown
from reconciler.model.secrets import mask_diff
from reconciler.model.state import ObjectRecord, ResourceStatus, retired_id
from reconciler.model.status import Action, Reason, Status
from reconciler.model.value import replace
from reconciler.planning.context import Leftover, Observed, PlanContext
from reconciler.planning.decision import Decision
from reconciler.planning.entries import absence, destruction, polled, status_of
from reconciler.planning.ownership import after_observation, deletes_on_removal, disowned, is_ours


def plan_undeclared(observed: Observed, row: ObjectRecord, context: PlanContext) -> Decision:
    live, leftover = observed.observation, context.leftovers[row.ref]
    row = after_observation(row, observed, context.policy.owner, context.now)
    if guard := context.last_guards.by_address.get(row.address):
        row = replace(row, lifecycle=safer(row.lifecycle, guard))
    if row.doomed_since is None or row.current or row.doomed_since > context.now:
        since = min(row.doomed_since or context.now, context.now)
        row = replace(row, current=False, doomed_since=since)
    if isinstance(live, Unknown):
        if live.seems_absent and not (row.seen or row.doubt or row.intent):
            return Decision(observed, None, None)
        entry = _entry(row, context, "unknown", status_of(live), live.reason, live.message)
        return Decision(observed, row, replace(entry, token=absence(row) * live.seems_absent))
    previous = context.previous.get(retired_id(row.ref))
    if row.intent:
        message = row.intent.message
        entry = _entry(row, context, "unknown", Status.DELETING, Reason.IN_PROGRESS, message)
        entry = replace(entry, losses=row.intent.losses)
        return polled(Decision(observed, row, entry), previous, context.now)
    if not isinstance(live, Present) or leftover.claimed_elsewhere:
        return _forget(observed, row, context)
    if row.foreign:
        lifecycle = leftover.lifecycle or row.lifecycle
        return _plan_foreign(observed, replace(row, seen=True, lifecycle=lifecycle), live, context)
    if not is_ours(live, row, context.policy.owner):
        return _forget(observed, row, context)
    adopted = live.mark.adopted if live.mark else row.adopted
    row = replace(row, seen=True, adopted=adopted, ids=live.ids, memo={**row.memo, **live.memo})
    if live.terminating:
        message = live.terminating
        entry = _entry(row, context, "present", Status.DELETING, Reason.TERMINATING, message)
        return polled(Decision(observed, row, entry), previous, context.now)
    observe_only = row.lifecycle.mode == "observe"
    if not observe_only and (leftover.lifecycle or leftover.backend_lifecycle).mode == "observe":
        # Its row stays, so that it is pruned once the mode allows that.
        message = "it is no longer declared, and lifecycle.mode is observe"
        entry = _entry(row, context, "present", Status.DRIFTED, Reason.OBSERVE_ONLY, message)
        return Decision(observed, row, entry)
    row = replace(row, lifecycle=_guarded(row.lifecycle, leftover))
    if observed.claimed and observe_only:
        lifecycle = leftover.lifecycle or leftover.backend_lifecycle
        row = replace(row, foreign=True, preexisting=True, lifecycle=lifecycle)
        return _plan_foreign(observed, row, live, context)
    if observed.claimed and row.lifecycle.on_remove == "keep":
        # Released, it would only be deleted as a stranger's, with its protection forgotten.
        row = replace(row, preexisting=True)
    if not (observe_only or leftover.spared or leftover.covered_by) and (
        observed.claimed or deletes_on_removal(row)
    ):
        return deletion(observed, row, live, context)
    if observe_only or live.mark is None:
        return _forget(observed, row, context)
    entry = _entry(row, context, "present", Status.DELETING, Reason.UNDECLARED, "", Action.RELEASE)
    entry = replace(entry, message=_why_undeclared(Action.RELEASE, context))
    return Decision(observed, row, entry, (Release(row.key, live, row.memo),), row)


def _guarded(stored: Lifecycle, leftover: Leftover) -> Lifecycle:
    """Add the protection that was given in the same edit which removed the resource."""
    declared = leftover.lifecycle
    backend = leftover.backend_lifecycle
    if declared.protect if declared else backend.protect and stored.protect is None:
        stored = replace(stored, protect=True)
    if (declared or backend).on_remove == "keep" and (declared or stored.on_remove is None):
        stored = replace(stored, on_remove="keep")
    return stored


def deletion(
    observed: Observed, row: ObjectRecord, live: Present, context: PlanContext
) -> Decision:
    leftover = context.leftovers[row.ref]
    successor = leftover.successor
    if successor is None:
        reason, message = Reason.UNDECLARED, _why_undeclared(Action.DELETE, context)
    elif leftover.successor_backend != context.backend:
        move = f"from backend {context.backend} to {leftover.successor_backend}"
        reason, message = Reason.SUPERSEDED, f"{successor} moves {move}"
    else:
        reason, message = Reason.SUPERSEDED, f"{successor} no longer stands for this object"
    entry = replace(
        _entry(row, context, "present", Status.DELETING, reason, message, Action.DELETE),
        token=destruction(row, live, leftover.successor_digest, observed),
        losses=observed.losses,
        diff=mask_diff(observed.contents, row.secret_fields),
    )
    steps = (Delete(row.key, live, row.memo, losses=observed.losses),)
    return Decision(observed, row, entry, steps, row, awaits=(successor,) if successor else ())


def _why_undeclared(action: Action, context: PlanContext) -> str:
    causes = () if context.policy.destroy else ("no longer declared",)
    effects = ("the object is kept and only our mark is removed",) * (action is Action.RELEASE)
    return "; ".join((*causes, *effects))


def _plan_foreign(
    observed: Observed, row: ObjectRecord, live: Present, context: PlanContext
) -> Decision:
    """Delete an object that is not ours, for as long as an exclusive group claims it."""
    if not observed.claimed:
        return Decision(observed, None, None)
    decision = deletion(observed, row, live, context)
    assert decision.entry is not None
    message = f"nothing declares it, and {row.parent or 'its zone'} is exclusive"
    previous = context.previous.get(decision.entry.id)
    drifted_at = (previous and previous.drifted_at) or context.now
    entry = replace(
        decision.entry, reason=Reason.UNDECLARED, message=message, drifted_at=drifted_at
    )
    decision = replace(decision, entry=entry, drift=f"{Reason.UNDECLARED}: {message}")
    if row.lifecycle.mode != "observe":
        return decision
    decision = replace(decision, entry=replace(entry, action=Action.NONE, token="", losses=()))
    message = "nothing declares it, and lifecycle.mode is observe"
    return decision.waiting(Reason.OBSERVE_ONLY, message, Status.DRIFTED)


def _forget(observed: Observed, row: ObjectRecord, context: PlanContext) -> Decision:
    """Drop the row, or keep watching while a lost write may still land."""
    left = disowned(row)
    if left is None or left.doubt is None:
        return Decision(observed, None, None)
    until = left.doubt.until
    message = f"a write whose reply was lost may still land; watching until {timestamp(until)}"
    entry = _entry(left, context, "absent", Status.DELETING, Reason.CREATE_IN_DOUBT, message)
    return Decision(observed, left, entry, wake_at=until)


def _entry(
    row: ObjectRecord,
    context: PlanContext,
    observed: Literal["present", "absent", "unknown"],
    status: Status,
    reason: str,
    message: str,
    action: Action = Action.NONE,
) -> ResourceStatus:
    return ResourceStatus(
        address=row.address,
        backend=context.backend,
        status=status,
        scope=row.scope,
        key=row.key,
        retired=True,
        parent=row.parent,
        sets=sets_of(row.items),
        observed=observed,
        action=action,
        reason=reason,
        message=message,
    )
