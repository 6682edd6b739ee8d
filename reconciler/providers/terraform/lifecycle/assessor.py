"""Answers `assess`: the plugin validates the config and plans, and nothing is changed."""

from collections.abc import Collection
from typing import Any

from reconciler.providers import (
    Assessment,
    Content,
    Difference,
    Equal,
    Invalid,
    Key,
    Loss,
    Put,
    Replace,
    SpecError,
    Update,
)
from reconciler.providers.support.terraform import loses_data
from reconciler.providers.terraform.lifecycle.definition import Definition, findability
from reconciler.providers.terraform.lifecycle.live import Live
from reconciler.providers.terraform.lifecycle.lookup import GuessFailed, Lookup
from reconciler.providers.terraform.lifecycle.memo import Attempt, Finder, Memo
from reconciler.providers.terraform.lifecycle.planner import Planner, Proposal, ignored_attributes
from reconciler.providers.terraform.lifecycle.storage import Storage, Wanted, entries
from reconciler.providers.terraform.plugin.diagnostics import Rejection
from reconciler.providers.terraform.plugin.protocol import Plugin
from reconciler.providers.terraform.values.differences import differences, masked
from reconciler.providers.terraform.values.instance import id_of
from reconciler.providers.terraform.values.redaction import is_sensitive, sensitive_values
from reconciler.providers.terraform.values.schema import Attribute, Block
from reconciler.providers.terraform.values.tree import (
    UNKNOWN,
    Values,
    all_unset,
    map_nested,
    texts_in,
)


class Assessor:
    def __init__(self, plugin: Plugin, storage: Storage, planner: Planner, owner: str) -> None:
        self._plugin, self._storage, self._planner, self._owner = plugin, storage, planner, owner

    async def assess(self, put: Put[Definition, Live]) -> Assessment:
        resource = put.target.body
        if resource.invalid:
            return resource.invalid
        assert resource.finder is not None
        type_ = resource.spec.type
        block, wanted = self._plugin.schema(type_).block, Wanted.of(put.target, type_)
        try:
            _refuse_generated_secrets(type_, block, wanted, ignored_attributes(block, put.ignore))
            warnings = await self._plugin.validate(type_, wanted.config)
            notes = (findability(resource.finder), *warnings)
            if put.live is None:
                return await self._create(put, resource.finder, wanted, notes)
            return await self._compare(put, put.live.body, wanted, (*notes, *put.live.body.notes))
        except SpecError as error:
            return Invalid("InvalidSpec", str(error), error.pointer)
        except Rejection as rejection:
            return Invalid("InvalidSpec", str(rejection), rejection.spec_pointer)

    async def _create(
        self, put: Put[Definition, Live], finder: Finder, wanted: Wanted, notes: tuple[str, ...]
    ) -> Update:
        block = self._plugin.schema(finder.type).block
        plan = await self._planner.create(finder.type, wanted, put.mark)
        diff = differences(block, all_unset(block), wanted.config, wanted.secret)
        # What stands where we have had an object is what our own delete has left.
        unseen = finder.blind and Memo.load(put.memo).stored is None
        return Update(
            (Difference("type", None, finder.type), *diff),
            notes=notes,
            claims=Attempt(finder=finder, creates=True).claim(),
            blind=finder.blind,
            nameless=finder.blind and not _requires_text(block, wanted.config),
            overwrites=unseen and await Lookup(self._plugin, self._owner).is_occupied(plan, wanted),
        )

    async def _compare(
        self, put: Put[Definition, Live], live: Live, wanted: Wanted, notes: tuple[str, ...]
    ) -> Assessment:
        assert put.live is not None
        type_ = put.target.body.spec.type
        if live.instance.type != type_:
            diff: tuple[Difference, ...] = (Difference("type", live.instance.type, type_),)
            return await self._replace(put, wanted, diff, "its type has changed", notes)
        proposal = await self._planner.update(live, wanted, put.ignore, put.live.mark)
        diff = self._differences(proposal, live, wanted)
        if live.taint:
            cause = f"its create failed half-way ({live.taint}); to keep it as it is, import it"
            return await self._replace(put, wanted, diff, cause, notes)
        if proposal.forcing:
            cause = f"{', '.join(proposal.forcing)} cannot be changed in place"
            return await self._replace(put, wanted, diff, cause, notes)
        if proposal.changed or live.distrust:
            claims = await self._new_name(put, wanted) if live.renamed else {}
            losses = self._losses(put.key, live, proposal)
            hazard = live.distrust or await self._overwrites(put, proposal, wanted)
            return Update(diff, hazard=hazard, notes=notes, claims=claims, losses=losses)
        for name in proposal.unsent:
            if name in live.hashes:
                message = "has changed, but the plugin writes it only when its version changes too"
                raise SpecError(f"/config/{name}", message)
        ignored = ignored_attributes(self._plugin.schema(type_).block, put.ignore)
        if lingering := [name for name in live.lingering if name not in ignored]:
            hazard = (
                f"the plugin does not show that the former {', '.join(lingering)} is gone; "
                "declare a new one, or remove it by hand and approve"
            )
            diff = tuple(masked(name, True, None) for name in lingering)
            return Update(diff, hazard=hazard, notes=notes)
        unverified = (
            f"{name} is write-only, and was not written by us" for name in proposal.unsent
        )
        return Equal((*notes, *unverified))

    async def _overwrites(
        self, put: Put[Definition, Live], proposal: Proposal, wanted: Wanted
    ) -> str:
        """An update of a blind object may point it at another place, as a new key's path does."""
        assert put.live is not None and put.target.body.finder is not None
        lookup, own = Lookup(self._plugin, self._owner), put.live.body.instance.values
        if put.target.body.finder.blind and await lookup.is_occupied(proposal.plan, wanted, own):
            return "it would overwrite values that it has not had so far, and that are not ours"
        return ""

    def _losses(self, key: Key, live: Live, proposal: Proposal) -> tuple[Loss, ...]:
        """What an edit drops. A repair drops only what was added by hand, and never waits."""
        block, planned = self._plugin.schema(live.instance.type).block, proposal.plan.planned
        assert planned is not None
        return tuple(
            Loss(f"{key}/{name}", Content.DATA)
            for name, declared in (live.memo.stored.declared if live.memo.stored else {}).items()
            if name in proposal.changed and planned.values[name] is not UNKNOWN
            if loses_data(
                declared,
                entries(block, name, planned.values),
                generated=_holds_generated(block[name], live.instance.values[name]),
            )
        )

    async def _new_name(self, put: Put[Definition, Live], wanted: Wanted) -> dict[str, str]:
        """Claim it only while it is vacant, so that after a lost reply it leads to no stranger."""
        assert put.target.body.finder is not None
        finder = put.target.body.finder.model_copy(update={"listable": False})
        vacant = await Lookup(self._plugin, self._owner).is_vacant(finder, wanted)
        return Attempt(finder=finder, creates=False).claim() if vacant else {}

    def _differences(
        self, proposal: Proposal, live: Live, wanted: Wanted
    ) -> tuple[Difference, ...]:
        plan, block = proposal.plan, self._plugin.schema(live.instance.type).block
        assert plan.prior is not None and plan.planned is not None
        if not proposal.changed:
            return ()
        # An unflagged attribute that quotes a secret is as secret as the one that it quotes.
        planned = self._storage.seal(plan.planned, wanted, live.hashes).values
        prior = self._storage.seal(plan.prior, wanted, live.hashes).values
        secret = {*wanted.secret, *live.hashes}
        secret |= {n for n in block if planned[n] != plan.planned.values[n]}
        secret |= {n for n in block if prior[n] != plan.prior.values[n]}
        versions = (f"{name}_version" for name in proposal.unsent)
        before = plan.prior.values | {n: live.instance.values[n] for n in versions if n in block}
        written = (masked(name, name in live.hashes or None, True) for name in proposal.unsent)
        return (*differences(block, before, plan.planned.values, secret), *written)

    async def _replace(
        self,
        put: Put[Definition, Live],
        wanted: Wanted,
        diff: tuple[Difference, ...],
        cause: str,
        notes: tuple[str, ...],
    ) -> Assessment:
        """Only if the new object is valid, and would not overwrite another."""
        finder = put.target.body.finder
        assert finder is not None and put.live is not None
        await self._planner.create(finder.type, wanted, put.mark)
        own = (put.live.body.instance.type, id_of(put.live.body.instance))
        by_name = finder.model_copy(update={"listable": False})
        try:
            lookup = Lookup(self._plugin, self._owner)
            other = await lookup.find(by_name, wanted, lambda it: (it.type, id_of(it)) != own)
        except GuessFailed:
            other = None  # the backend has just answered, so the guess was wrong
        if other:
            message = f"its replacement would be {other.type} {id_of(other)}, which exists already"
            return Invalid("Exists", f"{message}; to manage that one instead, import it")
        return Replace(diff, cause, notes, claims=Attempt(finder=finder, creates=True).claim())


def _requires_text(block: Block, config: Values) -> bool:
    """Whether the config has a required text, at any depth, that could name the object."""
    found = [a.required and a.type == "string" and not is_sensitive(a) for a in block.values()]
    for name, attribute in block.items():
        map_nested(attribute, config[name], lambda b, v: found.append(_requires_text(b, v)))
    return any(found)


def _holds_generated(attribute: Attribute, value: Any) -> bool:
    """Whether one of its blocks has a text that only the backend can set, such as an id."""
    found: list[Any] = []

    def collect(block: Block, item: Values) -> None:
        found.extend(item[name] for name, each in block.items() if not each.settable)

    map_nested(attribute, value, collect)
    return any(texts_in(found))


def generated_secrets(block: Block, config: Values) -> list[str]:
    """Secrets that the plugin makes up. Where one is given, the others are taken to repeat it."""
    if any(sensitive_values(attribute, config[name]) for name, attribute in block.items()):
        return []
    return sorted(name for name, each in block.items() if each.sensitive and each.computed)


def _refuse_generated_secrets(
    type_: str, block: Block, wanted: Wanted, ignored: Collection[str]
) -> None:
    if lost := [name for name in generated_secrets(block, wanted.config) if name not in ignored]:
        message = (
            f"{type_} generates a secret ({', '.join(lost)}), which would be lost, since no "
            "secret is stored; make it elsewhere, and pass it in with fromEnv or fromFile"
        )
        raise SpecError("/type", message)
