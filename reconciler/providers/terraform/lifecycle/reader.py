"""Reads one object: by its stored state if it has one, and otherwise by looking for it."""

from reconciler.model.value import Value, replace
from reconciler.providers import BackendError
from reconciler.providers.terraform.lifecycle.lookup import GuessFailed, Lookup
from reconciler.providers.terraform.lifecycle.memo import Attempt, Stored, Wrote, physical_id
from reconciler.providers.terraform.lifecycle.names import Names, belongs_to
from reconciler.providers.terraform.lifecycle.storage import FORMER_SECRET, Storage
from reconciler.providers.terraform.lifecycle.subject import Subject
from reconciler.providers.terraform.plugin.diagnostics import Rejection
from reconciler.providers.terraform.plugin.protocol import Plugin
from reconciler.providers.terraform.values.instance import Instance, id_of, outlasts_delete
from reconciler.providers.terraform.values.redaction import matches
from reconciler.providers.terraform.values.tree import is_empty


class Sighting(Value):
    instance: Instance
    before: Instance | None = None
    """The stored state that it was read by. None if it was looked up."""
    settles_create: bool = False
    """It is taken for what our create in doubt made, or our update in doubt renamed."""


class Reader:
    """Use one for each look at the backend. None is always the plugin's word, and no proof."""

    def __init__(self, plugin: Plugin, storage: Storage, names: Names, owner: str) -> None:
        self.lookup, self.names = Lookup(plugin, owner), names
        self._plugin, self._storage = plugin, storage

    async def read(self, subject: Subject) -> Sighting | None:
        if subject.probe.import_id:
            return await self._look_for(subject)
        if stored := subject.memo.stored:
            self._require_type(stored.type)
            before = await self._storage.restore(stored, subject.wanted(stored.type))
            current = await self._plugin.read(before)
            if current and not await self._is_remnant(subject, current):
                return Sighting(current, before)
        for attempt in subject.attempts:
            if found := await self.made_by(attempt, subject):
                wanted = subject.wanted(found.type)
                return Sighting(await self.lookup.completed(found, wanted), settles_create=True)
        if stored and subject.being_deleted and not subject.create_in_doubt:
            return None
        return await self._look_for(subject)

    async def made_by(self, attempt: Attempt, subject: Subject) -> Instance | None:
        """The object that a create or a rename in doubt has left under the name that it claims."""
        finder, wanted = attempt.finder, subject.wanted(attempt.finder.type)
        self._require_type(finder.type)

        def is_free(found: Instance) -> bool:
            return not self.names.holders(_name(found), subject.key)

        try:
            found = await self.lookup.find(finder, wanted, is_free)
        except GuessFailed:
            if finder.named or not attempt.creates:
                raise
            return None  # a blind create that is not found stays in doubt
        # A create may have failed because a stranger's object, which read as gone, has the name.
        failed = attempt.creates and subject.memo.error
        tried = finder if finder.settings else subject.finder or finder
        if found and failed and await self.lookup.contradicts(found, tried, wanted):
            return None
        return found

    async def lacking(self, subject: Subject) -> list[str]:
        stored = subject.memo.stored
        return await self._storage.lacking(stored, subject.wanted(stored.type)) if stored else []

    async def shows_removal(self, instance: Instance, name: str) -> bool:
        """Whether a read takes a made-up secret away. A plugin that cannot tell repeats it."""
        attribute = self._plugin.schema(instance.type).block[name]
        if attribute.write_only or attribute.type != "string":
            return False
        told = replace(instance, values={**instance.values, name: FORMER_SECRET})
        try:
            again = await self._plugin.read(told)
        except Rejection:
            return False
        return again is not None and is_empty(again.values[name])

    async def exists(self, stored: Stored) -> bool:
        self._require_type(stored.type)
        return await self._plugin.read(await self._storage.restore(stored)) is not None

    async def _look_for(self, subject: Subject) -> Sighting | None:
        """By what the manifest says now."""
        if (finder := subject.finder) is None:
            return None
        self._require_type(finder.type)
        wanted = subject.wanted(finder.type)
        if subject.probe.import_id:
            found = await self.lookup.by_id(finder.type, subject.probe.import_id, wanted)
        else:
            if subject.memo.stored or subject.attempts:
                wanted = replace(wanted, known={})  # that was of the object which was adopted
            elif not finder.import_id and (
                found := await self.lookup.by_known_state(finder.type, wanted)
            ):
                return Sighting(await self.lookup.completed(found, wanted))
            found = await self.lookup.find(finder, wanted, lambda it: self._is_free(subject, it))
            if found and subject.probe.target:
                await self._require_unclaimed(subject, found)
        if found is None:
            return None
        # The manifest may have gained the importId that a blind create lacked.
        blind = (a.finder for a in subject.attempts if a.creates and a.finder.blind)
        tried = next((each for each in blind if each.type == found.type), None)
        settles = tried is not None and not await self.lookup.contradicts(found, tried, wanted)
        return Sighting(await self.lookup.completed(found, wanted), settles_create=settles)

    def _is_free(self, subject: Subject, found: Instance) -> bool:
        """Not while the resource's previous object, which has the same tag, waits to be deleted."""
        holders = {row.address for row in self.names.holders(_name(found), subject.key)}
        if subject.probe.target and (others := holders - {subject.address}):
            raise BackendError("DuplicateKey", belongs_to(_name(found), others))
        return not holders

    async def _require_unclaimed(self, subject: Subject, found: Instance) -> None:
        """What stands under a name in doubt is that row's, unless it has another object."""
        assert subject.finder is not None
        for name in {_name(found), subject.finder.name}:
            for row in self.names.claimants(name, subject.key):
                if not (row.held and await self.exists(row.held)):
                    raise BackendError("DuplicateKey", belongs_to(name, [row.address]))

    async def _is_remnant(self, subject: Subject, current: Instance) -> bool:
        """After our delete. It only resets or flags some types, and some never read as gone."""
        if subject.memo.wrote is not Wrote.DELETE:
            return False
        untouched = await matches(current.values, subject.memo.before_delete)
        return not untouched or outlasts_delete(current) or await self.lookup.echoes(current)

    def _require_type(self, type_: str) -> None:
        if type_ not in self._plugin.catalog.resource_types:
            raise BackendError("PluginError", f"this plugin has no resource type {type_}")


def _name(instance: Instance) -> str:
    return physical_id(instance.type, id_of(instance))
