"""The one gate that every destruction passes, and the other reasons not to write now."""

import shlex
from collections.abc import Sequence

from reconciler.model.address import selects, whole_of
from reconciler.model.clock import timestamp
from reconciler.model.frozen import replace
from reconciler.model.state import Row
from reconciler.model.status import Action, Status
from reconciler.planning.ownership import deletes_on_removal
from reconciler.planning.verdict import Situation, Verdict

MASS_COUNT = 10
MASS_SHARE = 0.3
UNCONFIRMED = "ConfirmationRequired"
UNSELECTED = "NotSelected"


def is_mass_delete(verdicts: Sequence[Verdict], at: Situation) -> bool:
    """Counts this pass's deletes and replaces, and the rows that wait outside it."""
    doomed = [verdict.row for verdict in verdicts if verdict.row and _destroys(verdict)]
    if not doomed or at.policy.allow_mass_delete:
        return False
    judged = {v.row.ref for v in verdicts if v.row and v.entry and v.entry.observed != "unknown"}
    judged.update(v.sighting.pair.row.ref for v in verdicts if v.sighting.pair.row and not v.row)
    rows = {row.ref: row for row in at.around.all_rows() if row.scope in at.scopes}
    rows.update((verdict.row.ref, verdict.row) for verdict in verdicts if verdict.row)
    doomed += (
        row
        for ref, row in rows.items()
        if row.doomed_since is not None
        and row.seen
        and ref not in judged
        and deletes_on_removal(row)
    )
    count = len({whole_of(row.address) for row in doomed if _selected(row, at)})
    total = len({whole_of(row.address) for row in rows.values() if row.seen})
    return count > MASS_COUNT and count > MASS_SHARE * total


def gate(verdict: Verdict, at: Situation, *, mass: bool) -> Verdict:
    row, entry = verdict.row, verdict.entry
    if not (verdict.steps and verdict.token) or row is None or entry is None:
        return verdict
    if mass and _destroys(verdict) and _selected(row, at) and not row.latched:
        row = replace(row, latched=True)
        verdict = replace(verdict, row=row)
    if row.approval == verdict.token:
        return verdict
    approve = "run: reconciler approve"
    what = entry.message if entry.action in (Action.UPDATE, Action.ADOPT) else entry.action
    if hazard := verdict.sighting.hazard:
        reason, message = "Occupied", f"deleting it would take more with it: {hazard}"
    elif row.lifecycle.protect:
        reason, message = "Protected", f"lifecycle.protect holds this: {what}"
    elif row.latched and not at.policy.allow_mass_delete:
        message = (
            f"more than {MASS_COUNT} resources, and more than {MASS_SHARE:.0%} of the backend's, "
            f"would be destroyed; use --allow-mass-delete, or {approve} '*'"
        )
        return verdict.waiting("MassDelete", message, Status.HELD, awaits=verdict.awaits)
    elif not _destroys(verdict) or at.policy.consent is None or verdict.token in at.policy.consent:
        return verdict
    else:
        message = f"the {entry.action} was not confirmed; run again with --yes"
        return verdict.waiting(UNCONFIRMED, message, Status.HELD, awaits=verdict.awaits)
    message += f"; to go ahead, {approve} {shlex.quote(whole_of(entry.address))}"
    return verdict.waiting(reason, message, Status.HELD, awaits=verdict.awaits)


def grace(verdict: Verdict, at: Situation) -> Verdict:
    """A prune waits, so that a directory that is half synced costs nothing."""
    row = verdict.row
    if not verdict.steps or row is None or row.doomed_since is None:
        return verdict
    if verdict.token and row.approval == verdict.token:
        return verdict
    if at.trusted_since is None:
        return verdict.waiting("InvalidManifests", "nothing is pruned while manifests are invalid")
    until = max(row.doomed_since, at.trusted_since) + at.policy.grace
    if not at.policy.grace or at.now >= until or at.around.successor(row):
        return verdict
    return verdict.waiting(
        "Grace", f"no longer declared; goes at {timestamp(until)}", wake_at=until
    )


def restrain(verdict: Verdict, at: Situation) -> Verdict:
    """Selectors, pauses and back-off."""
    entry = verdict.entry
    if not verdict.steps or entry is None:
        return verdict
    if not selects(at.policy.selectors, entry.address, entry.parent):
        return verdict.waiting(UNSELECTED, "the last apply did not select it")
    for pause in at.pauses:
        if pause.covers(entry.address, entry.parent, at.now):
            message = f"paused until {timestamp(pause.until)}; to go on, run: reconciler resume"
            return verdict.waiting("Paused", message, wake_at=pause.until)
    brake = at.brakes.get(entry.id)
    if brake and at.now < brake.until:
        return verdict.waiting(
            brake.reason, brake.message, brake.status, wake_at=brake.until, hopeful=brake.hopeful
        )
    return verdict


def _destroys(verdict: Verdict) -> bool:
    action = verdict.entry.action if verdict.entry else None
    return bool(verdict.token) and action in (Action.DELETE, Action.REPLACE)


def _selected(row: Row, at: Situation) -> bool:
    return selects(at.policy.selectors, row.address, row.parent)
