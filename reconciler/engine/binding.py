"""Binds a backend's places to stored scopes, and distrusts a place that may be another one."""

import secrets
from collections.abc import Iterable, Mapping
from dataclasses import replace

from reconciler.engine.shared import Shared
from reconciler.manifests.revision import Backend
from reconciler.model.change import Probe
from reconciler.model.digest import digest
from reconciler.model.observation import Present, Unknown
from reconciler.model.state import Edits, Event, Row, Scope
from reconciler.planning import scopes
from reconciler.planning.entries import BACKEND_CHANGED, DUPLICATE_SCOPE
from reconciler.planning.ownership import is_ours
from reconciler.providers.contract import Provider
from reconciler.providers.failures import as_unknown


class Binding:
    def __init__(self, name: str, shared: Shared) -> None:
        self.ids: dict[str, str] = {}
        """The id of each scope, by name."""
        self.faults: dict[str, Unknown] = {}
        """Scopes of which nothing is asked until they are bound again."""
        self._name, self._shared = name, shared
        self._identities: dict[str, str | None] = {}

    @property
    def outage(self) -> Unknown | None:
        """The fault, if no scope is without one."""
        everywhere = self.faults.keys() >= self.ids.keys()
        return next(iter(self.faults.values()), None) if everywhere else None

    async def rebind(self, backend: Backend, provider: Provider | Unknown, *, follow: bool) -> None:
        ids: dict[str, str] = {}
        faults: dict[str, Unknown] = {}
        locators = _locators(provider)
        self.release()
        if isinstance(provider, Unknown) or isinstance(locators, Unknown):
            assert isinstance(locators, Unknown)
            ids = self._last_known(backend)
            faults = dict.fromkeys(ids.keys() | backend.locators.keys() or [""], locators)
        else:
            for name, locator in locators.items():
                seen = Scope("", backend.provider_name, name, self._name, self._storable(locator))
                scope, fault = await self._bind(provider, seen, follow)
                if scope:
                    ids[name] = scope.id
                if fault:
                    faults[name] = fault
        self.ids, self.faults = ids, faults

    async def confirm(self, provider: Provider, names: Iterable[str]) -> bool:
        """Whether these scopes are still the places they were bound as. A failure is a fault."""
        for name in names:
            if name in self.ids and name not in self.faults:
                try:
                    if await provider.identify(name) != self._identities[name]:
                        return False
                except Exception as error:
                    self.faults[name] = as_unknown(error)
        return True

    def release(self) -> None:
        holders = self._shared.scope_holders
        for scope in [scope for scope, holder in holders.items() if holder == self._name]:
            del holders[scope]

    async def _bind(
        self, provider: Provider, seen: Scope, follow: bool
    ) -> tuple[Scope | None, Unknown | None]:
        try:
            self._identities[seen.name] = await provider.identify(seen.name)
        except Exception as error:
            stored = self._stored()
            return scopes.same_place(stored, seen) or scopes.former_place(stored, seen), as_unknown(
                error
            )
        seen = replace(seen, identity=self._identities[seen.name])
        generation = self._shared.ledger.generation
        former = (
            None
            if scopes.same_place(self._stored(), seen)
            else scopes.former_place(self._stored(), seen)
        )
        found = await self._finds_our_objects(provider, former) if former else True
        if isinstance(found, Unknown):
            return former, found
        async with self._shared.scope_lock:
            edits = Edits()
            same = scopes.same_place(self._stored(), seen)
            if same and (rival := self._shared.scope_holders.get(same.id)):
                message = (
                    f"backends {rival} and {self._name} lead to one place; use one Backend for it"
                )
                return None, Unknown(DUPLICATE_SCOPE, message)
            scope, fault = self._choose(seen, same, former, found, follow, edits)
            if scope != self._shared.ledger.state.scopes.get(scope.id):
                edits.scopes[scope.id] = scope
            await self._shared.ledger.commit(edits, generation)
            if not fault:
                self._shared.scope_holders[scope.id] = self._name
            return scope, fault

    def _choose(
        self,
        seen: Scope,
        same: Scope | None,
        former: Scope | None,
        found: bool,
        follow: bool,
        edits: Edits,
    ) -> tuple[Scope, Unknown | None]:
        new = replace(seen, id=secrets.token_hex(6))
        if same or former is None:
            return (scopes.moved_to(same, seen) if same else new), None
        if found:
            return scopes.moved_to(former, seen), None
        change = scopes.describe_change(former, seen)
        if follow and former.locator == seen.locator:
            rows = self._rows(former)
            edits.rows = dict.fromkeys(row.ref for row in rows)
            edits.scopes[former.id] = None
            self._note(
                edits, "followed", f"{change}; {len(rows)} rows of the old place were dropped"
            )
            return new, None
        if former.accepted in ("*", scopes.signature(seen)):
            edits.scopes[former.id] = replace(former, abandoned=True, suspect="", accepted="")
            self._note(edits, "reopened", change)
            return new, None
        message = (
            f"backend {self._name} may be another place: {change}, and none of our objects is "
            "there; put it back, or to fill the new place run: "
            f"reconciler backend accept {self._name}"
        )
        return replace(former, suspect=scopes.signature(seen)), Unknown(BACKEND_CHANGED, message)

    async def _finds_our_objects(self, provider: Provider, scope: Scope) -> bool | Unknown:
        rows = {row.key: row for row in self._rows(scope)}
        if not rows:
            return True
        if scope.provider != self._shared.revision.backends[self._name].provider_name:
            return False
        probes = {key: Probe(None, row.ids, row.memo) for key, row in rows.items()}
        try:
            observed = await provider.observe(scope.name, probes, whole=True)
        except Exception as error:
            return as_unknown(error)
        owner = self._shared.policy.owner
        # By mark alone: physical ids can repeat in another place.
        ours = (
            isinstance(live := observed.get(key), Present) and is_ours(live, None, owner)
            for key in rows
        )
        return any(ours)

    def _last_known(self, backend: Backend) -> dict[str, str]:
        state = self._shared.ledger.state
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
        return list(self._shared.ledger.state.scopes.values())

    def _rows(self, scope: Scope) -> list[Row]:
        return [row for row in self._shared.ledger.state.rows.values() if row.scope == scope.id]

    def _storable(self, locator: str) -> str:
        """An address from `fromEnv` is a secret, and is stored as a hash."""
        backend = self._shared.revision.backends[self._name]
        scrubbed = self._shared.secrets.scrub(locator)
        plain = scrubbed == locator or locator in backend.locators.values()
        return locator if plain else f"{scrubbed} [{digest(locator)[:12]}]"

    def _note(self, edits: Edits, event: str, message: str) -> None:
        now = self._shared.clock.now()
        edits.events.append(Event(now, f"Backend/{self._name}", self._name, event, message))


def _locators(provider: Provider | Unknown) -> Mapping[str, str] | Unknown:
    try:
        return provider if isinstance(provider, Unknown) else provider.scopes()
    except Exception as error:
        return as_unknown(error)
