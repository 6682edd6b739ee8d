"""Binds a backend's places to stored scopes, and distrusts a place that may be another one."""

import secrets
from collections.abc import Collection

from reconciler.engine import dispatch
from reconciler.engine.calls import UNANSWERED, ProviderCalls
from reconciler.engine.controller.connection import STARTING
from reconciler.engine.reconcile.observe import MOVED, probe_for
from reconciler.engine.reconcile.snapshot import BoundScope
from reconciler.engine.runtime import Runtime
from reconciler.manifests.open_zones import with_former_zones
from reconciler.manifests.revision import Backend, Revision
from reconciler.model.digest import digest
from reconciler.model.errors import OutdatedStateError
from reconciler.model.history import Event
from reconciler.model.observation import Observation, Present, Unknown
from reconciler.model.state import Edits, ObjectRecord, Scope
from reconciler.model.status import Reason, Status
from reconciler.model.value import replace
from reconciler.planning import scopes
from reconciler.planning.context import Pair
from reconciler.planning.entries import status_of
from reconciler.planning.ownership import is_ours
from reconciler.providers.contract.kinds import same_place_advice
from reconciler.providers.contract.provider import BaseProvider


class Scopes:
    def __init__(self, name: str, runtime: Runtime) -> None:
        self.bound: dict[str, BoundScope] = {}
        """By name."""
        self.faults = {"": STARTING}
        """Scopes of which nothing is asked until they are bound again."""
        self._name, self._runtime = name, runtime
        self._bound_by: BaseProvider | Unknown = STARTING
        self._widened: tuple[Backend, Backend] | None = None
        """As it is declared, and with its former zones."""

    @property
    def ids(self) -> dict[str, str]:
        return {name: scope.id for name, scope in self.bound.items()}

    @property
    def outage(self) -> Unknown | None:
        """The fault, if no scope is without one."""
        everywhere = self.faults.keys() >= self.bound.keys()
        return next(iter(self.faults.values()), None) if everywhere else None

    def with_former(self, revision: Revision, *, recheck: bool) -> Backend:
        """Return the Backend. If it lists no zones, it keeps one for as long as that has rows."""
        declared, state = revision.backends[self._name], self._runtime.cache.state
        if not declared.open_zones:
            return declared
        if recheck or self._widened is None or self._widened[0] is not declared:
            stored = state.backends.get(self._name)
            ids = {**(stored.scopes if stored else {}), **self.ids}
            taken = {each for b in revision.backends.values() for each in b.locators.values()}
            gone = {
                id: name
                for name, id in ids.items()
                if name not in declared.spec.get("zones", ()) and id in state.scopes
                if state.scopes[id].locator not in taken
            }
            former = {gone[id] for id, _ in state.rows if id in gone} if gone else ()
            self._widened = declared, with_former_zones(declared, former)
        return self._widened[1]

    def names_for(self, provider: BaseProvider | Unknown) -> set[str]:
        """Return the scopes to ask it about: none while a new provider may lead to other places."""
        return set(self.bound) if provider is self._bound_by else set()

    async def rebind(
        self, provider: BaseProvider | Unknown, calls: ProviderCalls, *, follow: bool
    ) -> None:
        backend, bound, faults = calls.backend, dict[str, BoundScope](), dict[str, Unknown]()
        locators = provider if isinstance(provider, Unknown) else calls.call(provider.scopes)
        if isinstance(locators, Unknown):
            bound = {name: BoundScope(id) for name, id in self._last_known(backend).items()}
            faults = dict.fromkeys(bound.keys() | backend.locators.keys() or [""], locators)
        elif isinstance(provider, BaseProvider):
            for name, locator in locators.items():
                seen = Scope(
                    "", backend.provider_name, name, self._name, self._storable(locator, backend)
                )
                identity = await calls.ask(provider.identify(name))
                scope: Scope | None
                fault: Unknown | None
                if isinstance(identity, Unknown):
                    scope, fault = self._presumed(seen), identity
                else:
                    seen = replace(seen, identity=identity)
                    scope, fault = await self._bind(provider, calls, seen, follow)
                if scope:
                    bound[name] = BoundScope(scope.id, seen.identity)
                if fault:
                    faults[name] = fault
        self.bound, self.faults, self._bound_by = bound, faults, provider
        # An outage does not give a place up to a second Backend that leads there.
        lost = {name for name, fault in faults.items() if status_of(fault) is not Status.UNKNOWN}
        self.release(keep={scope.id for name, scope in bound.items() if name not in lost})

    def release(self, keep: Collection[str] = ()) -> None:
        holders = self._runtime.scope_holders
        for scope, holder in list(holders.items()):
            if holder == self._name and scope not in keep:
                del holders[scope]

    def _rival(self, scope: Scope | None) -> str | None:
        holder = self._runtime.scope_holders.get(scope.id) if scope else None
        return None if holder == self._name else holder

    async def _bind(
        self, provider: BaseProvider, calls: ProviderCalls, seen: Scope, follow: bool
    ) -> tuple[Scope | None, Unknown | None]:
        cache, holders = self._runtime.cache, self._runtime.scope_holders
        generation, last = cache.generation, self.bound.get(seen.name)
        if last and holders.get(last.id) == self._name:
            unchanged = replace(seen, id=last.id)
            if cache.state.scopes.get(last.id) == unchanged:
                return unchanged, None
        former = scopes.former_place(self._stored(), seen)
        found = await self._finds_our_objects(provider, calls, former, seen) if former else True
        async with self._runtime.scope_lock:
            if former != scopes.former_place(self._stored(), seen):
                raise OutdatedStateError
            same = scopes.same_place(self._stored(), seen)
            if rival := self._rival(same):
                clash = f"backends {rival} and {self._name} lead to one place"
                message = f"{clash}; {same_place_advice(type(provider))}"
                return self._presumed(seen), Unknown(Reason.DUPLICATE_SCOPE, message)
            edits = Edits()
            scope, fault = self._choose(seen, same, former, found, follow, edits)
            if scope != cache.state.scopes.get(scope.id):
                edits.scopes[scope.id] = scope
            await cache.commit(edits, generation)
            if not fault:
                holders[scope.id] = self._name
            return scope, fault

    def _presumed(self, seen: Scope) -> Scope | None:
        """Return the scope whose rows stay with this backend while it cannot be bound."""
        stored = self._stored()
        scope = next(iter(scopes.led_to(stored, seen)), None) or scopes.same_place(stored, seen)
        return None if self._rival(scope) else scope

    def _choose(
        self,
        seen: Scope,
        same: Scope | None,
        former: Scope | None,
        found: bool | Unknown,
        follow: bool,
        edits: Edits,
    ) -> tuple[Scope, Unknown | None]:
        new = replace(seen, id=secrets.token_hex(6))
        here = scopes.moved_to(same, seen) if same else new
        if former is None:
            return here, None
        abandoned = replace(former, abandoned=True, suspect="", accepted="")
        if found is True and same in (None, former):
            return scopes.moved_to(former, seen), None
        if found is True:
            edits.scopes[former.id] = abandoned if self._rows(former) else None
            return here, None
        if same and same.locator != seen.locator:
            here = new
        change = scopes.describe_change(former, seen)
        if former.accepted in ("*", scopes.signature(seen)):
            edits.scopes[former.id] = abandoned
            self._note(edits, "reopened", change)
            return here, None
        if follow and former.locator == seen.locator and found is False:
            rows = self._rows(former)
            edits.rows = dict.fromkeys(row.ref for row in rows)
            edits.scopes[former.id] = None
            self._note(
                edits, "followed", f"{change}; {len(rows)} rows of the old place were dropped"
            )
            return here, None
        message = (
            f"backend {self._name} may be another place: {change}, and none of our objects is there"
        )
        fault = found if isinstance(found, Unknown) else Unknown(Reason.BACKEND_CHANGED, message)
        return replace(former, suspect=scopes.signature(seen)), fault

    async def _finds_our_objects(
        self, provider: BaseProvider, calls: ProviderCalls, scope: Scope, seen: Scope
    ) -> bool | Unknown:
        """Whether the place that is seen holds the objects that we have in `scope`."""
        rows = {row.key: row for row in self._rows(scope) if not row.foreign}
        if not rows and self._name in self._runtime.input_backends:
            # What a set has made of its objects is at stake, though nothing of ours lies there.
            return scope.identity is not None and scope.identity == seen.identity
        if not rows or scope.provider != seen.provider:
            return not rows
        probes = {key: probe_for(Pair(None, row)) for key, row in rows.items()}
        answered = await calls.ask(dispatch.observe(provider, scope.name, probes, whole=True))
        if isinstance(answered, Unknown):
            return answered
        # Asked again, or the objects of one place could vouch for the identity of another.
        identity = await calls.ask(provider.identify(scope.name))
        if identity != seen.identity:
            return identity if isinstance(identity, Unknown) else MOVED
        answers = {key: answered.get(key, UNANSWERED) for key in rows}
        found = sum(self._vouches(live, rows[key]) for key, live in answers.items())
        # Against another identity, a leftover or two do not show that it is a restored copy.
        other = scope.identity and seen.identity not in (None, scope.identity)
        if found > (sum(row.seen for row in rows.values()) // 2 if other else 0):
            return True
        unknown = (each for each in answers.values() if isinstance(each, Unknown))
        return next((each for each in unknown if not each.seems_absent), False)

    def _vouches(self, live: Observation, row: ObjectRecord) -> bool:
        """Go by the mark wherever there can be one, since ids can repeat in another place."""
        owner = self._runtime.policy.owner
        return isinstance(live, Present) and is_ours(live, None if live.markable else row, owner)

    def _last_known(self, backend: Backend) -> dict[str, str]:
        state = self._runtime.cache.state
        known = state.backends.get(self._name)
        ids = {
            name: id for name, id in (known.scopes if known else {}).items() if id in state.scopes
        }
        for name, locator in backend.locators.items():
            seen = Scope("", backend.provider_name, name, self._name, locator)
            if name not in ids and (scope := scopes.same_place(self._stored(), seen)):
                ids[name] = scope.id
        return ids

    def _stored(self) -> list[Scope]:
        return list(self._runtime.cache.state.scopes.values())

    def _rows(self, scope: Scope) -> list[ObjectRecord]:
        return [row for row in self._runtime.cache.state.rows.values() if row.scope == scope.id]

    def _storable(self, locator: str, backend: Backend) -> str:
        """Return the locator to store. One from `fromEnv` is a secret, and becomes a hash."""
        scrubbed = self._runtime.secrets.scrub(locator)
        plain = scrubbed == locator or locator in backend.locators.values()
        return locator if plain else f"{scrubbed} [{digest(locator)[:12]}]"

    def _note(self, edits: Edits, event: str, message: str) -> None:
        now = self._runtime.clock.now()
        edits.events.append(Event(now, f"Backend/{self._name}", self._name, event, message))
