"""Turns a plugin's state into what may be stored, and back with the manifest's secrets."""

from collections.abc import Collection, Mapping

from reconciler.model import pointer
from reconciler.model.value import Value, field
from reconciler.providers import Context, Target
from reconciler.providers.support.terraform import entries_in
from reconciler.providers.terraform.lifecycle.definition import Definition, secret_attributes
from reconciler.providers.terraform.lifecycle.memo import Stored
from reconciler.providers.terraform.plugin.protocol import Plugin
from reconciler.providers.terraform.values import redaction
from reconciler.providers.terraform.values.ids import is_part_of
from reconciler.providers.terraform.values.instance import Instance, id_of
from reconciler.providers.terraform.values.schema import Block
from reconciler.providers.terraform.values.tree import Values, is_empty, texts_in, without

# Stands for a secret that is no longer declared, and that cannot be read.
FORMER_SECRET = "(former secret)"


class Wanted(Value):
    """A resource's config, as far as it concerns an object of one type. It may be empty."""

    config: Values
    secret: Collection[str] = ()
    """The attributes that hold a secret."""
    address: str = ""
    known: Values = field(default_factory=dict)
    """What a state file knew of the object to adopt."""
    definition: Definition | None = None

    @classmethod
    def of(cls, target: Target[Definition] | None, type_: str) -> "Wanted":
        if not (target and target.body.config and target.body.finder):
            return NOTHING
        if target.body.spec.type != type_:
            return NOTHING
        body, secret = target.body, secret_attributes(target)
        assert body.config and body.finder
        return cls(body.config, secret, body.finder.address, body.known or {}, body)

    def in_clear(self, name: str) -> set[str]:
        """The values within an attribute that the manifest spells out, as text."""
        if self.definition is None:
            return set()
        given = self.definition.spec.config.get(name)
        return set(redaction.leaves(given, pointer.join(["config", name]), self.definition.fed))


NOTHING = Wanted({})


class Storage:
    def __init__(self, plugin: Plugin, context: Context) -> None:
        self._plugin, self._context = plugin, context

    async def restore(self, stored: Stored, wanted: Wanted = NOTHING) -> Instance:
        """The state for the next call. A secret that has not changed is put back into it.

        One that has changed stays null, so the plugin plans to write it.
        """
        values, block = stored.values, self._plugin.schema(stored.type).block
        if stored.plugin != self._build:
            values = await self._plugin.upgrade(stored.type, stored.schema_version, values)
        if unchanged := await self.unchanged(stored.hashes, wanted):
            in_state = without(block, wanted.config, lambda attribute: attribute.write_only)
            values = {**values, **{name: in_state[name] for name in unchanged}}
        same_shape = stored.identity_version == self._identity_version(stored.type)
        return Instance(
            stored.type, values, stored.private, stored.identity if same_shape else None
        )

    async def lacking(self, stored: Stored, wanted: Wanted) -> list[str]:
        """Ordinary attributes that a secret fed, and that `restore` cannot put back.

        One of them may say where the object is, so that the plugin looks in the wrong place.
        """
        block = self._plugin.schema(stored.type).block
        lost = (stored.hashes.keys() & block.keys()) - await self.unchanged(stored.hashes, wanted)
        ordinary = (name for name in lost if not redaction.is_sensitive(block[name]))
        return sorted(n for n in ordinary if n in stored.partial or is_empty(stored.values.get(n)))

    async def unchanged(self, hashes: Mapping[str, str], wanted: Wanted) -> set[str]:
        """The attributes whose value in the config is the one that was hashed."""
        return {
            name
            for name, stored in hashes.items()
            if wanted.config.get(name) is not None
            and await redaction.matches(wanted.config[name], stored)
        }

    async def hashes(
        self, old: Mapping[str, str], wanted: Wanted, equal: Collection[str]
    ) -> dict[str, str]:
        """`old`, brought up to date for the attributes that are known to equal the config."""
        hashes = {name: stored for name, stored in old.items() if name not in equal}
        unchanged = await self.unchanged(old, wanted)
        for name in set(equal) & set(wanted.secret):
            if name in unchanged:
                hashes[name] = old[name]
            elif wanted.config.get(name) is not None:
                label = f"{wanted.address} {name}"
                hashes[name] = await redaction.hash_secret(wanted.config[name], label)
        return dict(sorted(hashes.items()))

    def seal(
        self,
        instance: Instance,
        wanted: Wanted,
        hashes: Mapping[str, str],
        former: Stored | None = None,
    ) -> Stored:
        """`former` is how the same object was last stored, which tells what else is no secret."""
        schema = self._plugin.schema(instance.type)
        texts: set[str] = set()
        withheld = set()
        for name in {*wanted.secret, *hashes} & schema.block.keys():
            # Such a value is stored in the id anyway, and the plugin needs it to find the object.
            in_id = is_part_of(id_of(instance), instance.values[name])
            if in_id and not redaction.is_sensitive(schema.block[name]):
                continue
            value = wanted.config.get(name)
            flagged = set(texts_in(redaction.sensitive_values(schema.block[name], value)))
            fed = {text for text in texts_in(value) if self._context.secrets.scrub(text) != text}
            texts |= flagged | fed
            if fed - flagged or not flagged:
                withheld.add(name)
        values = redaction.redact(schema.block, instance.values, withheld, texts, wanted.config)
        # The rest of a block says what to read and to delete, such as the path beside a value.
        partial = sorted(name for name in withheld if not isinstance(schema.block[name].type, str))
        public = without(schema.block, instance.values, redaction.is_sensitive) if partial else {}
        for name in partial:
            kept = redaction.leaves(former.values.get(name)) if former else ()
            clear = {*wanted.in_clear(name), *kept} - texts
            values[name] = redaction.only(schema.block[name].type, public[name], clear)
        same_id = former is not None and former.id == id_of(instance)
        return Stored(
            type=instance.type,
            id=id_of(instance),
            values=values,
            schema_version=schema.version,
            plugin=self._build,
            private=redaction.redact_private(instance.private, texts),
            identity=instance.identity,
            identity_version=self._identity_version(instance.type),
            hashes=dict(hashes),
            partial=tuple(partial),
            secret_id=bool(former and same_id and former.secret_id)
            or redaction.id_is_secret(schema.block, instance.values, withheld, texts),
            declared=_declared(schema.block, instance.values, wanted.config, former),
        )

    @property
    def _build(self) -> str:
        return self._plugin.host.sha256[:16]

    def _identity_version(self, type_: str) -> int:
        schema = self._plugin.catalog.identity(type_)
        return schema.version if schema else 0


def entries(block: Block, name: str, values: Values) -> int:
    """The keys of a map, or the repeated blocks. An object's attributes are neither."""
    counts = block[name].type == "string" or block[name].type[0] in ("map", "list", "set")
    return entries_in(name, values.get(name)) if counts else 0


def _declared(block: Block, live: Values, config: Values, former: Stored | None) -> dict[str, int]:
    """What an edit has taken out of the config counts for as long as the object has it."""
    earlier = former.declared if former else {}
    given = {name: max(entries(block, name, config), earlier.get(name, 0)) for name in block}
    counts = {name: min(count, entries(block, name, live)) for name, count in given.items()}
    if former:  # A secret that the plugin does not read back has what we last wrote.
        unseen = (name for name in former.hashes if live.get(name) is None)
        counts |= {name: earlier[name] for name in unseen if name in earlier and name in block}
    return {name: count for name, count in sorted(counts.items()) if count}
