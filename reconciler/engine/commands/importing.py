"""`import`: binds a resource to an object that exists. It reads backends, and writes one row."""

from hashlib import sha256

from reconciler.engine import dispatch
from reconciler.engine.commands.job import Job, converge
from reconciler.engine.commands.operator import audit
from reconciler.engine.controller.controller import Controller
from reconciler.engine.controller.controller_set import ControllerSet
from reconciler.engine.reconcile.observe import probe_for
from reconciler.engine.runtime import Mode, Runtime
from reconciler.engine.state.cache import StateCache
from reconciler.manifests.validation import suggestion
from reconciler.model.address import Address, Key
from reconciler.model.desired import Declared
from reconciler.model.errors import BackendError, ReconcilerError, UsageError
from reconciler.model.history import Event
from reconciler.model.observation import Observation, Present, Unknown
from reconciler.model.state import Edits, ObjectRecord, ResourceStatus, Scope, State
from reconciler.model.status import Action, Status
from reconciler.model.value import Value, replace
from reconciler.planning.context import Pair
from reconciler.planning.scopes import same_place
from reconciler.providers.contract.capabilities import GeneratesIds
from reconciler.providers.contract.provider import BaseProvider


class Binding(Value):
    """A row for the object that was found, and what it takes the place of."""

    row: ObjectRecord
    former: ObjectRecord | None
    """The resource's row as it was stored when the search began."""
    scope: Scope
    object_id: str


async def find(job: Job, state: State, address: Address, object_id: str) -> Binding:
    """Look for the object. A preview comes first, since it resolves references and scopes."""
    manifest = job.revision.manifest_of(address)
    if manifest is None:
        raise UsageError(f"{address} is not declared{suggestion(address, job.revision.resources)}")
    cache = StateCache(state.copy())
    controllers = ControllerSet(
        Runtime(job.revision, cache, job.policy, Mode.PLAN, monitor=job.monitor)
    )
    try:
        await controllers.use(job.revision)
        await converge(controllers)
        search = _Search(controllers.by_name[manifest.backend.name], address, object_id, state)
        return await search.binding()
    finally:
        await controllers.close()


def bind(state: State, edits: Edits, binding: Binding, now: float) -> None:
    """Store the binding, unless a daemon has acted on the resource since the search began."""
    row, former, scope = binding.row, binding.former, binding.scope
    new_scope = scope.id not in state.scopes
    if _progress(_current_row(state, scope, row.address)) != _progress(former) or (
        new_scope and same_place(state.scopes.values(), scope)
    ):
        raise ReconcilerError(f"{row.address} changed meanwhile, and was not imported; try again")
    for other in state.rows.values():
        same = other.key == row.key or not set(other.ids).isdisjoint(row.ids)
        if same and other.scope == scope.id and other.address != row.address:
            raise ReconcilerError(f"{binding.object_id} already belongs to {other.address}")
    if new_scope:
        edits.scopes[scope.id] = scope
    if former:
        edits.rows[former.ref] = None
    edits.rows[row.ref] = replace(row, born=row.born or now)
    edits.entries[row.address] = ResourceStatus(
        address=row.address,
        backend=scope.backend,
        status=Status.PENDING,
        scope=scope.id,
        key=row.key,
        parent=row.parent,
        observed="present",
        reason="Imported",
        message="imported; the daemon or the next apply goes on from here",
        since=now,
    )
    audit(edits, Event(now, row.address, scope.backend, "imported", binding.object_id, row.parent))


def _current_row(state: State, scope: Scope, address: Address) -> ObjectRecord | None:
    rows = (row for row in state.rows.values() if (row.scope, row.address) == (scope.id, address))
    return next((row for row in rows if row.current), None)


def _progress(row: ObjectRecord | None) -> object:
    return row and (row.key, row.ids, row.intent)


class _Search:
    def __init__(
        self, controller: Controller, address: Address, object_id: str, stored: State
    ) -> None:
        self._controller, self._object_id = controller, object_id
        self._entry = controller.runtime.cache.state.entries.get(address)
        resource, provider = (
            controller.desired.resources.get(address),
            controller.connection.provider,
        )
        scope = resource.target.scope if isinstance(resource, Declared) else ""
        if fault := controller.desired.outage or controller.scopes.faults.get(scope):
            raise self._error(fault)
        if not (isinstance(resource, Declared) and isinstance(provider, BaseProvider)):
            cause = self._entry.message if self._entry else "it is not one object"
            raise ReconcilerError(f"{address} cannot be imported now: {cause}")
        self._resource, self._handler = resource, dispatch.handler_of(provider, address)
        self._scope = controller.runtime.cache.state.scopes[controller.scopes.ids[scope]]
        self._former = _current_row(stored, self._scope, address)

    async def binding(self) -> Binding:
        resource, former = self._resource, self._former
        if former and former.intent and former.intent.handle:
            raise ReconcilerError(
                f"a write to {resource.address} is under way; wait for it, or if its process has "
                "ended, run `reconciler apply` first"
            )
        key, live = await self._look()
        self._check(live)
        same = former is not None and not set(live.ids).isdisjoint(former.ids)
        if former and not same and self._entry and self._entry.observed == "present":
            raise ReconcilerError(
                f"{resource.address} stands for another object, which exists; "
                "to let go of that one, run `reconciler forget` first"
            )
        in_doubt = probe_for(Pair(resource, former)).in_doubt in (Action.CREATE, Action.REPLACE)
        adopted = former.adopted if former and (same or in_doubt) else True
        kept = former if former and former.key == key else None
        row = ObjectRecord(
            scope=self._scope.id,
            key=key,
            address=resource.address,
            lifecycle=resource.lifecycle,
            generated=resource.target.key is None,
            adopted=live.mark.adopted if live.mark else adopted,
            seen=True,
            born=kept.born if kept else 0,
            ids=live.ids,
            memo={**(kept.memo if kept else {}), **resource.target.memo, **live.memo},
            family=live.family or resource.target.family,
            parent=resource.parent,
            source=resource.source,
            secret_fields=resource.secret_fields,
        )
        return Binding(row, former, self._scope, self._object_id)

    async def _look(self) -> tuple[Key, Present]:
        """By key or physical id where the provider lists objects, or else by `Probe.import_id`."""
        target, calls, wanted = self._resource.target, self._controller.calls, self._object_id
        key = target.key
        if key is None:
            listing = await calls.ask(self._handler.inventory(target.scope))
            if isinstance(listing, Unknown):
                raise self._error(listing)
            for key, live in listing.items():
                if isinstance(live, Present) and wanted in (key, *live.ids):
                    return key, live
            seed = sha256(f"{self._resource.address} {wanted}".encode()).digest()
            assert isinstance(self._handler, GeneratesIds)
            key = self._former.key if self._former else self._handler.generate(target, seed)
        probe = replace(probe_for(Pair(self._resource, self._former)), import_id=wanted)
        answer = await calls.ask(self._handler.observe(target.scope, {key: probe}, whole=False))
        found: Observation | None = answer if isinstance(answer, Unknown) else answer.get(key)
        if isinstance(found, Unknown) and not found.seems_absent:
            raise self._error(found)
        if not isinstance(found, Present) or (target.key and wanted not in (key, *found.ids)):
            fixed = f"; its spec fixes the id {key}" if target.key else ""
            raise ReconcilerError(f"{wanted} was not found for {self._resource.address}{fixed}")
        return key, found

    def _check(self, live: Present) -> None:
        other = live.mark.owner if live.mark else None
        if other not in (None, self._controller.runtime.policy.owner):
            cause = f"it belongs to owner {other}; to take it, use --take-over {other}"
        elif live.manager:
            cause = f"it is managed by {live.manager}; release it there first"
        elif live.terminating:
            cause = f"it is being deleted: {live.terminating}"
        elif not (live.mark or live.ids):
            cause = "its backend gives it no id to bind to; set lifecycle.adopt: always instead"
        else:
            return
        raise ReconcilerError(f"{self._object_id} cannot be imported: {cause}")

    def _error(self, unknown: Unknown) -> BackendError:
        return BackendError(unknown.reason, self._controller.runtime.secrets.scrub(unknown.message))
