"""The one gate that every destruction passes, and the other reasons not to write now."""

from collections.abc import Collection

from reconciler.model.address import selects
from reconciler.model.assessment import Replace, Update
from reconciler.model.change import Delete
from reconciler.model.clock import timestamp
from reconciler.model.loss import MASS_COUNT, MASS_SHARE
from reconciler.model.observation import Present
from reconciler.model.state import ObjectRecord, Population
from reconciler.model.status import Action, Reason, Status
from reconciler.model.value import replace
from reconciler.planning.context import PlanContext
from reconciler.planning.decision import Decision
from reconciler.planning.losses import data_objection, hazard_of, mass_objection
from reconciler.planning.mass_delete import counted_as, destroys, is_selected
from reconciler.planning.ownership import deletes_on_removal

_RELOAD_SECONDS = 0.5


def gate(decision: Decision, context: PlanContext, *, at_risk: Collection[Population]) -> Decision:
    """Hold a write that destroys or disrupts, unless it has the approval or consent it needs."""
    row = decision.row
    if not (decision.steps and decision.token) or row is None:
        return decision
    if counted_as(row, context)[0] in at_risk and destroys(decision) and is_selected(row, context):
        row = replace(row, latched=True)
        decision = replace(decision, row=row)
    hold = None if row.approval == decision.token else _hold(decision, row, context)
    assessment = decision.observed.assessment
    if hold and isinstance(assessment, Update) and assessment.rolled_back:
        return decision.waiting(Reason.ROLLED_BACK, hold[1], Status.FAILED)
    return decision.waiting(*hold, Status.HELD) if hold else decision


def _hold(decision: Decision, row: ObjectRecord, context: PlanContext) -> tuple[str, str] | None:
    entry, observed, policy = decision.entry, decision.observed, context.policy
    assert entry is not None
    live, destructive = observed.observation, destroys(decision)
    deletes = isinstance(decision.steps[0], Delete)
    if observed.doubt:
        return Reason.MAYBE_MANAGED, observed.doubt
    if hazard := hazard_of(observed):
        prefix = "deleting it would take more with it: " if destructive else ""
        return Reason.OCCUPIED, prefix + hazard
    disruption = observed.assessment.disruption if isinstance(observed.assessment, Update) else ""
    if row.lifecycle.protect and (destructive or disruption):
        return Reason.PROTECTED, f"lifecycle.protect holds this: {disruption or entry.action}"
    if context.last_guards.unread_since and entry.retired and _has_lost_its_manifest(row, context):
        return Reason.PROTECTED, "the commits before its removal cannot be read, and may protect it"
    if objection := data_objection(observed, row.lifecycle, entry.action):
        return objection
    unmarked = isinstance(live, Present) and live.mark is None and live.markable
    if unmarked and entry.retired and not observed.claimed:
        # The row may be from a backup, taken before the object was released.
        return (
            Reason.MARK_ERASED,
            "it has lost our mark, so it may have been released or given away",
        )
    if policy.unattended and row.preexisting:
        if row.foreign and row.parent:
            return Reason.PREEXISTING, f"it was there before {row.parent} became exclusive"
        return Reason.PREEXISTING, "it was to be left alone, but its zone is exclusive"
    if policy.unattended and (cause := next(filter(None, (e.asks for e in observed.losses)), None)):
        return cause
    if policy.unattended and deletes and not entry.retired and _is_adopted_and_kept(row):
        return Reason.ADOPTED, f"it was adopted, and a replace would delete it: {entry.message}"
    if not policy.allow_mass_delete and (objection := _mass_delete(decision, row, context)):
        return objection
    if destructive and policy.consent is not None and decision.token not in policy.consent:
        message = f"the {entry.action} was not confirmed; run again with --yes"
        return Reason.CONFIRMATION_REQUIRED, message
    return None


def _mass_delete(
    decision: Decision, row: ObjectRecord, context: PlanContext
) -> tuple[str, str] | None:
    if row.latched:
        share = f"more than {MASS_SHARE:.0%} of those around them"
        message = f"more than {MASS_COUNT} resources, and {share}, would be destroyed"
        return Reason.MASS_DELETE, message
    leftover = context.leftovers.get(row.ref)
    if leftover and leftover.emptied_group:
        return Reason.MASS_DELETE, f"{leftover.emptied_group} would be left with no objects"
    return None if context.census.lost_item(row) else mass_objection(decision.observed)


def _has_lost_its_manifest(row: ObjectRecord, context: PlanContext) -> bool:
    leftover = context.leftovers.get(row.ref)
    replaced = leftover is not None and leftover.successor is not None
    return not (row.foreign or replaced or context.census.lost_item(row))


def _is_adopted_and_kept(row: ObjectRecord) -> bool:
    return row.adopted and not deletes_on_removal(row)


def current_manifests(decision: Decision, context: PlanContext) -> Decision:
    """Remove nothing on the word of manifests that are invalid, or no longer those on disk."""
    if not (decision.steps and decision.entry and (decision.entry.retired or _leaves(decision))):
        return decision
    if context.valid_since is None:
        message = "nothing is pruned while manifests are invalid"
        return decision.waiting(Reason.INVALID_MANIFESTS, message)
    if not context.up_to_date:
        message = "nothing is pruned until the latest edit of the manifests is loaded"
        return decision.waiting(Reason.GRACE, message, wake_at=context.now + _RELOAD_SECONDS)
    return decision


def grace(decision: Decision, context: PlanContext) -> Decision:
    """Make a prune wait, so that a half-synced directory or a mistyped name costs nothing."""
    row, since = decision.row, _doomed_since(decision, context)
    if not decision.steps or row is None or since is None or context.valid_since is None:
        return decision
    approved = decision.token and row.approval == decision.token
    makes_room = row.doomed_since is not None and context.leftovers[row.ref].same_name
    if approved or not context.policy.grace or makes_room:
        return decision
    until = max(since, context.valid_since) + context.policy.grace
    if context.now >= until:
        return decision
    message = f"{'not' if row.foreign else 'no longer'} declared; goes at {timestamp(until)}"
    return decision.waiting(Reason.GRACE, message, wake_at=until)


def _leaves(decision: Decision) -> bool:
    """Whether it is a member that its group lists only in order to delete it."""
    assessment = decision.observed.assessment
    return isinstance(assessment, Replace) and assessment.for_good


def _doomed_since(decision: Decision, context: PlanContext) -> float | None:
    """Return when its grace began. A member that leaves has no doomed row, so its entry tells."""
    if not (_leaves(decision) and decision.entry):
        return decision.row.doomed_since if decision.row else None
    previous = context.previous.get(decision.entry.id)
    if not previous or previous.action is not Action.DELETE or previous.status is Status.HELD:
        return context.now
    if previous.reason == Reason.GRACE:
        return previous.since
    return context.now if previous.reason == Reason.WAITING_FOR_DEPENDENCY else 0


def restrain(decision: Decision, context: PlanContext) -> Decision:
    """Put a write off for a selector, a pause or a back-off."""
    entry = decision.entry
    if not decision.steps or entry is None:
        return decision
    if not selects(context.policy.selectors, entry.address, *entry.groups):
        return decision.waiting(Reason.NOT_SELECTED, "the last apply did not select it")
    for pause in context.pauses:
        if pause.covers(entry.address, entry.groups, context.now):
            message = f"paused until {timestamp(pause.until)}"
            return decision.waiting(Reason.PAUSED, message, wake_at=pause.until)
    retry = context.retries.get(entry.id)
    if retry and context.now < retry.until:
        return decision.waiting(
            retry.reason,
            retry.message,
            retry.status,
            wake_at=retry.until,
            transient=retry.transient,
        )
    return decision
