"""Finds a resource's object without its state: to adopt it, or after a create in doubt."""

import re
from collections.abc import Awaitable, Callable
from contextlib import suppress

import anyio

from reconciler.model.mark import tag_of
from reconciler.model.value import replace
from reconciler.providers import BackendError
from reconciler.providers.terraform.lifecycle.definition import digest_of
from reconciler.providers.terraform.lifecycle.memo import Finder
from reconciler.providers.terraform.lifecycle.storage import Wanted
from reconciler.providers.terraform.plugin.diagnostics import Rejection
from reconciler.providers.terraform.plugin.protocol import Plan, Plugin
from reconciler.providers.terraform.values.ids import is_name
from reconciler.providers.terraform.values.instance import Instance, id_of
from reconciler.providers.terraform.values.proposal import propose
from reconciler.providers.terraform.values.tags import mark_in
from reconciler.providers.terraform.values.tree import (
    UNKNOWN,
    Values,
    all_unset,
    is_empty,
    known,
    texts_in,
    without,
)

_MADE_UP = "-4f1c9e"


class GuessFailed(BackendError):
    """The read by a guessed id failed. Either the id has another form, or the backend is down."""


class Lookup:
    """Use one for each look at the backend: it lists each type only once."""

    def __init__(self, plugin: Plugin, owner: str) -> None:
        self._plugin, self._owner = plugin, owner
        self._listings: dict[str, list[Instance] | BackendError] = {}
        self._listing = anyio.Lock()

    async def find(
        self, finder: Finder, wanted: Wanted, free: Callable[[Instance], bool]
    ) -> Instance | None:
        """The first object found that `free` accepts."""
        ways: list[Callable[[], Awaitable[Instance | None]]] = []
        if finder.listable and not finder.named:
            ways.append(lambda: self._by_tag(finder, free))
        if finder.import_id:
            ways.append(lambda: self.by_id(finder.type, finder.import_id, wanted))
        if not finder.import_id_is_name:
            ways.append(lambda: self._by_config(finder, wanted))
        for way in ways:
            if (found := await way()) and free(found):
                return found
        return None

    async def by_id(self, type_: str, import_id: str, wanted: Wanted) -> Instance | None:
        try:
            stub = await self._plugin.import_stub(type_, import_id)
        except Rejection:
            # Some types cannot be imported, or not by their id. Most can be read all the same.
            # Others refuse to import what does not exist, and only a read says so without an error.
            for way in (self._by_state, self._by_planned_state):
                with suppress(Rejection):
                    return await way(type_, import_id, wanted)
            raise
        return await self._real(stub, wanted)

    async def by_known_state(self, type_: str, wanted: Wanted) -> Instance | None:
        """For `importState`. Its id may be one that every object of the type has."""
        return await self._by_state(type_, wanted.known["id"], wanted) if wanted.known else None

    async def tagged(self, finder: Finder) -> list[Instance]:
        """Every listed object that has this resource's mark."""
        block, ours = self._plugin.schema(finder.type).block, (self._owner, tag_of(finder.address))
        listed = ((each, mark_in(block, each.values)) for each in await self._list(finder.type))
        return [each for each, mark in listed if mark and (mark.owner, mark.tag) == ours]

    def listed_nothing(self, type_: str) -> bool:
        return self._listings.get(type_) == []

    def has_listed(self, type_: str, id_: str) -> bool:
        listing = self._listings.get(type_)
        return isinstance(listing, list) and any(id_of(each) == id_ for each in listing)

    async def contradicts(self, found: Instance, tried: Finder, wanted: Wanted) -> bool:
        """Whether it has a value set that a create with these settings would not have given it."""
        differing = {
            name
            for name, setting in tried.settings.items()
            if found.values.get(name) and digest_of(found.values[name]) != setting
        }
        # The plugin may hold a value in another form. It can say so only while we know the value.
        same = {n for n in differing if digest_of(wanted.config.get(n)) == tried.settings[n]}
        if any(not isinstance(found.values[name], list | dict) for name in differing - same):
            return True
        if not same:
            return False
        try:
            plan = await self._plugin.plan(found.type, found, wanted.config)
        except Rejection:
            return True
        assert plan.planned is not None
        return any(plan.planned.values[n] not in (UNKNOWN, found.values[n]) for n in same)

    async def imports(self, type_: str, id_: str) -> bool:
        try:
            return await self._plugin.import_stub(type_, id_) is not None
        except Rejection:
            return False

    async def is_vacant(self, finder: Finder, wanted: Wanted) -> bool:
        try:
            return await self.find(finder, wanted, lambda _: True) is None
        except GuessFailed:
            return False  # the name is not the id, so it could not find the object later either

    async def is_occupied(self, plan: Plan, wanted: Wanted, *own: Values) -> bool:
        """Whether other values stand where a blind object's write would put its own.

        Many types are read by their settings, whatever their id. The others say gone, or fail.
        """
        assert plan.planned is not None
        schema = self._plugin.schema(plan.planned.type)
        values = known(schema.type, plan.planned.values)
        values |= {"id": _MADE_UP} if "id" in values and not plan.prior else {}
        try:
            found = await self._plugin.read(replace(plan.planned, values=values))
        except BackendError:
            return False
        ours = set(texts_in([values, wanted.config, *own]))
        given = (
            [found.values[n] for n, v in wanted.config.items() if v is not None] if found else []
        )
        return any(text and text not in ours and _MADE_UP not in text for text in texts_in(given))

    async def echoes(self, instance: Instance) -> bool:
        """Whether an object that does not exist reads just the same, so this read shows nothing."""
        naming = {"id", *self._plugin.schema(instance.type).needs}
        values = {
            name: value + _MADE_UP if name in naming and value and isinstance(value, str) else value
            for name, value in instance.values.items()
        }
        try:
            echo = await self._plugin.read(Instance(instance.type, values, instance.private))
        except Rejection:
            return False
        return echo is not None and echo.values == values

    async def completed(self, found: Instance, wanted: Wanted) -> Instance:
        """An import leaves out what cannot be read. Put in what is no reason for a write.

        That is each default of the plugin's own, and each value that only a replace could set.
        What a second read takes away again could be read after all, and does differ.
        """
        if not wanted.config:
            return found
        if wanted.known.get("id") == id_of(found):
            told = replace(found, values={**found.values, **wanted.known})
            found = await self._plugin.read(told) or found
        try:
            plan = await self._plugin.plan(found.type, found, wanted.config)
        except Rejection:
            return found  # the assessment meets this error again, and reports it
        assert plan.planned is not None
        fixed = {at.split("/")[1] for at in plan.requires_replace}
        assumed = {
            name: value
            for name, value in plan.planned.values.items()
            if is_empty(found.values[name])
            and value != found.values[name]
            and value is not UNKNOWN
            and not isinstance(value, list | dict)
            and (wanted.config[name] is None or name in fixed)
        }
        if not assumed:
            return found
        return await self._plugin.read(replace(found, values={**found.values, **assumed})) or found

    async def _by_tag(self, finder: Finder, free: Callable[[Instance], bool]) -> Instance | None:
        for listed in sorted(await self.tagged(finder), key=id_of):
            if free(listed) and (found := await self._plugin.read(listed)):
                return found
        return None

    async def _by_config(self, finder: Finder, wanted: Wanted) -> Instance | None:
        if finder.identity:
            stub = await self._plugin.import_stub(finder.type, finder.identity)
            return await self._real(stub, wanted)
        if finder.listable:
            return await self._by_listed_name(finder, wanted)
        return None if finder.import_id else await self._by_guess(finder, wanted)

    async def _by_guess(self, finder: Finder, wanted: Wanted) -> Instance | None:
        """If the read fails, tell by a made-up id whether the form of the id was at fault."""
        if finder.guess is None:
            return None
        attribute, name = finder.guess
        try:
            found = await self.by_id(finder.type, name, wanted)
            return found if found and found.values[attribute] == name else None
        except Rejection as rejection:
            message = (
                f"looking for a {finder.type} by its {attribute} failed: {rejection}; "
                f"if its {attribute} is not its id, give importId"
            )
        try:
            await self.by_id(finder.type, name + _MADE_UP, wanted)
        except Rejection as control:
            if _MADE_UP not in str(control):
                raise GuessFailed(control.reason, message) from None
            # Quoted in a URL, the id was good enough for a request. Otherwise it was refused.
            if not re.search(rf"://\S*{_MADE_UP}", str(control)):
                return None
        raise Rejection(message)

    async def _by_listed_name(self, finder: Finder, wanted: Wanted) -> Instance | None:
        """A create may overwrite a namesake, unless the two differ in a field that is fixed."""
        name = wanted.config.get("name")
        for listed in await self._list(finder.type) if name else ():
            if listed.values["name"] == name and (found := await self._plugin.read(listed)):
                plan = await self._plugin.plan(finder.type, found, wanted.config)
                if not plan.requires_replace:
                    return found
        return None

    async def _by_state(self, type_: str, id_: str, wanted: Wanted) -> Instance | None:
        """Read a state that is made up of the config and the id."""
        schema = self._plugin.schema(type_)
        values = propose(schema.block, None, wanted.config or all_unset(schema.block))
        public = without(schema.block, values, lambda attribute: attribute.sensitive)
        told = wanted.known if wanted.known.get("id") == id_ else {}
        found = await self._plugin.read(Instance(type_, {**public, **told, "id": id_}))
        emptied = found and any(is_empty(found.values[n]) and public[n] for n in schema.needs)
        return None if emptied else found

    async def _by_planned_state(self, type_: str, id_: str, wanted: Wanted) -> None:
        """Read what a create would leave. That can show absence, but it is no state to adopt."""
        refusal = Rejection(f"{type_} {id_} cannot be imported")
        if not (wanted.config and is_name(id_, wanted.config)):
            raise refusal
        plan = await self._plugin.plan(type_, None, wanted.config)
        assert plan.planned is not None
        values = known(self._plugin.schema(type_).type, plan.planned.values)
        # Without an id, many plugins call anything gone.
        values |= {"id": id_} if "id" in values else {}
        if await self._plugin.read(replace(plan.planned, values=values)):
            raise refusal

    async def _real(self, stub: Instance | None, wanted: Wanted) -> Instance | None:
        """Some types, such as `vault_policy`, read what does not exist as an empty object."""
        found = stub and await self._plugin.read(stub)
        if found is None:
            return None
        schema = self._plugin.schema(found.type)
        if any(is_empty(found.values[name]) for name in schema.needs):
            return None if await self.echoes(found) else found
        missing = {n: v for n, v in wanted.config.items() if v and is_empty(found.values[n])}
        occupied = any(
            value and value != wanted.config.get(name)
            for name, value in found.values.items()
            if wanted.config.get(name) is not None or not schema.block[name].computed
        )
        if occupied or not (missing and await self.echoes(found)):
            return found
        # A type that reads nothing at all echoes too, but takes away nothing that it is given.
        filled = without(schema.block, {**found.values, **missing}, lambda it: it.write_only)
        again = await self._plugin.read(replace(found, values=filled))
        wiped = again and any(filled[name] and is_empty(again.values[name]) for name in missing)
        return None if wiped else found

    async def _list(self, type_: str) -> list[Instance]:
        async with self._listing:
            if type_ not in self._listings:
                try:
                    self._listings[type_] = await self._plugin.list_all(type_)
                except BackendError as error:
                    self._listings[type_] = error
        listing = self._listings[type_]
        if isinstance(listing, BackendError):
            raise BackendError(listing.reason, f"listing each {type_} failed: {listing}")
        return listing
