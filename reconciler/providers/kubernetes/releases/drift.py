"""Compares a release's objects with its stored manifest, and restores them in Helm's name."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

from reconciler.model import pointer
from reconciler.model.value import Value, field, replace
from reconciler.providers import BackendError, Difference, Key, Loss, Mark, Put, Refused, Target
from reconciler.providers.kubernetes.charts.errors import ChartError
from reconciler.providers.kubernetes.client import trees
from reconciler.providers.kubernetes.client.api import JSON, Api, ApiError, ApiResource, is_the
from reconciler.providers.kubernetes.client.catalog import Catalog
from reconciler.providers.kubernetes.client.fan_out import fan_out
from reconciler.providers.kubernetes.client.keys import Object, Ref
from reconciler.providers.kubernetes.client.refusals import lacks_rights, refusal, undecided
from reconciler.providers.kubernetes.objects import diffs
from reconciler.providers.kubernetes.objects.applier import (
    DRY_RUN,
    Applier,
    ObjectPut,
    body_of,
    preconditions,
)
from reconciler.providers.kubernetes.objects.autoscalers import Autoscalers
from reconciler.providers.kubernetes.objects.desired import Desired
from reconciler.providers.kubernetes.objects.field_ownership import applied_fields, overwritten
from reconciler.providers.kubernetes.objects.manual_edits import manual_edits
from reconciler.providers.kubernetes.objects.marks import HELM_MANAGER
from reconciler.providers.kubernetes.objects.overwrites import overwrite_losses, written_over
from reconciler.providers.kubernetes.objects.presence import content_version
from reconciler.providers.kubernetes.releases.authorities import lost
from reconciler.providers.kubernetes.releases.members import Objects

# Not Helm, whose next apply would remove what its manifest lacks.
_AUTHORITY_MANAGER = "reconciler-ca"
_REPLICAS = "/spec/replicas"
_JSON_PATCH = "application/json-patch+json"
_APPLY = "application/apply-patch+yaml"
_MERGE = "application/merge-patch+json"


class Member(Value):
    key: Key
    desired: Desired
    live: Object | None
    ignore: tuple[str, ...] = ()
    """Rooted at the object."""
    revert_edits: bool = False
    authorities: Mapping[str, str] = field(default_factory=dict)
    """By JSON Pointer, each `caBundle` that it was last seen with and that its manifest lacks."""

    @property
    def put(self) -> ObjectPut:
        """For the rules that hold for any object. It is never written with this mark."""
        return Put(self.key, Target("", self.key, self.desired, {}), Mark(""), ignore=self.ignore)

    def body(self, live: Object | None) -> Object:
        """What to send, with the live value of each field that keeps it."""
        return body_of(self.put, live)


class Comparison(Value):
    diff: tuple[Difference, ...] = ()
    notes: tuple[str, ...] = ()
    editors: frozenset[str] = frozenset()
    losses: tuple[Loss, ...] = ()


Obstacle: TypeAlias = BackendError | ChartError


def _question(member: Member) -> object:
    return member.desired, content_version(member.live or {}), member.ignore, member.revert_edits


class Restorer:
    def __init__(self, api: Api, catalog: Catalog) -> None:
        self._api = api
        self._catalog = catalog
        self._applier = Applier(api)
        self._equal: dict[Key, dict[Key, tuple[object, Comparison]]] = {}

    def forget(self, release: Key) -> None:
        self._equal.pop(release, None)

    async def compare(self, release: Key, members: Sequence[Member]) -> dict[Key, Comparison]:
        """What a restore would change in each of these live objects. Raises if any cannot say."""
        found, obstacles = await self.compare_each(release, members)
        for obstacle in obstacles.values():
            raise obstacle
        return found

    async def compare_each(
        self, release: Key, members: Sequence[Member]
    ) -> tuple[dict[Key, Comparison], dict[Key, Obstacle]]:
        """The comparisons that could be made, and what stopped the others."""
        known = self._equal.get(release, {})

        async def compare(member: Member) -> Comparison | ChartError:
            question, answer = known.get(member.key, (None, Comparison()))
            return answer if question == _question(member) else await self._compare(member)

        found, obstacles = {}, {}
        for member, result in zip(members, await fan_out(members, compare), strict=True):
            if isinstance(result, Comparison):
                found[member.key] = result
            else:
                obstacles[member.key] = result
        equal = (each for each in members if each.key in found and not found[each.key].diff)
        self._equal[release] = {each.key: (_question(each), found[each.key]) for each in equal}
        return found, obstacles

    async def is_refused(self, members: Sequence[Member]) -> bool:
        """Whether the server, in a dry run, says for certain that it will not take one of them."""

        async def ask(member: Member) -> bool:
            if member.live:
                return isinstance(await self._compare(member), ChartError)
            try:
                await self._create(await self._resource(member), member.body(None), DRY_RUN)
            except ApiError as error:
                return self._lasting_refusal(error) is not None
            return False

        return any(answer is True for answer in await fan_out(members, ask))

    async def deferring(self, members: Sequence[Member]) -> list[Member]:
        """With `replicas` left to an autoscaler, where one has set it."""
        autoscalers = Autoscalers(self._api)
        return [
            replace(member, ignore=(*member.ignore, _REPLICAS))
            if member.live and await autoscalers.scaler_of(member.desired.body, member.live)
            else member
            for member in members
        ]

    async def autoscaled(
        self, lives: Objects, new: Objects, deleted: Objects
    ) -> dict[Key, dict[str, object]]:
        """The replicas to keep. The chart's count holds where its autoscaler is deleted."""
        dropped = (pointer.lookup(each, "/spec/scaleTargetRef/name") for each in deleted.values())
        freed = {name for name in dropped if isinstance(name, str)}
        members = [Member(key, Desired(new[key]), live) for key, live in lives.items()]
        return {
            each.key: {_REPLICAS: pointer.lookup(lives[each.key], _REPLICAS)}
            for each in await self.deferring(members)
            if each.ignore and lives[each.key]["metadata"]["name"] not in freed
        }

    async def restore(self, member: Member) -> None:
        """Conditional on the object being as it was read. Raises `ApiError`."""
        resource = await self._resource(member)
        if member.live is None:
            stored = await self._create(resource, member.body(None), {})
        else:
            stored = await self._applier.insisting(
                resource, member.live, lambda live: self._patch(resource, member, live, {})
            )
        stored = await self._applier.insisting(
            resource, stored, lambda live: self._restore_authorities(resource, member, live)
        )
        if member.live and member.revert_edits:
            await self._applier.insisting(
                resource, stored, lambda live: self._revert_edits(resource, member, live)
            )

    async def _restore_authorities(
        self, resource: ApiResource, member: Member, live: Object
    ) -> Object:
        if not (missing := lost(member.authorities, member.desired.body, live)):
            return live
        ref = Ref.of(live)
        values = missing | {"/metadata/resourceVersion": live["metadata"]["resourceVersion"]}
        return await self._api.call(
            "PATCH",
            resource.path(ref.namespace, ref.name),
            {"fieldManager": _AUTHORITY_MANAGER},
            [{"op": "add", "path": place, "value": value} for place, value in values.items()],
            media=_JSON_PATCH,
            valid=is_the(ref),
        )

    async def _revert_edits(self, resource: ApiResource, member: Member, live: Object) -> None:
        edits, ref = await manual_edits(self._applier, resource, member.put, live), Ref.of(live)
        if edits.removable:
            await self._api.call(
                "PATCH",
                resource.path(ref.namespace, ref.name),
                {"fieldManager": HELM_MANAGER},
                [{"op": "replace", "path": "", "value": edits.reverted}],
                media=_JSON_PATCH,
                valid=is_the(ref),
            )

    async def _compare(self, member: Member) -> Comparison | ChartError:
        assert member.live is not None
        resource = await self._resource(member)

        async def attempt(live: Object) -> Comparison:
            applied = await self._patch(resource, member, live, DRY_RUN)
            edits = await manual_edits(self._applier, resource, member.put, applied)
            result = edits.reverted if member.revert_edits else applied
            for place, value in lost(member.authorities, member.desired.body, result).items():
                result = trees.replaced(result, pointer.split(place), value)
            return Comparison(
                diffs.without(diffs.between(live, result), member.ignore),
                edits.notes(reverting=member.revert_edits),
                frozenset(overwritten(live, applied)) - {HELM_MANAGER},
                overwrite_losses(live, result),
            )

        try:
            return await self._applier.insisting(resource, member.live, attempt, dry=True)
        except ApiError as error:
            if lacks_rights(error):  # a plan may have credentials that only read
                live, body = member.live, member.body(member.live)
                return Comparison(
                    diffs.without(diffs.estimated(live, body), member.ignore),
                    losses=overwrite_losses(live, written_over(live, body, applied_fields(live))),
                )
            bodies = (member.desired.body, member.live)
            if refused := self._lasting_refusal(error, *bodies):
                message = f"the server refuses {member.key} as the chart has it: {refused.message}"
                return ChartError(refused.reason, message)
            cause = undecided(error, self._api.context, *bodies)
            raise BackendError(cause.reason, f"{member.key}: {cause}", sent=False) from None

    async def _patch(
        self, resource: ApiResource, member: Member, live: Object, query: dict[str, str]
    ) -> Object:
        body = member.body(live)
        body = body | {"metadata": body["metadata"] | preconditions(live)}
        try:
            return await self._send(resource, body, _APPLY, query | {"force": "true"})
        except ApiError as error:
            if not self._is_invalid(error):
                raise
        # Helm 3 installs what an apply refuses, such as a stray key or a repeated variable. And
        # an apply keeps a list's edited item beside the restored one, which can be invalid too.
        return await self._send(resource, body, _MERGE, query)

    async def _create(self, resource: ApiResource, body: Object, query: dict[str, str]) -> Object:
        # No object has this version, so an apply that carries it creates or conflicts.
        only_new = body | {"metadata": body["metadata"] | {"resourceVersion": "1"}}
        try:
            return await self._send(resource, only_new, _APPLY, query)
        except ApiError as error:
            if not self._is_invalid(error):
                raise
        return await self._send(resource, body, JSON, query)

    async def _send(
        self, resource: ApiResource, body: Object, media: str, query: dict[str, str]
    ) -> Object:
        ref, creates = Ref.of(body), media == JSON
        return await self._api.call(
            "POST" if creates else "PATCH",
            resource.path(ref.namespace, "" if creates else ref.name),
            query | {"fieldManager": HELM_MANAGER, "fieldValidation": "Ignore"},
            body,
            media=media,
            valid=is_the(ref),
        )

    def _lasting_refusal(self, error: ApiError, *bodies: Object) -> Refused | None:
        refused = refusal(error, self._api.context, *bodies)
        return refused if refused and not (refused.transient or error.code == 409) else None

    def _is_invalid(self, error: ApiError) -> bool:
        refused = refusal(error, self._api.context)
        return refused is not None and refused.reason == "Invalid"

    async def _resource(self, member: Member) -> ApiResource:
        body = member.desired.body
        if resource := await self._catalog.exact(body["apiVersion"], body["kind"]):
            return resource
        message = f"the cluster does not serve {body['kind']} as {body['apiVersion']} now"
        raise BackendError("KindNotServed", message, sent=False)
