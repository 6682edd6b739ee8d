"""The decision about a declared resource, seen alone."""

from collections.abc import Mapping
from functools import lru_cache
from shlex import quote
from typing import Any

from reconciler.model.address import Address, whole_of
from reconciler.model.assessment import Difference, Equal, Invalid, Replace, Update
from reconciler.model.change import Delete, Put
from reconciler.model.desired import Declared
from reconciler.model.digest import digest
from reconciler.model.health import Health
from reconciler.model.item import sets_of
from reconciler.model.lifecycle import Lifecycle
from reconciler.model.mark import Mark, tag_of
from reconciler.model.observation import Present, Unknown
from reconciler.model.plain import plain
from reconciler.model.pointer import overlap
from reconciler.model.secrets import mask_diff
from reconciler.model.state import ObjectRecord, Ref, ResourceStatus, group_ref
from reconciler.model.status import Action, Reason, Status
from reconciler.model.target import NO_MEMO
from reconciler.model.value import replace
from reconciler.planning.context import Observed, Pair, PlanContext
from reconciler.planning.deadlines import timers_for
from reconciler.planning.decision import Decision
from reconciler.planning.edits import is_edited, stated
from reconciler.planning.entries import absence, destruction, polled, status_of
from reconciler.planning.losses import data_objection, hazard_of, mass_objection
from reconciler.planning.masking import public_outputs, without_live_text
from reconciler.planning.ownership import (
    after_observation,
    disowned,
    is_ours,
    may_take_from,
    verification,
)

_HIDDEN = "its live text is hidden, since this database does not know which of it is secret"
_DIFFERS = (
    "it exists, is not ours, and differs; make the manifest match it, "
    "or set lifecycle.adopt: always to overwrite it"
)
_NEEDS_DATABASE = Unknown("NeedsDatabase", "only the daemon's database knows whether it exists")
_NOTED = (Equal, Update, Replace)
_mark = lru_cache(maxsize=64)(Mark)
# What is declared this soon after a database was found to be lost may have been declared before.
_RECOVERY_SECONDS = 3600
_DRIFT = frozenset((Reason.MISSING, Reason.CHANGED, Reason.MARK_ERASED, Reason.OBSERVE_ONLY))


def plan_resource(observed: Observed, resource: Declared, context: PlanContext) -> Decision:
    decision = _ResourcePlanner(observed, resource, context).decide()
    entry = decision.entry
    if entry and entry.status is Status.DRIFTED and entry.reason in _DRIFT:
        return replace(decision, drift=f"{entry.reason}: {entry.message}")
    return decision


def put_for(pair: Pair, live: Present | None, owner: str, take_over: str | None) -> Put:
    """Return the write that would make the pair's object equal and ours."""
    resource, row = pair.resource, pair.row
    assert isinstance(resource, Declared) and pair.key is not None
    other = live.mark if live else None
    if other and (other.owner == owner or may_take_from(row, other.owner, take_over)):
        adopted = other.adopted
    elif live and not is_ours(live, row, owner):
        adopted = True
    else:
        adopted = row is not None and row.adopted and (row.seen or live is not None)
    target, lifecycle = resource.target, resource.lifecycle
    mark = _mark(owner, adopted, tag_of(resource.address) if target.key is None else "")
    memo = {**row.memo, **target.memo} if row and row.memo else target.memo
    revert = lifecycle.manual_edits == "revert"
    return Put(pair.key, target, mark, live, lifecycle.ignore, memo, revert)


def is_held(pair: Pair, context: PlanContext) -> bool:
    entry = context.previous.get(pair.address)
    if entry is None or entry.status is not Status.HELD:
        return False
    return pair.row is not None and pair.row.approval != entry.token


class _ResourcePlanner:
    """Makes one decision, and holds what every branch of it needs."""

    __slots__ = ("context", "notes", "observed", "pair", "previous", "resource", "row", "secrets")

    def __init__(self, observed: Observed, resource: Declared, context: PlanContext) -> None:
        self.observed, self.pair, self.resource = observed, observed.pair, resource
        self.context, self.previous = context, context.previous.get(resource.address)
        self.secrets = resource.secret_fields
        assessment = observed.assessment
        notes = assessment.notes if isinstance(assessment, _NOTED) else ()
        self.notes: tuple[str, ...] = notes and plain(notes)
        row = self.pair.row
        if row and row.foreign:
            row = None
        if row:
            row = after_observation(row, observed, context.policy.owner, context.now)
            if row.doomed_since is not None:
                row = replace(row, doomed_since=None, latched=False, approval="")
            if row.secret_fields:
                # A field that stopped being secret still holds the secret until it is rewritten.
                self.secrets = tuple(sorted({*self.secrets, *row.secret_fields}))
        self.row = row

    def decide(self) -> Decision:
        observation = self.observed.observation
        if isinstance(observation, Unknown):
            return self._unknown(observation)
        if self.row and self.row.intent:
            action, message = self.row.intent.action, self.row.intent.message
            entry = self._entry(Status.PENDING, Reason.IN_PROGRESS, message, action)
            entry = replace(entry, losses=self.row.intent.losses)
            return self._polled(Decision(self.observed, self._kept(), entry))
        return self._present(observation) if isinstance(observation, Present) else self._absent()

    def _unknown(self, unknown: Unknown) -> Decision:
        previous, row, key = self.previous, self._kept(), self.pair.key
        synced = previous is not None and (previous.status is Status.SYNCED or previous.was_synced)
        entry = replace(
            self._entry(status_of(unknown), unknown.reason, unknown.message),
            observed="unknown",
            was_synced=synced and not unknown.seems_absent,
            health=Health.DEGRADED if unknown.degraded else Health.NONE,
            health_message=unknown.message if unknown.degraded else "",
            contents=(),
            awaited=False,
        )
        if row and unknown.memo:
            row = replace(row, memo={**row.memo, **unknown.memo})
        # What is only watched is never created, but another place can be accepted for it.
        asks = self.resource.lifecycle.mode != "observe" or unknown.reason == Reason.BACKEND_CHANGED
        if unknown.seems_absent and key is not None and asks:
            row = row or self._row(None, key, adopted=False)
            entry = replace(entry, token=absence(row), action=Action.CREATE)
        return Decision(self.observed, row, entry)

    def _absent(self) -> Decision:
        resource, assessment = self.resource, self.observed.assessment
        approved = self.observed.approved_absent
        blind = isinstance(assessment, Update) and assessment.blind and not approved
        unrestorable = assessment.unrestorable if isinstance(assessment, Update) else ""
        if unrestorable and self.row and not approved:
            approved = self.row.approval == absence(self.row)
        if blind and self.row:
            approved = self.row.approval == absence(self.row)
            blind = not (approved or self.row.seen)
        joins = self._joins_guarded_set()
        row = self._kept(pending=approved or joins)
        if isinstance(assessment, Unknown):
            return self._unknown(assessment)
        unfindable = blind and isinstance(assessment, Update) and not assessment.cause
        if unfindable and self.context.policy.as_base:
            return self._unknown(_NEEDS_DATABASE)
        diff = assessment.diff if isinstance(assessment, Update) else ()
        diff = diff or tuple([Difference(k, None, v) for k, v in resource.target.fields.items()])
        if resource.lifecycle.mode == "observe":
            message = "it does not exist, and lifecycle.mode is observe"
            entry = self._entry(Status.DRIFTED, Reason.OBSERVE_ONLY, message, diff=diff)
            if self.observed.approved_absent:
                return self._polled(Decision(self.observed, None, entry))
            return Decision(self.observed, row, entry)
        if isinstance(assessment, Invalid):
            return Decision(self.observed, row, self._invalid(assessment))
        if self.previous and self.previous.action is Action.REPLACE and row and row.seen:
            cause = (Status.PENDING, Reason.REPLACING, "the old object is gone", Action.REPLACE)
        elif row and row.seen:
            cause = (Status.DRIFTED, Reason.MISSING, "deleted outside reconciler", Action.CREATE)
        else:
            cause = (Status.PENDING, Reason.NEW, "it does not exist yet", Action.CREATE)
        entry = self._entry(*cause, diff)
        if isinstance(assessment, Replace) and row and row.generated:
            return self._create_anew(entry, row)
        held = unrestorable and not approved and resource.lifecycle.protect is not False
        if held and row and entry.reason == Reason.MISSING:
            decision = Decision(self.observed, row, replace(entry, token=absence(row)))
            message = f"{entry.message}, and {unrestorable}"
            return decision.waiting(Reason.PROTECTED, message, Status.HELD)
        if blind and (waiting := self._unless_made_before(entry, row)):
            return waiting
        overwrites = isinstance(assessment, Update) and assessment.overwrites
        if overwrites and resource.lifecycle.adopt != "always":
            entry = self._entry(Status.CONFLICT, Reason.UNMANAGED, _DIFFERS, diff=diff)
            return Decision(self.observed, row, entry)
        losses = self.observed.losses
        if obstacle := self._in_the_way(row):
            message = f"creating it would delete what is already there: {obstacle}"
            entry = self._entry(Status.CONFLICT, Reason.OCCUPIED, message, diff=diff)
            return Decision(self.observed, row, entry)
        put = self._put(None)
        if losses:
            entry, put = replace(entry, losses=losses), replace(put, losses=losses)
        decision = self._write(entry, row, put)
        if joins:
            return replace(decision, row=row or decision.claim, edited=True)
        if row and row.approval:
            # The person's word covers one create. If that is lost too, they are asked again.
            return replace(decision, claim=replace(decision.claim or row, approval=""))
        return decision

    def _in_the_way(self, row: ObjectRecord | None) -> str:
        """Return why a create's losses are not harmless. No object is there to bind an approval."""
        if not self.observed.losses:
            return ""
        lifecycle = self._lifecycle(row, pending=True)
        objection = data_objection(self.observed, lifecycle, Action.CREATE)
        return hazard_of(self.observed) or (objection[1] if objection else "")

    def _unless_made_before(
        self, entry: ResourceStatus, row: ObjectRecord | None
    ) -> Decision | None:
        """Put off a blind create while the database may be one that has lost its row."""
        context, assessment = self.context, self.observed.assessment
        assert isinstance(assessment, Update)
        declared_by = min(
            self.previous.since if self.previous else context.now, row.born if row else context.now
        )
        # Unmarked objects may as well be a first adoption, so they hold only the riskiest creates.
        signs = (
            (max(each.inherited_at, each.found_unmarkable_at * assessment.nameless), each.name)
            for each in context.backends
        )
        found_at, backend = max(signs, default=(0, ""))
        # A preview from a base has no database, and stands for a daemon that has its own.
        if found_at and declared_by < found_at + _RECOVERY_SECONDS and not context.policy.from_base:
            row, address = (
                row or self._row(None, entry.key or "", adopted=False),
                quote(entry.address),
            )
            doubt = assessment.cause or (
                "this one may exist too, and nothing can find it; if it does, run: "
                f"reconciler import -f MANIFESTS {address} ID"
            )
            message = (
                f"backend {backend} had objects that this database may have lost, so {doubt}; "
                f"if not, run: reconciler approve {address}"
            )
            held = Decision(self.observed, row, replace(entry, token=absence(row)))
            return held.waiting(Reason.STATE_LOST, message, Status.HELD)
        unread = tuple(f"Backend/{name}" for name in sorted(context.unread))
        return Decision(self.observed, row, entry, awaits=unread) if unread else None

    def _joins_guarded_set(self) -> bool:
        """Whether it is a new part of a resource that we enforce, and whose every edit waits."""
        target, address, row = self.resource.target, self.resource.address, self.row
        if not (target.part and target.guard and target.guard.always) or (row and row.seen):
            return False
        others = (each for each in self.context.previous.values() if each.address != address)
        parts = (each for each in others if whole_of(each.address) == whole_of(address))
        return any(e.status is Status.SYNCED or e.was_synced or e.retired for e in parts)

    def _present(self, live: Present) -> Decision:
        ours = is_ours(live, self.row, self.context.policy.owner) or self._is_the_daemons(live)
        if self.resource.lifecycle.mode == "observe":
            return self._watch_only(live, ours)
        if live.terminating:
            replacing = self.previous and self.previous.action is Action.REPLACE
            action = Action.REPLACE if replacing else Action.CREATE
            entry = self._entry(Status.PENDING, Reason.TERMINATING, live.terminating, action)
            row = self._kept(live) if ours else disowned(self.row)
            return self._polled(Decision(self.observed, row, entry))
        if not ours and (conflict := self._conflict(live)):
            entry = replace(
                self._entry(Status.CONFLICT, *conflict, diff=self._diff()),
                outputs={},
                other_owner=live.mark.owner if live.mark else "",
                handover=plain(live.handover),
            )
            return Decision(self.observed, disowned(self.row), entry)
        return self._converge(live, ours)

    def _is_the_daemons(self, live: Present) -> bool:
        return self.context.policy.as_base and not (live.markable or live.mark or live.manager)

    def _watch_only(self, live: Present, ours: bool) -> Decision:
        row = self._kept(live, pending=False) if ours else disowned(self.row)
        match self.observed.assessment:
            case Unknown() as unknown:
                return self._unknown(unknown)
            case Invalid() as invalid:
                entry = self._invalid(invalid)
            case Equal():
                return self._once_healthy(Decision(self.observed, row, self._entry(Status.SYNCED)))
            case _:
                message = "it differs, and lifecycle.mode is observe"
                entry = self._entry(Status.DRIFTED, Reason.OBSERVE_ONLY, message, diff=self._diff())
        return Decision(self.observed, row, entry)

    def _invalid(self, invalid: Invalid) -> ResourceStatus:
        status = Status.CONFLICT if invalid.conflict else Status.FAILED
        return self._entry(status, invalid.reason, invalid.message)

    def _conflict(self, live: Present) -> tuple[str, str] | None:
        if live.mark:
            other = live.mark.owner
            if may_take_from(self.row, other, self.context.policy.take_over):
                return None
            return (
                Reason.OTHER_OWNER,
                f"it belongs to owner {other}; to take it, use --take-over {other}",
            )
        if live.manager:
            advice = "that has to let go of it" if live.handover else "release it there first"
            return Reason.OTHER_MANAGER, f"it is managed by {live.manager}; {advice}"
        adopt = self.resource.lifecycle.adopt
        if adopt == "never":
            return Reason.UNMANAGED, "it exists, is not ours, and lifecycle.adopt is never"
        identical = isinstance(self.observed.assessment, Equal | Unknown)
        if adopt == "always" or identical or live.placeholder:
            return None
        return Reason.UNMANAGED, _DIFFERS

    def _converge(self, live: Present, ours: bool) -> Decision:
        assessment = self.observed.assessment
        assert assessment is not None
        if isinstance(assessment, Unknown):
            return self._unknown(assessment)
        put = self._put(live)
        marked = live.mark == put.mark or (ours and not live.mark and not live.markable)
        if isinstance(assessment, Equal) and marked:
            return self._synced(live, put)
        disruption = self._disruption(assessment) if isinstance(assessment, Update) else ""
        destructive = bool(disruption) or isinstance(assessment, Replace)
        edited = self._is_edited(live, ours)
        pending = destructive or edited or isinstance(assessment, Invalid)
        # Held actions need a row for their approval. It has no ids, so it proves no ownership.
        approved = destructive or edited or (self.row is not None and bool(self.row.approval))
        unowned = self._kept() if approved and self.row else disowned(self.row)
        row = self._kept(live, pending=pending) if ours else unowned
        if (destructive or edited) and row is None:
            row = self._row(None, put.key, adopted=put.mark.adopted)
        if isinstance(assessment, Invalid):
            return Decision(self.observed, row, self._invalid(assessment))
        if isinstance(assessment, Replace):
            assert row is not None
            return self._replace(live, row, put, assessment)
        entry = self._entry(*self._cause_of_update(live, ours), self._diff())
        if isinstance(assessment, Update) and assessment.changed_by:
            entry = replace(entry, changed_by=plain(assessment.changed_by))
        if losses := self.observed.losses:
            entry, put = replace(entry, losses=losses), replace(put, losses=losses)
        if not disruption:
            decision = self._write(entry, row, put)
            return replace(decision, edited=True) if edited else decision
        assert row is not None
        token = digest("disrupt", destruction(row, live, self.resource.digest, self.observed))
        return self._write(replace(entry, message=disruption, token=token), row, put)

    def _is_edited(self, live: Present, ours: bool) -> bool:
        """Whether a write would change the guarded field, and is not known to be a repair."""
        guard, row = self.resource.target.guard, self.row
        if not (guard and any(each.path == guard.field for each in self._diff())):
            return False
        return is_edited(self.resource, row) if row and row.digest else ours or not live.placeholder

    def _disruption(self, update: Update) -> str:
        """Return why the guards have to see an update. One with harmless losses goes ahead."""
        observed = self.observed
        if (cause := update.disruption or hazard_of(observed)) or not observed.losses:
            return cause
        lifecycle = self._lifecycle(self.row, pending=True)
        objection = data_objection(observed, lifecycle, Action.UPDATE) or mass_objection(observed)
        return objection[1] if objection else ""

    def _lifecycle(self, old: ObjectRecord | None, *, pending: bool) -> Lifecycle:
        """Return the lifecycle in force. An edit that destroys cannot also lift `protect`."""
        lifecycle = self.resource.lifecycle
        if pending and old and old.lifecycle.protect and not lifecycle.protect:
            return replace(lifecycle, protect=True)
        return lifecycle

    def _cause_of_update(self, live: Present, ours: bool) -> tuple[Status, str, str, Action]:
        if not ours and live.mark:
            return (
                Status.PENDING,
                Reason.TAKE_OVER,
                f"it belongs to {live.mark.owner}",
                Action.ADOPT,
            )
        if not ours:
            return Status.PENDING, Reason.UNMARKED, "it exists and has no owner", Action.ADOPT
        if isinstance(self.observed.assessment, Equal):
            if live.mark:
                return Status.PENDING, Reason.RENAMED, "its mark has its former name", Action.UPDATE
            return (
                Status.DRIFTED,
                Reason.MARK_ERASED,
                "its ownership mark was erased",
                Action.UPDATE,
            )
        if isinstance(update := self.observed.assessment, Update) and update.cause:
            return Status.DRIFTED, Reason.SPEC_CHANGED, update.cause, Action.UPDATE
        # The digest leaves secrets out, so it cannot tell on which side one has changed.
        secret = any(overlap(f"/{d.path}", field) for d in self._diff() for field in self.secrets)
        if self.row and self.row.digest == self.resource.digest and not secret:
            return Status.DRIFTED, Reason.CHANGED, "changed outside reconciler", Action.UPDATE
        return Status.DRIFTED, Reason.SPEC_CHANGED, "it differs from its manifest", Action.UPDATE

    def _replace(self, live: Present, row: ObjectRecord, put: Put, assessment: Replace) -> Decision:
        target, cause = self.resource.target, assessment.cause
        token = destruction(row, live, self.resource.digest, self.observed)
        if not is_ours(live, self.row, self.context.policy.owner):
            # Only what carries our mark is ever deleted, and no write can mark this as it is.
            message = f"it is not ours, and cannot be adopted in place: {cause}"
            entry = self._entry(Status.CONFLICT, Reason.UNMANAGED, message, diff=assessment.diff)
            return Decision(self.observed, disowned(self.row), entry)
        entry = self._entry(
            Status.DRIFTED, Reason.IMMUTABLE, cause, Action.REPLACE, assessment.diff
        )
        entry = replace(entry, token=token, losses=self.observed.losses)
        if assessment.for_good:
            entry = replace(entry, reason=Reason.UNDECLARED, action=Action.DELETE)
        if target.key is None and not (target.family and target.family == live.family):
            return self._create_anew(entry, row)
        delete = Delete(row.key, live, row.memo, target, self.observed.losses)
        steps = (delete, replace(put, live=None)) if self.context.atomic else (delete,)
        return Decision(self.observed, row, entry, steps, row)

    def _create_anew(self, entry: ResourceStatus, old: ObjectRecord) -> Decision:
        """Create it under a new generated id. The old row retires once that is Synced."""
        key, put = self.observed.fresh_key, self._put(None)
        put = replace(put, key=key, mark=replace(put.mark, adopted=False), memo=put.target.memo)
        return Decision(self.observed, old, entry, (put,), self._row(None, key, adopted=False))

    def _synced(self, live: Present, put: Put) -> Decision:
        resource = self.resource
        row = self._row(
            self.row,
            put.key,
            live,
            adopted=put.mark.adopted,
            pending=False,
            verified=verification(resource.fingerprint, live.version),
        )
        entry = self._entry(Status.SYNCED)
        # Or a first pass over a large backend would hold all of its state twice.
        row = self.pair.row if self.pair.row and row == self.pair.row else row
        if self.previous and self.previous.status is Status.SYNCED and entry == self.previous:
            entry = self.previous
        wake_at = row.doubt.until if row.doubt else None
        decision = Decision(self.observed, row, entry, wake_at=wake_at, awaits=self._awaited())
        if resource.wanted and any(name not in self.observed.outputs for name in resource.wanted):
            transient = any(name not in entry.outputs for name in resource.wanted)
            decision = replace(self._polled(decision), transient=transient)
        return self._once_healthy(decision)

    def _awaited(self) -> tuple[Address, ...]:
        """Return the dependencies whose changes can change `uses`. A settled group's cannot."""
        if not self.resource.depends_on:
            return ()
        statuses = ((each, self.context.dependencies[each]) for each in self.resource.depends_on)
        return tuple(a for a, status in statuses if status.cause or status.refs != (group_ref(a),))

    def _once_healthy(self, decision: Decision) -> Decision:
        """Keep looking at an object whose health is waited for."""
        entry = decision.entry
        if entry and entry.awaited and entry.health is Health.PROGRESSING:
            return self._polled(decision)
        return decision

    def _polled(self, decision: Decision) -> Decision:
        return polled(decision, self.previous, self.context.now)

    def _write(self, entry: ResourceStatus, row: ObjectRecord | None, put: Put) -> Decision:
        claim = row
        if claim is None or claim.adopted != put.mark.adopted:
            claim = self._row(row, put.key, adopted=put.mark.adopted, pending=bool(entry.token))
        if put.live and not put.live.markable:
            claim = replace(claim, ids=put.live.ids)
        return Decision(self.observed, row, entry, (put,), claim)

    def _put(self, live: Present | None) -> Put:
        put = put_for(self.pair, live, self.context.policy.owner, self.context.policy.take_over)
        if live and self._is_the_daemons(live):  # It may have made it, and would then delete it.
            put = replace(put, mark=replace(put.mark, adopted=False))
        if live and self.observed.health.health:
            put = replace(put, health=self.observed.health)
        return replace(put, held=True) if is_held(self.pair, self.context) else put

    def _diff(self) -> tuple[Difference, ...]:
        assessment = self.observed.assessment
        return assessment.diff if isinstance(assessment, Update | Replace) else ()

    def _kept(self, ours: Present | None = None, *, pending: bool = True) -> ObjectRecord | None:
        """Return the row brought up to date, or rebuilt from the mark on an object of ours."""
        if not (ours or self.row):
            return None
        assert self.pair.key is not None
        adopted = ours.mark.adopted if ours and ours.mark else bool(self.row and self.row.adopted)
        return self._row(self.row, self.pair.key, ours, adopted=adopted, pending=pending)

    def _row(
        self,
        old: ObjectRecord | None,
        key: str,
        live: Present | None = None,
        *,
        adopted: bool,
        pending: bool = True,
        verified: str = "",
    ) -> ObjectRecord:
        """Build the row. While `pending` a destruction may be due, so holds and approvals stand."""
        resource, target = self.resource, self.resource.target
        if old is None:
            # What bears our mark before we wrote here may be the object that it had elsewhere.
            born = (live and self.context.births.get((resource.address, key))) or self.context.now
            old = ObjectRecord(
                self.pair.scope, key, resource.address, resource.lifecycle, born=born
            )
        # Or an upgrade would store every row again.
        as_released = not old.stated and old.digest == resource.digest
        return ObjectRecord(
            scope=old.scope,
            key=key,
            address=resource.address,
            lifecycle=self._lifecycle(old, pending=pending),
            generated=target.key is None,
            adopted=adopted,
            seen=old.seen or live is not None,
            born=old.born,
            ids=live.ids if live else old.ids,
            memo={**old.memo, **target.memo, **(live.memo if live else {})} or NO_MEMO,
            family=(live.family if live else old.family) or target.family,
            parent=resource.parent,
            source=resource.source,
            items=old.items if not verified and old.is_taken_by(resource.items) else resource.items,
            uses=self._uses(old.uses, synced=bool(verified)),
            secret_fields=resource.secret_fields if verified else self.secrets,
            digest=resource.digest if verified else old.digest,
            verified=verified or old.verified,
            intent=old.intent,
            doubt=old.doubt,
            latched=pending and old.latched,
            approval=old.approval if pending else "",
            notes=self.notes if verified else old.notes,
            stated=stated(resource) if verified and not as_released else old.stated,
            mass_update=old.mass_update if pending else "",
        )

    def _uses(self, former: tuple[Ref, ...], *, synced: bool) -> tuple[Ref, ...]:
        """Return what it uses. The former ones stay until it and its dependencies are Synced."""
        resource = self.resource
        if not (former or resource.depends_on or resource.target.needs):
            return ()
        statuses = [self.context.dependencies[address] for address in resource.depends_on]
        refs = {(self.pair.scope, key) for key in resource.target.needs}
        refs.update(ref for status in statuses for ref in status.refs)
        if not synced or any(status.cause for status in statuses):
            refs.update(former)
        return tuple(sorted(refs))

    def _entry(
        self,
        status: Status,
        reason: str = "",
        message: str = "",
        action: Action = Action.NONE,
        diff: tuple[Difference, ...] = (),
    ) -> ResourceStatus:
        resource, pair, health = self.resource, self.pair, self.observed.health
        drifted_at = self.previous.drifted_at if self.previous else 0
        if status is Status.SYNCED:
            drifted_at = 0
        elif status is Status.DRIFTED and reason in _DRIFT:
            drifted_at = drifted_at or self.context.now
        diff = diff and mask_diff(diff, self.secrets)
        outputs = self._outputs()
        notes = resource.notes + self.notes
        if diff and self._may_hold_former_secrets():
            outputs = public_outputs(outputs, [f"/{each.path}" for each in diff])
            diff, notes = without_live_text(diff), (*notes, _HIDDEN)
        return ResourceStatus(
            address=resource.address,
            backend=self.context.backend,
            status=status,
            scope=pair.scope,
            key=pair.key,
            parent=resource.parent,
            sets=sets_of(resource.items),
            observed="present" if isinstance(self.observed.observation, Present) else "absent",
            action=action,
            reason=reason,
            message=message,
            diff=diff,
            outputs=outputs,
            since=self.context.now,
            health=health.health,
            health_message=health.message,
            contents=health.contents,
            notes=notes,
            drifted_at=drifted_at,
            awaited=bool(health.health) and self._is_waited_for(),
            timers=timers_for(health, resource.lifecycle, self.previous, self.context.now),
        )

    def _may_hold_former_secrets(self) -> bool:
        """Whether an owner may have written it, and no row says which of its fields were secret."""
        live, row = self.observed.observation, self.pair.row
        marked = isinstance(live, Present) and (live.mark is not None or not live.markable)
        known = row is not None and bool(row.digest or row.verified)
        return marked and not (
            known or self.resource.target.public or self.context.policy.from_base
        )

    def _is_waited_for(self) -> bool:
        lifecycle, stage = self.resource.lifecycle, self.resource.stage
        return lifecycle.wait or self.context.policy.wait or bool(stage and stage.awaited)

    def _outputs(self) -> Mapping[str, Any]:
        """Return the outputs. One that cannot be read now keeps its value, on the same object."""
        live, row = self.observed.observation, self.row
        same = not isinstance(live, Present) or (row is not None and row.ids == live.ids)
        last = self.previous.outputs if self.previous and same else {}
        outputs = {**last, **self.observed.outputs}
        if outputs == last and not self.secrets:
            return last
        return public_outputs(outputs, self.secrets)
