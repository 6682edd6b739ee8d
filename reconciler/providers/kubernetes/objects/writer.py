"""Writes, each conditional on what was observed, and how each of them ended."""

from collections.abc import Sequence
from contextlib import suppress
from typing import TypeAlias

import anyio

from reconciler.model.value import replace
from reconciler.providers import (
    BackendError,
    Delete,
    Done,
    Outcome,
    Outdated,
    Put,
    Receipt,
    Refused,
    Release,
    Step,
)
from reconciler.providers.kubernetes.client import keys
from reconciler.providers.kubernetes.client.api import DEFINITIONS, Api, ApiError, ApiResource
from reconciler.providers.kubernetes.client.catalog import Catalog
from reconciler.providers.kubernetes.client.fan_out import fan_out
from reconciler.providers.kubernetes.client.keys import Object, ObjectKind, Ref
from reconciler.providers.kubernetes.client.refusals import immutable_fields, refusal, undecided
from reconciler.providers.kubernetes.objects import job_runs, marks
from reconciler.providers.kubernetes.objects.advice import with_way_out
from reconciler.providers.kubernetes.objects.applier import Applier, ObjectPut, body_of, fits
from reconciler.providers.kubernetes.objects.autoscalers import Autoscalers
from reconciler.providers.kubernetes.objects.blanks import filled_blanks
from reconciler.providers.kubernetes.objects.clashes import clashing_fields
from reconciler.providers.kubernetes.objects.desired import Desired
from reconciler.providers.kubernetes.objects.field_ownership import (
    sole_ownership,
    with_claims,
    without_versions,
)
from reconciler.providers.kubernetes.objects.helm_claims import is_handed_over
from reconciler.providers.kubernetes.objects.manual_edits import manual_edits, touched_by_hand
from reconciler.providers.kubernetes.objects.presence import conditions_of, version_of
from reconciler.providers.kubernetes.objects.replacements import keeps_pods
from reconciler.providers.support.failures import as_outcome

ObjectStep: TypeAlias = Step[Desired, Object]

_NO_MARK = {section: dict.fromkeys(names) for section, names in marks.OURS.items()}
_ESTABLISH_SECONDS = 10


class Writer:
    def __init__(self, api: Api, applier: Applier, catalog: Catalog, cluster: str) -> None:
        self._cluster = cluster
        self._autoscalers = Autoscalers(api)
        self._api = api
        self._applier = applier
        self._catalog = catalog

    async def write(self, steps: Sequence[ObjectStep]) -> list[Outcome]:
        results = await fan_out(steps, self._write, lambda step: Ref.parse(step.key).kind)
        outcomes = (as_outcome(r) if isinstance(r, BackendError) else r for r in results)
        return list(map(self._lenient, steps, outcomes))

    def _lenient(self, step: ObjectStep, outcome: Outcome) -> Outcome:
        needs = step.target.needs if isinstance(step, Put) else ()
        if isinstance(outcome, Refused) and self._catalog.is_changing(needs):
            return replace(outcome, transient=True)
        return outcome

    async def _write(self, step: ObjectStep) -> Outcome:
        if isinstance(step, Delete) and job_runs.is_past_run(step.live):
            return _deleted(step)
        if isinstance(step, Put) and not fits(step):
            return Refused("Moved", "its kind, namespace or generateName no longer fits its id")
        body = step.target.body.body if isinstance(step, Put) else step.live.body
        try:
            resource = await self._catalog.exact(body["apiVersion"], body["kind"])
        except BackendError as error:
            return Refused(error.reason, str(error), transient=True)
        if resource is None:
            message = f"the cluster does not serve {body['kind']} as {body['apiVersion']}"
            return Refused("UnknownKind", message)
        try:
            return await self._send(resource, step)
        except ApiError as error:
            return self._failed(resource, step, body, error)

    async def _send(self, resource: ApiResource, step: ObjectStep) -> Done:
        applier = self._applier
        match step:
            case Put():
                put, notes = await self._autoscalers.deferring(step)
                return self._done(put, await self._put(resource, put), noted=bool(notes))
            case Delete():
                successor = step.successor and step.successor.body.body
                orphan = bool(successor and keeps_pods(step.live.body, successor))
                await applier.insisting(
                    resource,
                    step.live.body,
                    lambda live: applier.delete(resource, live, orphan=orphan),
                )
                return _deleted(step)
            case Release():
                await applier.insisting(
                    resource,
                    step.live.body,
                    lambda live: applier.edit_metadata(resource, live, _NO_MARK),
                )
        return Done()

    def _done(self, put: ObjectPut, stored: Object, *, noted: bool) -> Done:
        """With a version the engine skips the next assessment, so none where that has notes."""
        desired = put.target.body
        remarks = self._applier.notices.about(put.key) or any(filled_blanks(desired.body, stored))
        adopted = put.live and put.live.mark and put.live.mark.adopted
        plain = not (noted or remarks or adopted or desired.volatile or touched_by_hand(stored))
        receipt = None
        if ObjectKind.of(stored) == keys.JOB:
            # It may be cleaned up before it is ever observed.
            memo = job_runs.run_memo(stored, put.target, self._cluster)
            receipt = Receipt((stored["metadata"]["uid"],), memo)
        return Done(version_of(stored, desired.health) if plain else "", receipt)

    async def _put(self, resource: ApiResource, put: ObjectPut) -> Object:
        applier = self._applier
        if put.live is None:
            stored = await applier.apply(resource, put, None, dry=False)
        else:
            if resource.kind == keys.DEFINITION:
                self._catalog.expect_change(put.key)
            stored = await applier.insisting(
                resource, put.live.body, lambda live: self._update(resource, put, live)
            )
        # The write has landed, whatever becomes of these.
        with suppress(BackendError):
            if put.live and (put.live.mark is None or is_handed_over(put.live.body)):
                stored = await applier.insisting(
                    resource, stored, lambda live: self._take_fields(resource, live)
                )
            if resource.kind == keys.DEFINITION:
                with anyio.move_on_after(_ESTABLISH_SECONDS):
                    await await_serving(self._api, self._catalog, stored)
        return stored

    async def _update(self, resource: ApiResource, put: ObjectPut, live: Object) -> Object:
        """If the record of who set which field is in the way, correct that and apply again."""
        try:
            return await self._apply_over(resource, put, live)
        except ApiError as error:
            if error.code == 500 and (gone := await self._catalog.unusable_versions(live, error)):
                entries = without_versions(live, gone)
            elif clashing := clashing_fields(error, body_of(put, live), live, put.ignore):
                entries = with_claims(live, clashing)
            else:
                raise
        live = await self._applier.edit_metadata(resource, live, {"managedFields": entries})
        return await self._apply_over(resource, put, live)

    async def _apply_over(self, resource: ApiResource, put: ObjectPut, live: Object) -> Object:
        """Edits to revert are made ours first, so that one apply does it all, in one roll-out."""
        applier = self._applier
        if put.revert_edits and touched_by_hand(live):
            applied = await applier.apply(resource, put, live, dry=True)
            if edits := (await manual_edits(applier, resource, put, applied)).removable:
                claims = {"managedFields": with_claims(live, edits)}
                live = await applier.edit_metadata(resource, live, claims)
        return await applier.apply(resource, put, live, dry=False)

    async def _take_fields(self, resource: ApiResource, live: Object) -> Object:
        if entries := sole_ownership(live):
            return await self._applier.edit_metadata(resource, live, {"managedFields": entries})
        return live

    def _failed(
        self, resource: ApiResource, step: ObjectStep, body: Object, error: ApiError
    ) -> Outcome:
        if error.proves_absent(resource, Ref.parse(step.key).name):
            return _deleted(step) if isinstance(step, Delete) else Outdated()
        if (error.code == 409 and error.status) or "metadata.uid" in immutable_fields(error):
            return Outdated()
        context, live = self._api.context, step.live.body if step.live else None
        refused = refusal(error, context, body, live)
        if refused and isinstance(step, Put):
            return replace(refused, message=with_way_out(refused.message, step.target))
        return refused or as_outcome(undecided(error, context, body, live))


def _deleted(step: Delete[Object]) -> Done:
    return Done(receipt=job_runs.DELETED if ObjectKind.of(step.live.body) == keys.JOB else None)


async def await_serving(api: Api, catalog: Catalog, definition: Object) -> None:
    """So that the objects which waited for this CRD can follow at once."""
    spec = definition["spec"]
    served = [f"{spec['group']}/{each['name']}" for each in spec["versions"] if each["served"]]
    while served:
        with suppress(ApiError):
            if await catalog.exact(served[0], spec["names"]["kind"]):
                served.pop(0)
                continue
        await anyio.sleep(0.1)
        live = await api.get(DEFINITIONS, Ref.of(definition))
        if not live or _names_clash(live):
            return


def _names_clash(definition: Object) -> bool:
    judged = definition["status"].get("conditions")
    return bool(judged) and "NamesAccepted" not in conditions_of(definition)
