"""The requests that change an object, or that pretend to. Previews and writes share them."""

from collections.abc import Awaitable, Callable
from typing import TypeAlias, TypeVar

import anyio

from reconciler.model import pointer
from reconciler.model.value import replace
from reconciler.providers import Put
from reconciler.providers.kubernetes.client import keys, trees
from reconciler.providers.kubernetes.client.api import Api, ApiError, ApiResource, is_the
from reconciler.providers.kubernetes.client.keys import Object, ObjectKind, Ref
from reconciler.providers.kubernetes.client.refusals import discreet, immutable_fields
from reconciler.providers.kubernetes.objects import job_runs
from reconciler.providers.kubernetes.objects.blanks import filled_blanks
from reconciler.providers.kubernetes.objects.desired import Desired, as_stored
from reconciler.providers.kubernetes.objects.field_ownership import owns
from reconciler.providers.kubernetes.objects.frozen_fields import renewed_fields, with_origins_noted
from reconciler.providers.kubernetes.objects.marks import FIELD_MANAGER, marked
from reconciler.providers.kubernetes.objects.notices import Notices
from reconciler.providers.kubernetes.objects.presence import content_version

ObjectPut: TypeAlias = Put[Desired, Object]
T = TypeVar("T")

_QUERY = {"fieldManager": FIELD_MANAGER, "fieldValidation": "Strict"}
DRY_RUN = {"dryRun": "All"}
# No object has this version, and the server disregards it when it creates. So an apply that
# carries it creates or conflicts, and unlike a POST it records the fields as applied by us.
_CREATE_ONLY = {"resourceVersion": "1"}
# A controller writes the status in bursts, as at the start of a roll-out.
_PAUSES = (0, 0, 0.1, 0.3, 1)


def body_of(put: ObjectPut, live: Object | None) -> Object:
    """What to apply: the target under its final name, with the fields that keep their value."""
    desired = put.target.body
    body = _with_metadata(desired.body, {"name": Ref.parse(put.key).name})
    if live is None:
        return body
    renewed = renewed_fields(put)
    for path in (pointer.split(place) for place in desired.volatile if place not in renewed):
        if (value := trees.counterpart(live, desired.body, path)) is not None:
            body = trees.replaced(body, path, value)
    for filled in filled_blanks(desired.body, live):
        body = trees.replaced(body, filled.path, filled.value)
    ignored = body
    for place in (as_stored(body, each) for each in put.ignore):
        path = pointer.split(place)
        # Left out, a field that we own would be removed; so it is sent, with its live value.
        if pointer.lookup(body, place) is not None or owns(live, path):
            ignored = trees.replaced(ignored, path, trees.counterpart(live, body, path))
    return ignored


def fits(put: ObjectPut) -> bool:
    """A generated key outlives a change of the kind, the namespace or the name's prefix."""
    body = put.target.body.body
    ref, declared = Ref.parse(put.key), Ref.of(body)
    named = ref.name == declared.name or ref.name.startswith(prefix_of(body))
    return named and (ref.kind, ref.namespace) == (declared.kind, declared.namespace)


def prefix_of(body: Object) -> str:
    # Cut as the server would, so that the whole name fits in a label.
    return str(body["metadata"].get("generateName", ""))[:55]


def preconditions(live: Object) -> dict[str, str]:
    metadata = live["metadata"]
    return {name: metadata[name] for name in ("uid", "resourceVersion") if name in metadata}


class Applier:
    def __init__(self, api: Api) -> None:
        self._api = api
        self.notices = Notices(api.context.warn)

    async def apply(
        self, resource: ApiResource, put: ObjectPut, live: Object | None, *, dry: bool
    ) -> Object:
        """A Job that is still its manifest's keeps what a webhook or a controller changed in it."""
        warnings: list[str] = []
        try:
            result = await self._apply(resource, put, live, warnings, dry=dry)
        except ApiError as error:
            fields = immutable_fields(error)
            kept = [pointer.join(each.split(".")) for each in fields if each.startswith("spec.")]
            if not (live and kept and job_runs.was_made_from(live, put.target)):
                raise
            warnings = [f"{put.key} is not run again, though others changed {', '.join(fields)}"]
            lenient = replace(put, ignore=(*put.ignore, *kept))
            result = await self._apply(resource, lenient, live, warnings, dry=dry)
        self.notices.replace(put.key, warnings)
        return result

    async def _apply(
        self,
        resource: ApiResource,
        put: ObjectPut,
        live: Object | None,
        warnings: list[str],
        *,
        dry: bool,
    ) -> Object:
        body = job_runs.stamped(marked(body_of(put, live), put.mark), put.target, live)
        body = with_origins_noted(body, put)
        ref = Ref.of(body)
        return await self._api.call(
            "PATCH",
            resource.path(ref.namespace, ref.name),
            _QUERY | {"force": "true"} | (DRY_RUN if dry else {}),
            _with_metadata(body, preconditions(live) if live else _CREATE_ONLY),
            media="application/apply-patch+yaml",
            warn=lambda text: warnings.append(discreet(text, self._api.context, body, live)),
            valid=is_the(ref),
        )

    async def try_creating(self, resource: ApiResource, put: ObjectPut) -> None:
        """Raises unless it could be created once the object that has its name is gone."""
        body = marked(body_of(put, None), put.mark)
        if put.live and ObjectKind.of(body) == keys.SERVICE:
            body = _without_allocations(body, put.live.body)
        ref = Ref.of(body)
        path = resource.path(ref.namespace)
        try:
            await self._api.call("POST", path, _QUERY | DRY_RUN, body, valid=is_the(ref))
        except ApiError as error:
            # The server looks for the name last, after validation and admission.
            if error.status.get("reason") != "AlreadyExists":
                raise

    async def try_replacing(self, resource: ApiResource, new: Object) -> Object:
        """What the server would make of `new` as the whole object. It needs only `patch`."""
        ref = Ref.of(new)
        return await self._api.call(
            "PATCH",
            resource.path(ref.namespace, ref.name),
            DRY_RUN,
            [{"op": "replace", "path": "", "value": new}],
            media="application/json-patch+json",
            valid=is_the(ref),
        )

    async def edit_metadata(self, resource: ApiResource, live: Object, metadata: Object) -> Object:
        ref = Ref.of(live)
        return await self._api.call(
            "PATCH",
            resource.path(ref.namespace, ref.name),
            {"fieldManager": FIELD_MANAGER},
            {"metadata": metadata | preconditions(live)},
            media="application/merge-patch+json",
            valid=is_the(ref),
        )

    async def delete(self, resource: ApiResource, live: Object, *, orphan: bool = False) -> None:
        policy = "Orphan" if orphan else "Background"
        ref = Ref.of(live)
        await self._api.call(
            "DELETE",
            resource.path(ref.namespace, ref.name),
            body={"preconditions": preconditions(live), "propagationPolicy": policy},
            valid=lambda answer: answer.get("status") == "Success" or is_the(ref)(answer),
        )

    async def insisting(
        self,
        resource: ApiResource,
        live: Object,
        attempt: Callable[[Object], Awaitable[T]],
        *,
        dry: bool = False,
    ) -> T:
        """Tries again after a conflict with a change of the status alone, or in a dry run any."""
        for pause in _PAUSES:
            try:
                return await attempt(live)
            except ApiError as error:
                if error.code != 409 or not error.status:
                    raise
                await anyio.sleep(pause)
                fresh = await self._api.get(resource, Ref.of(live))
                if not fresh or not (dry or content_version(fresh) == content_version(live)):
                    raise
                live = fresh
        return await attempt(live)


def _with_metadata(body: Object, fields: dict[str, str]) -> Object:
    return body | {"metadata": body["metadata"] | fields}


def _without_allocations(service: Object, live: Object) -> Object:
    """The ports and addresses that the old Service holds are free once it is gone."""
    spec, held = service.get("spec") or {}, live["spec"]
    taken = {port.get("nodePort") for port in held.get("ports", ())}
    singles = ("clusterIP", "clusterIPs", "healthCheckNodePort")
    kept = {k: v for k, v in spec.items() if k not in singles or v != held.get(k) or v == "None"}
    kept["ports"] = [
        {k: v for k, v in port.items() if k != "nodePort" or v not in taken}
        for port in spec.get("ports") or ()
    ]
    return service | {"spec": kept}
