"""Edits that delete nothing and can still cause an outage, such as that of a zone's name servers.

Only what an author changed waits. A repair, and a value that follows a live object, never do.
"""

from collections import Counter
from collections.abc import Collection, Sequence

from reconciler.model.desired import Declared
from reconciler.model.digest import digest
from reconciler.model.loss import MASS_COUNT, MASS_SHARE, is_mass
from reconciler.model.state import ObjectRecord
from reconciler.model.status import Reason, Status
from reconciler.model.value import replace
from reconciler.planning.context import PlanContext
from reconciler.planning.decision import Decision
from reconciler.planning.mass_delete import is_selected

_MANY = (
    Reason.MASS_UPDATE,
    f"one edit changes the values of more than {MASS_COUNT} resources, "
    f"and more than {MASS_SHARE:.0%} of those around them",
)


def stated(resource: Declared) -> str:
    """Return a digest of the guarded field as the manifest has it, if there is such a field."""
    guard = resource.target.guard
    return resource.stated or (digest(repr(resource.target.fields[guard.field])) if guard else "")


def is_edited(resource: Declared, row: ObjectRecord) -> bool:
    """Whether the guarded field is no longer stated as when the row was last Synced."""
    if row.stated:
        return row.stated != stated(resource)
    # The row is from a release that stored only the digest of the whole spec.
    return row.digest != resource.digest and not resource.inputs


def scopes_at_risk(decisions: Sequence[Decision], context: PlanContext) -> set[str]:
    """Return those with too many new edits. Ones that are held already make no later one wait."""
    edits = (_parts(decision) for decision in decisions if decision.edited)
    new = [row for resource, row in edits if row.mass_update != stated(resource)]
    if len(new) <= MASS_COUNT:
        return set()
    sizes = Counter[str]()
    for (scope, _), size in context.census.sizes.items():
        sizes[scope] += size
    for decision in decisions:
        before, after = decision.observed.pair.row, decision.row
        if after and after.seen and not (before and before.seen):
            sizes[after.scope] += 1
    counts = Counter(row.scope for row in new if is_selected(row, context))
    return {scope for scope, count in counts.items() if is_mass(count, sizes[scope])}


def gate(decision: Decision, context: PlanContext, *, at_risk: Collection[str]) -> Decision:
    """Hold an edit that needs consent and has none."""
    (resource, row), policy = _parts(decision), context.policy
    assert decision.entry and decision.claim and resource.target.guard
    edit = stated(resource)
    many = row.mass_update == edit or (row.scope in at_risk and is_selected(row, context))
    if not (cause := resource.target.guard.always or (_MANY if many else None)):
        return decision
    reason, message = cause
    token, latch = digest("edit", *row.ref, edit), edit if many else ""
    decision = replace(
        decision,
        entry=replace(decision.entry, token=token, reason=reason, message=message),
        row=replace(row, mass_update=latch),
        claim=replace(decision.claim, mass_update=latch),
    )
    if row.approval == token:
        return decision
    if policy.unattended:
        return decision.waiting(reason, message, Status.HELD)
    if policy.consent is None or token in policy.consent:
        return decision
    return decision.waiting(reason, f"{message}; to confirm it, run again with --yes", Status.HELD)


def _parts(decision: Decision) -> tuple[Declared, ObjectRecord]:
    resource = decision.observed.pair.resource
    assert isinstance(resource, Declared) and decision.row is not None
    return resource, decision.row
