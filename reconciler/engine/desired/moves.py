"""Works out whether an object has moved: to another resource, a group, a file or a Backend."""

from collections.abc import Callable, Collection, Iterator, Mapping
from functools import cache, cached_property

from reconciler.engine.desired.resources import Resources
from reconciler.engine.state.index import Index
from reconciler.engine.state.tables import Tables
from reconciler.model.address import PART, Address, Key, kind_of, whole_of
from reconciler.model.desired import Declared
from reconciler.model.group import Group
from reconciler.model.item import SetState, sets_of
from reconciler.model.lifecycle import Lifecycle
from reconciler.model.state import ObjectRecord
from reconciler.model.status import Reason
from reconciler.planning.context import DependencyStatus, Leftover, Pair, PossibleHeir
from reconciler.providers.contract.kinds import kinds_of


class Moves:
    def __init__(
        self,
        tables: Tables,
        resources: Resources,
        scope_names: Mapping[str, str],
        status_of: Callable[[Address], DependencyStatus],
    ) -> None:
        """`status_of` also puts that status into the snapshot, where the planner finds it."""
        self._tables, self._state, self._resources = tables, tables.state, resources
        self._backend, self._revision = resources.backend, resources.revision
        self._names, self._status = scope_names, status_of
        self._is_arriving = cache(self._lacks_its_objects)

    def births(self, resource: Declared, pair: Pair) -> dict[tuple[Address, Key], float]:
        """Return when each row was born that the resource may have left in this same place."""
        alike, family = self._alike(pair.scope), resource.target.family
        if not alike:
            return {}
        if pair.key is not None:
            rows = self._rows_with_key(pair.scope, pair.key)
        else:
            refs = [
                r for a in (resource.address, *resource.aliases) for r in self._tables.at_address[a]
            ]
            refs += (ref for scope in alike for ref in self._tables.in_family[scope, family])
            rows = [
                self._state.rows[ref] for ref in refs if ref[0] in alike and ref[0] != pair.scope
            ]
        manifest_of = self._revision.manifest_of
        own = (r for r in rows if manifest_of(r.address) in (None, manifest_of(resource.address)))
        return {(resource.address, row.key): row.born for row in own}

    def leftover(self, row: ObjectRecord) -> Leftover:
        """Return what speaks for and against removing an undeclared row's object."""
        place, revision = (self._names[row.scope], row.key), self._revision
        successor = None if row.foreign else self._successor(row)
        covered_by = self._resources.covering.first(place)
        for address in filter(None, (successor, covered_by)):
            self._status(address)
        declared = self._resources.by_address.get(successor or "")
        manifest = revision.manifest_of(successor) if successor else None
        zones, group = self._resources.zones.get(place[0], ()), self._resources.group_of(row)
        if row.foreign:
            group = next((each for each in zones if each.exclusive), None)
        moves_away = manifest is not None and manifest.backend.name != self._backend
        governing = group or (None if moves_away else manifest) or self._set_part(row)
        emptied = [group.address] if group and group.empty else self._emptied_sets(row)
        return Leftover(
            successor=successor,
            successor_digest=declared.digest if isinstance(declared, Declared) else "",
            successor_backend=manifest.backend.name if manifest else self._backend,
            same_name=successor is not None and self._keeps_its_name(row, successor),
            claimed_elsewhere=any(map(self._is_claimed, self._same_object_rows(row))),
            possible_heir=self._unknown_group(row)
            or self._unknown_set(row)
            or (self._blank_file(row) if row.foreign else self._heir(row)),
            covered_by=covered_by,
            needed_by=self._resources.needing.first(place),
            spared=any(each.spares and each.spares(row.key) for each in zones),
            declared_groups=tuple(filter(revision.declares, row.groups)),
            emptied_group=next(iter(emptied), ""),
            lifecycle=governing.lifecycle if governing else None,
            backend_lifecycle=self._backend_lifecycle,
        )

    @cached_property
    def _backend_lifecycle(self) -> Lifecycle:
        return self._revision.backends[self._backend].lifecycle

    def _alike(self, scope_id: str) -> Collection[str]:
        """Return all scopes that may be this same place, since no identity tells."""
        return self._alike_scopes.get(scope_id, ())

    @cached_property
    def _alike_scopes(self) -> dict[str, set[str]]:
        by_provider: dict[str, set[str]] = {}
        for id, scope in self._state.scopes.items():
            by_provider.setdefault(scope.provider, set()).add(id)
        return {
            here.id: by_provider[here.provider]
            for here in map(self._state.scopes.__getitem__, self._names)
            if not here.identity and len(by_provider[here.provider]) > 1
        }

    def _rows_with_key(self, scope: str, key: Key) -> list[ObjectRecord]:
        alike, others = self._alike(scope), self._tables.at_key[key]
        return [self._state.rows[each, key] for each in others if each != scope and each in alike]

    def _same_object_rows(self, row: ObjectRecord) -> Iterator[ObjectRecord]:
        return (other for other in self._rows_with_key(*row.ref) if other.born == row.born)

    def _is_claimed(self, row: ObjectRecord) -> bool:
        manifest = self._revision.manifest_of(row.address)
        return (
            manifest is not None and manifest.backend.name == self._state.scopes[row.scope].backend
        )

    def _successor(self, row: ObjectRecord) -> Address | None:
        whole, revision = whole_of(row.address), self._revision
        if whole in revision.resources or whole in self._resources.by_address:
            return whole
        bundle = revision.resources.get(row.parent)
        if bundle and bundle.backend.name != self._backend:
            return bundle.address
        return revision.aliases.get(whole)

    def _keeps_its_name(self, row: ObjectRecord, successor: Address) -> bool:
        """Whether its successor is a new value or a replacement, neither renamed nor moved."""
        if not (row.generated or PART in row.address):
            return False
        heirs = map(self._resources.by_address.get, self._resources.members(successor))
        targets = (heir.target for heir in heirs if isinstance(heir, Declared))
        return any((t.scope, t.family) == (self._names[row.scope], row.family) for t in targets)

    def _unknown_group(self, row: ObjectRecord) -> PossibleHeir | None:
        """Return an unresolved manifest that could stand for this object once it is resolved."""
        for group in self._unknown_groups:
            assert group.unknown is not None
            keyless = group.unknown.address == group.address and group.unknown.place is None
            if keyless if row.foreign else group.member_kind == kind_of(row.address):
                cause = f"it may have moved to {group.address}, whose members are not known for now"
                return PossibleHeir(Reason.WAITING_FOR_BUNDLE, cause, group.address)
        return None

    @cached_property
    def _unknown_groups(self) -> list[Group]:
        """Those that are unknown as a whole. One member that fails hides no other."""
        groups = sorted(self._resources.groups.items())
        return [g for address, g in groups if g.unknown and g.unknown.address == address]

    def _set_part(self, row: ObjectRecord) -> Group | None:
        """Return the innermost set that a row was a member of, if that is still declared."""
        parts = (p for each in row.items[::-1] for p in self._revision.groups.get(each.set, ()))
        return next((each for each in parts if each.backend == self._backend), None)

    def _emptied_sets(self, row: ObjectRecord) -> list[Address]:
        """Return the row's sets that have no members now, unless a live input has emptied one."""
        states = ((each, self._revision.sets.get(each.set)) for each in row.items)
        return [
            each.set for each, state in states if state and state.empty and not state.has_lost(each)
        ]

    def _unknown_set(self, row: ObjectRecord) -> PossibleHeir | None:
        """Return a set that it may have moved into: one never read, or with a file that is new."""
        for address, state in self._troubled_sets:
            near = row.foreign or not row.items or address in sets_of(row.items)
            if state.unread or (near and self._has_failed_newcomer(address)):
                cause = f"it may have moved to {address}, whose members are not known for now"
                return PossibleHeir(Reason.WAITING_FOR_BUNDLE, cause, address)
        return None

    @cached_property
    def _troubled_sets(self) -> list[tuple[Address, SetState]]:
        return sorted(
            (a, each) for a, each in self._revision.sets.items() if each.unread or each.failed
        )

    def _has_failed_newcomer(self, address: Address) -> bool:
        state = self._revision.sets[address]
        return not state.query and any((address, name) not in self._items for name in state.failed)

    @cached_property
    def _items(self) -> set[tuple[Address, str]]:
        return {(each.set, each.name) for row in self._state.rows.values() for each in row.items}

    def _heir(self, row: ObjectRecord) -> PossibleHeir | None:
        """Return what may be this object under another name, and has no object of its own yet."""
        name = self._names[row.scope]
        for other in self._declared_elsewhere[row.key]:
            status, (scope, arriving) = self._status(other), self._arrival(other)
            # The other's scope may not even be stored yet.
            unchecked = not (status.checked or self._state.scopes[row.scope].identity)
            if unchecked or (status.cause and arriving and scope == name):
                cause = f"it may have moved to {other}, which {status.cause}"
                return PossibleHeir(Reason.WAITING_FOR_REPLACEMENT, cause, other)
        group = self._revision.aliases.get(row.group, row.group)
        groups = [group] if self._revision.declares(group) else self._new_beside(row)
        if heir := next((g for g in groups if self._is_arriving(g, name)), None):
            cause = f"it goes once {heir} has its new objects; that {self._status(heir).cause}"
            return PossibleHeir(Reason.WAITING_FOR_REPLACEMENT, cause, heir)
        return self._blank_file(row)

    def _new_beside(self, row: ObjectRecord) -> Collection[Address]:
        """Return the groups that its own may have become, as when a set's file is renamed."""
        if not (row.group and row.items) or row.items[-1].query:
            return ()
        return self._new_groups.get((row.items[-1].set, kind_of(row.group)), ())

    @cached_property
    def _new_groups(self) -> dict[tuple[Address, str], list[Address]]:
        """Those that have no row yet, by their set and kind."""
        known = {row.group for row in self._state.rows.values()}
        found: dict[tuple[Address, str], list[Address]] = {}
        for address, parts in sorted(self._revision.groups.items()):
            first = next((member for part in parts for member in part.members), address)
            manifest = None if address in known else self._revision.manifest_of(first)
            if manifest and manifest.items:
                found.setdefault((manifest.items[-1].set, kind_of(address)), []).append(address)
        return found

    def _blank_file(self, row: ObjectRecord) -> PossibleHeir | None:
        if blank := self._newly_blank(row):
            cause = f"it may have moved to {blank}, which is empty; restore that, or remove it"
            return PossibleHeir(Reason.EMPTY_FILE, cause)
        return None

    def _arrival(self, address: Address) -> tuple[str, bool]:
        """Return a manifest's scope, and whether we are to make its object and have not."""
        manifest = self._revision.resources[address]
        scope = manifest.place[0] if manifest.place else manifest.targets[0].scope
        members = self._status(address).members or (address,)
        made = all(self._has_object(member, manifest.backend.name) for member in members)
        return scope, manifest.lifecycle.mode == "enforce" and not made

    def _lacks_its_objects(self, group: Address, scope: str) -> bool:
        """Whether the group as a whole has left this scope, or seems renamed, and is not there."""
        status = self._status(group)
        if not (status.cause and status.members):
            return bool(status.cause) and not status.checked
        entries = self._state.entries
        lacking = sum(
            not (member in entries and self._has_object(member, entries[member].backend))
            for member in status.members
        )
        scopes = {part.scope for part in self._revision.groups.get(group, ())}
        left = bool(scopes) and scopes.isdisjoint((None, scope))
        return lacking > (0 if left else len(status.members) / 2)

    def _has_object(self, address: Address, backend: str) -> bool:
        rows = map(self._state.rows.__getitem__, self._tables.at_address[address])
        scopes = self._state.scopes
        return any(r.seen and r.current and scopes[r.scope].backend == backend for r in rows)

    def _newly_blank(self, row: ObjectRecord) -> str | None:
        """Return an empty file that was not already so, and harmless, while this was declared."""
        stored = self._state.backends.get(self._backend)
        known = stored.blank if stored else {}
        for file in sorted(self._revision.blank):
            if file not in known or file in self._sources:
                return file
            if row.doomed_since is not None and known[file] >= row.doomed_since:
                return file
        return None

    @cached_property
    def _sources(self) -> set[str]:
        return {row.source for row in self._state.rows.values()}

    @cached_property
    def _declared_elsewhere(self) -> Index[Key, Address]:
        """What the other Backends that serve one of our kinds declare at each key."""
        found: Index[Key, Address] = Index()
        backends = self._revision.backends
        kinds = kinds_of(backends[self._backend].provider).keys()
        others = {name for name, each in backends.items() if kinds & kinds_of(each.provider).keys()}
        others.discard(self._backend)
        for address, manifest in self._revision.resources.items() if others else ():
            if manifest.backend.name in others:
                keys = [manifest.place[1]] if manifest.place else [t.key for t in manifest.targets]
                for key in filter(None, keys):
                    found.add(key, address)
        return found
