"""Keeps a delete from taking an object that another row stands for too.

A create can land on what exists, and so give a second row the same id. Equal ids alone do not show
that: every `consul_keys` has the id `consul`, and a name can repeat in another region.
"""

from enum import Enum, auto

from reconciler.providers.support.terraform import TAG_ATTRIBUTES
from reconciler.providers.terraform.lifecycle.memo import physical_id
from reconciler.providers.terraform.lifecycle.reader import Reader
from reconciler.providers.terraform.lifecycle.storage import Storage
from reconciler.providers.terraform.lifecycle.subject import Subject
from reconciler.providers.terraform.plugin.protocol import Plugin
from reconciler.providers.terraform.values.ids import naming_attributes
from reconciler.providers.terraform.values.instance import Instance, id_of
from reconciler.providers.terraform.values.redaction import is_sensitive
from reconciler.providers.terraform.values.tree import is_empty


class _Relation(Enum):
    SAME = auto()
    UNSURE = auto()
    DISTINCT = auto()


class Namesakes:
    def __init__(self, plugin: Plugin, storage: Storage, reader: Reader) -> None:
        self._plugin, self._storage, self._reader = plugin, storage, reader

    async def has_passed_on(self, key: str, instance: Instance) -> bool:
        """Whether a declared resource has this very object, so that this row can be dropped."""
        for other in self._of(key, instance):
            if other.probe.target and await self._relation(instance, other) is _Relation.SAME:
                return True
        return False

    async def hazard(self, key: str, instance: Instance) -> str:
        for other in self._of(key, instance):
            if await self._relation(instance, other) is not _Relation.DISTINCT:
                return (
                    f"{other.address} has the same id, {id_of(instance)}, and may be the same "
                    "object; if it is, `forget` this one instead"
                )
        return ""

    def _of(self, key: str, instance: Instance) -> list[Subject]:
        return self._reader.names.holders(physical_id(instance.type, id_of(instance)), key)

    async def _relation(self, one: Instance, row: Subject) -> _Relation:
        """Two fresh reads of one object differ only in what the plugin does not read."""
        assert row.held is not None
        other = await self._plugin.read(await self._storage.restore(row.held))
        if other and not self._differences(one, other):
            return _Relation.SAME
        return _Relation.UNSURE if await self._id_tells(one) else _Relation.DISTINCT

    def _differences(self, one: Instance, other: Instance) -> list[str]:
        """In what could say where an object is."""
        return [
            name
            for name, attribute in self._plugin.schema(one.type).block.items()
            if one.values[name] != other.values[name]
            and not (is_empty(one.values[name]) and is_empty(other.values[name]))
            and not (attribute.type == "bool" or is_sensitive(attribute) or name in TAG_ATTRIBUTES)
        ]

    async def _id_tells(self, instance: Instance) -> bool:
        """An id that is equal by design is made of no setting, and nothing is imported by it."""
        id_ = id_of(instance)
        named = bool(naming_attributes(id_, instance.values))
        return named or await self._reader.lookup.imports(instance.type, id_)
