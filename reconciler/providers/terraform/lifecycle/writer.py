"""Carries out one step. A plugin's errors have no codes, so a failed apply is always in doubt."""

from collections.abc import Mapping

import anyio

from reconciler.model.value import replace
from reconciler.providers import (
    BackendError,
    Context,
    Delete,
    Done,
    InDoubt,
    Outcome,
    Outdated,
    Put,
    Receipt,
    Refused,
    Release,
    SpecError,
    Step,
)
from reconciler.providers.support.terraform import TAG_ATTRIBUTES
from reconciler.providers.terraform.lifecycle.definition import Definition
from reconciler.providers.terraform.lifecycle.live import Live
from reconciler.providers.terraform.lifecycle.memo import REMOVED, Memo, Wrote, physical_id
from reconciler.providers.terraform.lifecycle.planner import Planner, ignored_attributes
from reconciler.providers.terraform.lifecycle.storage import Storage, Wanted
from reconciler.providers.terraform.lifecycle.twins import with_former
from reconciler.providers.terraform.plugin.diagnostics import Rejection
from reconciler.providers.terraform.plugin.protocol import Plan, Plugin
from reconciler.providers.terraform.values.instance import Instance, outlasts_delete
from reconciler.providers.terraform.values.redaction import hash_secret, is_sensitive
from reconciler.providers.terraform.values.tags import without_mark
from reconciler.providers.terraform.values.tree import UNKNOWN, without

_PARALLEL_APPLIES = 32


class Writer:
    def __init__(
        self, plugin: Plugin, storage: Storage, planner: Planner, context: Context
    ) -> None:
        self._plugin, self._storage, self._planner = plugin, storage, planner
        self._context = context
        self._slots = anyio.Semaphore(_PARALLEL_APPLIES)

    async def write(self, step: Step[Definition, Live]) -> Outcome:
        try:
            async with self._slots:
                await self._plugin.host.ready()
                match step:
                    case Put(live=None):
                        return await self._create(step)
                    case Put():
                        return await self._update(step)
                    case Delete():
                        return await self._delete(step)
                    case Release():
                        return await self._release(step.live.body.instance)
        # `_apply` lets out only what was raised before the write was sent.
        except (Rejection, SpecError) as error:
            return Refused("PluginError", str(error))
        except BackendError as error:
            return Refused(error.reason, str(error), transient=True)

    async def _create(self, put: Put[Definition, Live]) -> Outcome:
        type_, memo = put.target.body.spec.type, Memo.load(put.memo)
        wanted, twins = Wanted.of(put.target, type_), memo.twins
        if memo.stored and memo.wrote is not Wrote.DELETE:
            former = await self._storage.restore(
                memo.stored, Wanted.of(put.target, memo.stored.type)
            )
            if await self._plugin.read(former):
                return Outdated("it has reappeared")
            twins = with_former(twins, memo.stored)
        made, error = await self._apply(await self._planner.create(type_, wanted, put.mark))
        if made is None:
            error = error or "the plugin created nothing"
            return InDoubt(error, Receipt(memo=replace(memo, error=error).dump()))
        news = Memo(wrote=Wrote.CREATE, error=error, tainted=bool(error), twins=twins)
        hashes = await self._storage.hashes({}, wanted, wanted.secret)
        receipt = self._receipt(put, made, hashes, news)
        return InDoubt(error, receipt) if error else Done(receipt=receipt)

    async def _update(self, put: Put[Definition, Live]) -> Outcome:
        assert put.live is not None
        live, type_ = put.live.body, put.live.body.instance.type
        wanted, marking = Wanted.of(put.target, type_), put.live.markable
        mark = put.mark if marking else put.live.mark
        proposal = await self._planner.update(live, wanted, put.ignore, mark)
        if proposal.forcing and marking:  # a tag is not worth a replace
            marking = False
            proposal = await self._planner.update(live, wanted, put.ignore, put.live.mark)
        if proposal.forcing:
            return Outdated()
        news = replace(live.memo, wrote=Wrote.UPDATE, error="", tainted=False, unmarked=not marking)
        if not proposal.changed:
            # A person has said that these are gone, unless they are ignored.
            hashes = {name: h for name, h in live.hashes.items() if name not in live.lingering}
            return Done(receipt=self._receipt(put, live.instance, hashes, news))
        after, error = await self._apply(proposal.plan)
        if after is None or error:
            # Whether a secret was written is now unknown, so it is written again either way.
            doubtful = {*proposal.changed, *proposal.unsent}
            hashes = {name: "$" if name in doubtful else h for name, h in live.hashes.items()}
            stored = self._storage.seal(live.instance, wanted, hashes, live.memo.stored)
            memo = replace(live.memo, stored=stored)
            receipt = Receipt(memo=memo.dump()) if Memo.load(put.memo).stored else None
            return InDoubt(error or "the plugin says that the update removed it", receipt)
        block = self._plugin.schema(type_).block
        written = block.keys() - ignored_attributes(block, put.ignore)
        hashes = await self._storage.hashes(live.hashes, wanted, written)
        # A secret that takes another's place, as `password_wo` does, overwrites it.
        if hashes.keys() <= live.hashes.keys():
            removed = (live.hashes.keys() - hashes.keys()) & block.keys()
            hashes |= {name: REMOVED for name in removed if is_sensitive(block[name])}
        return Done(receipt=self._receipt(put, after, hashes, news))

    async def _delete(self, delete: Delete[Live]) -> Outcome:
        instance, memo = delete.live.body.instance, delete.live.body.memo
        if delete.live.mark and outlasts_delete(instance):
            outcome = await self._release(instance)
            if not isinstance(outcome, Done):
                return outcome
        before = await hash_secret(instance.values, delete.key)
        left, error = await self._apply(await self._plugin.plan(instance.type, instance, None))
        if left or error:
            message = error or "the plugin did not delete it"
            return InDoubt(message, Receipt(memo=replace(memo, wrote=Wrote.TRIED_DELETE).dump()))
        memo = replace(memo, wrote=Wrote.DELETE, before_delete=before)
        return Done(receipt=Receipt(memo=memo.dump()))

    async def _release(self, instance: Instance) -> Outcome:
        """The manifest is gone, so the config is made from the state."""
        block = self._plugin.schema(instance.type).block
        config = without(block, instance.values, lambda attribute: attribute.computed)
        config["tags"] = without_mark(block, instance.values)["tags"]
        plan = await self._plugin.plan(instance.type, instance, config)
        assert plan.planned is not None
        others = sorted(
            name
            for name, value in plan.planned.values.items()
            if name not in TAG_ATTRIBUTES and value not in (UNKNOWN, instance.values[name])
        )
        if others or plan.requires_replace:
            message = (
                f"removing our tag would also change {', '.join(others) or 'its id'}; "
                "remove the tag by hand"
            )
            return Refused("PluginError", message)
        _, error = await self._apply(plan)
        return InDoubt(error) if error else Done()

    async def _apply(self, plan: Plan) -> tuple[Instance | None, str]:
        try:
            return await self._plugin.apply(plan)
        except BackendError as failure:
            if not failure.sent:
                raise
            return None, self._context.secrets.scrub(str(failure))

    def _receipt(
        self,
        put: Put[Definition, Live],
        instance: Instance,
        hashes: Mapping[str, str],
        news: Memo,
    ) -> Receipt:
        """The canary's baseline is taken anew, as our own write may have changed its value."""
        wanted = Wanted.of(put.target, instance.type)
        stored = self._storage.seal(instance, wanted, hashes, news.stored)
        ids = (physical_id(stored.type, stored.id or put.key),)
        return Receipt(ids, replace(news, stored=stored, canary="").dump())
