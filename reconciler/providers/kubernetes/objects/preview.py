"""Asks the server what an apply would do, since it alone knows defaults, units and webhooks."""

import re
from collections.abc import Collection, Sequence

from reconciler.model import pointer
from reconciler.model.secrets import mask_diff
from reconciler.model.value import replace
from reconciler.providers import (
    Assessment,
    BackendError,
    Content,
    Equal,
    Invalid,
    Key,
    Loss,
    Replace,
    Update,
)
from reconciler.providers.kubernetes.client import keys
from reconciler.providers.kubernetes.client.api import Api, ApiError, ApiResource
from reconciler.providers.kubernetes.client.catalog import Catalog
from reconciler.providers.kubernetes.client.fan_out import fan_out
from reconciler.providers.kubernetes.client.keys import Object, ObjectKind, Ref
from reconciler.providers.kubernetes.client.refusals import (
    immutable_fields,
    lacks_rights,
    refusal,
    undecided,
)
from reconciler.providers.kubernetes.objects import diffs
from reconciler.providers.kubernetes.objects.advice import with_way_out
from reconciler.providers.kubernetes.objects.applier import (
    Applier,
    ObjectPut,
    body_of,
    fits,
    prefix_of,
)
from reconciler.providers.kubernetes.objects.autoscalers import Autoscalers
from reconciler.providers.kubernetes.objects.blanks import filled_blanks
from reconciler.providers.kubernetes.objects.clashes import clashing_fields
from reconciler.providers.kubernetes.objects.field_ownership import (
    our_fields,
    overwritten,
    owners_of,
    spelt,
)
from reconciler.providers.kubernetes.objects.frozen_fields import (
    generated_entries,
    lost_fields,
    renewed_fields,
    volatile_places,
)
from reconciler.providers.kubernetes.objects.helm_claims import (
    HelmClaims,
    forgetting,
    is_handed_over,
)
from reconciler.providers.kubernetes.objects.job_runs import (
    CLEANED_UP,
    cleans_itself_up,
    is_finished,
    is_past_run,
    run_of,
    was_made_from,
)
from reconciler.providers.kubernetes.objects.losses import own_loss
from reconciler.providers.kubernetes.objects.manual_edits import manual_edits
from reconciler.providers.kubernetes.objects.marks import argo_claim
from reconciler.providers.kubernetes.objects.overwrites import (
    is_blank,
    overwrite_losses,
    values_of,
    words_in,
    written_over,
)
from reconciler.providers.kubernetes.objects.pruning import pruning_hazard
from reconciler.providers.kubernetes.objects.replacements import (
    keeps_pods,
    replace_hazard,
    replace_notes,
)
from reconciler.providers.kubernetes.objects.verdicts import Verdicts
from reconciler.providers.support.failures import as_unknown


class Preview:
    """One call of `assess`. `declared` holds the keys that will exist once it is applied."""

    def __init__(
        self, api: Api, applier: Applier, catalog: Catalog, declared: Collection[Key]
    ) -> None:
        self._autoscalers = Autoscalers(api)
        self._claims = HelmClaims(api)
        self._api = api
        self._applier = applier
        self._catalog = catalog
        self._context = api.context
        self._declared = declared
        self._missing: set[Key] = set()

    async def assess(
        self, puts: Sequence[ObjectPut], known: Verdicts, *, thorough: bool
    ) -> list[Assessment]:
        async def assess(put: ObjectPut) -> Assessment:
            if put.live and is_past_run(put.live):
                return Equal((CLEANED_UP,))
            if (
                put.live
                and put.live.mark
                and (app := argo_claim(put.live.body, put.target.body.body))
            ):
                message = f"Argo CD's {app} has taken it; `reconciler handover` makes that let go"
                return Invalid("OtherManager", message, conflict=True)
            put, notes = await self._autoscalers.deferring(put)
            verdict = known.recall(put) or await self._assess(put, thorough)
            known.note(put, verdict)
            if not isinstance(verdict, Equal | Update | Replace):
                return verdict
            if put.live is None and isinstance(verdict, Update):
                verdict = replace(verdict, unrestorable=_generated_anew(put))
                if cleans_itself_up(put.target.body.body):
                    doubt = f"this Job may have run; if it has, `reconciler import` it as {put.key}"
                    verdict = replace(verdict, blind=True, cause=doubt)
            noted = volatile_places(put.live.memo) if put.live else []
            generated = [*noted, *put.target.body.volatile]
            if generated and not isinstance(verdict, Equal):
                verdict = replace(verdict, diff=mask_diff(verdict.diff, generated))
            notes += await self._warnings(put)
            return replace(verdict, notes=verdict.notes + notes) if notes else verdict

        self._missing = {put.key for put in puts if put.live is None}
        results = await fan_out(puts, assess, lambda put: Ref.parse(put.key).kind)
        verdicts = [as_unknown(r) if isinstance(r, BackendError) else r for r in results]
        for put, verdict in zip(puts, verdicts, strict=True):
            if (
                put.live
                and isinstance(verdict, Update)
                and ObjectKind.of(put.live.body) == keys.DEFINITION
            ):
                self._catalog.expect_change(put.key)
        return [
            _unchecked(put)
            if isinstance(verdict, Invalid) and self._catalog.is_changing(put.target.needs)
            else verdict
            for put, verdict in zip(puts, verdicts, strict=True)
        ]

    async def _warnings(self, put: ObjectPut) -> tuple[str, ...]:
        warnings = [anew] if put.live and (anew := _generated_anew(put)) else []
        adopted = put.live and put.live.mark and put.live.mark.adopted
        if put.live and adopted and (release := await self._claims.release_of(put.live.body)):
            warnings.append(
                f"`helm uninstall {release.name}` would delete objects that were taken over from "
                f"it; make Helm forget the release with `{forgetting(release)}`"
            )
        return (*self._applier.notices.about(put.key), *warnings)

    async def _assess(self, put: ObjectPut, thorough: bool) -> Assessment:
        if not fits(put):
            return await self._moved(put)
        if put.live is None and (not thorough or self._missing.intersection(put.target.needs)):
            return _unchecked(put)
        body = put.target.body.body
        resource = await self._catalog.exact(body["apiVersion"], body["kind"])
        if resource is None:
            return await self._unserved(put)
        try:
            if put.live is None:
                await self._applier.apply(resource, put, None, dry=True)
                return _unchecked(put)
            if put.target.body.run and put.live.mark:
                return await self._compare_hook(resource, put, put.live.body)
            return await self._compare(resource, put, put.live.body)
        except ApiError as error:
            if thorough and lacks_rights(error):
                why = "these credentials may not make a dry run"
                return _estimated(put, why)
            return self._refused(put, error)

    async def _compare_hook(
        self, resource: ApiResource, put: ObjectPut, live: Object
    ) -> Assessment:
        run = run_of(live)
        if run in ("", put.target.body.run):
            verdict = await self._compare(resource, put, live)
            if isinstance(verdict, Equal) and not run:
                return Update(notes=("it is noted as having run for this render of its bundle",))
            return verdict
        if not is_finished(live) and was_made_from(live, put.target):
            return Equal(("it runs again once it has ended, since its bundle has changed",))
        await self._applier.try_creating(resource, put)
        return Replace(_unchecked(put).diff, "it is a hook, and its bundle has changed")

    async def _compare(self, resource: ApiResource, put: ObjectPut, seen: Object) -> Assessment:
        try:
            return await self._applier.insisting(
                resource, seen, lambda live: self._by_dry_run(resource, put, live), dry=True
            )
        except ApiError as error:
            fields = immutable_fields(error)
            if not fields and error.code == 422:
                return await self._clash(resource, put, seen, error)
            if error.code == 500 and await self._catalog.unusable_versions(seen, error):
                await self._applier.try_creating(resource, put)
                return _estimated(put, "its managedFields name an API version that cannot hold it")
            # A UID that differs is refused as immutable too, but means another object.
            if "metadata.uid" in fields or not fields:
                raise
        await self._applier.try_creating(resource, put)
        body, losses = body_of(put, seen), None
        if keeps_pods(seen, body):
            # Its dependents are left for its successor, which deletes those that it has no use for.
            losses = (own_loss(seen, generated=False), *overwrite_losses(seen, body_of(put, None)))
        return Replace(
            diffs.masked(diffs.estimated(seen, body), put.target.body, seen),
            f"{', '.join(fields)} cannot be changed in place",
            notes=replace_notes(seen, body),
            hazard=replace_hazard(seen, body),
            losses=losses,
        )

    async def _by_dry_run(self, resource: ApiResource, put: ObjectPut, live: Object) -> Assessment:
        applied = await self._applier.apply(resource, put, live, dry=True)
        edits = await manual_edits(self._applier, resource, put, applied)
        result = edits.reverted if put.revert_edits else applied
        diff = diffs.without(diffs.between(live, result), put.ignore)
        notes = edits.notes(reverting=put.revert_edits)
        notes += tuple(each.note for each in filled_blanks(put.target.body.body, live))
        if put.live and put.live.mark and is_handed_over(live):
            notes += ("it is taken over from its Helm release, in place",)
        elif not diff:
            return Equal(notes)
        reverted = edits.removable if put.revert_edits else ()
        editors = {*overwritten(live, applied), *owners_of(live, reverted)}
        diff = diffs.masked(diff, put.target.body, live, result)
        changed_by = ", ".join(sorted(editors))
        hazard, losses = await pruning_hazard(self._api, live, result), _losses(put, live, result)
        return Update(diff, hazard=hazard, notes=notes, changed_by=changed_by, losses=losses)

    async def _clash(
        self, resource: ApiResource, put: ObjectPut, live: Object, error: ApiError
    ) -> Assessment:
        """The server judges the merged object, so it may name a field that no manifest has."""
        verdict = self._refused(put, error)
        if not isinstance(verdict, Invalid):
            return verdict
        try:
            await self._applier.try_creating(resource, put)
        except ApiError as alone:
            return self._refused(put, alone if alone.code == 422 else error)
        body = body_of(put, live)
        if not (clashing := clashing_fields(error, body, live, put.ignore)):
            advice = (
                "the manifest alone is valid, but clashes with the live object, which keeps "
                "defaults and other people's fields; change those with `kubectl edit`"
            )
            return Invalid(verdict.reason, f"{verdict.message}; {advice}")
        diff = diffs.estimated(live, body)
        diff += diffs.without(
            diffs.removals(live, clashing.values()), tuple(f"/{d.path}" for d in diff)
        )
        note = f"removed, since the manifest excludes it: {', '.join(map(spelt, clashing))}"
        changed_by = ", ".join(owners_of(live, clashing))
        diff = diffs.masked(diff, put.target.body, live)
        return replace(_unchecked(put), diff=diff, notes=(note,), changed_by=changed_by)

    async def _moved(self, put: ObjectPut) -> Assessment:
        body = put.target.body.body
        sample = replace(Ref.of(body), name=f"{prefix_of(body)}preview")
        fresh = replace(put, key=put.target.key or sample.key, live=None)
        verdict = await self._assess(fresh, thorough=True)
        if not isinstance(verdict, Update):
            return verdict
        diff = diffs.estimated(put.live.body, body) if put.live else verdict.diff
        return Replace(diff, "its kind, namespace or generateName has changed")

    async def _unserved(self, put: ObjectPut) -> Assessment:
        body = put.target.body.body
        if put.live is None and self._awaits(put, keys.DEFINITION):
            return _unchecked(put)
        message = f"the cluster does not serve {body['kind']} as {body['apiVersion']}"
        if other := await self._catalog.find(ObjectKind.of(body)):
            message += f"; use {other.api_version}"
        return Invalid("UnknownKind", message)

    def _refused(self, put: ObjectPut, error: ApiError) -> Assessment:
        live = put.live.body if put.live else None
        refused = refusal(error, self._context, put.target.body.body, live)
        if live is None and error.code == 409:
            return _unchecked(put)
        if refused is None or error.code in (401, 409, 429):
            return as_unknown(undecided(error, self._context, put.target.body.body, live))
        if live is None:
            coming = refused.reason == "NotFound" and self._awaits(put, keys.NAMESPACE)
            if coming or refused.transient or self._names_one_to_come(put, error):
                return _unchecked(put)
        elif refused.transient or lacks_rights(error) or "metadata.uid" in immutable_fields(error):
            return as_unknown(BackendError(refused.reason, refused.message))
        return Invalid(refused.reason, with_way_out(refused.message, put.target))

    def _names_one_to_come(self, put: ObjectPut, error: ApiError) -> bool:
        """Whether admission misses an object that is created earlier, such as a PriorityClass."""
        words = set(re.findall(r"[\w.:-]*\w", error.cause)) if error.forbidden else set()
        return any(
            ref.name in words
            and ref.kind.name in words
            and keys.order_of(ref.kind) < put.target.order
            for ref in map(Ref.parse, self._missing if words else ())
        )

    def _awaits(self, put: ObjectPut, kind: ObjectKind) -> bool:
        return any(
            key in self._declared and Ref.parse(key).kind == kind for key in put.target.needs
        )


def _generated_anew(put: ObjectPut) -> str:
    fields = ", ".join(place[1:] for place in lost_fields(put))
    return fields and (
        f"the chart would generate {fields} anew, and whatever shares the old value keeps that"
    )


def _losses(put: ObjectPut, live: Object, result: Object) -> tuple[Loss, ...]:
    """A release that has handed a Secret over may have generated any of its values."""
    values, lost = values_of(live), lost_fields(put)
    hashes = set(renewed_fields(put)).difference(lost)
    noted = generated_entries(live, put.live.memo if put.live else {})
    noted = [name for name in noted if pointer.join(["data", name]) not in hashes]
    handed = put.live and put.live.mark and is_handed_over(live)
    blank = is_blank(put.target.body.body)
    generated = words_in(values[name] for name in (values if handed or blank else noted))
    anew = (Loss(f"{put.key}/{pointer.split(at)[0]}", Content.DATA, follows=True) for at in lost)
    return tuple(dict.fromkeys((*overwrite_losses(live, result, generated), *anew)))


def _unchecked(put: ObjectPut) -> Update:
    if put.live is None:
        return Update()
    live = put.live.body
    body = body_of(put, live)
    return Update(
        diffs.masked(diffs.estimated(live, body), put.target.body, live),
        losses=_losses(put, live, written_over(live, body, our_fields(live))),
    )


def _estimated(put: ObjectPut, why: str) -> Assessment:
    notes = (f"estimated without the server, since {why}",)
    update = _unchecked(put)
    diff = diffs.without(update.diff, put.ignore)
    return replace(update, diff=diff, notes=notes) if diff or put.live is None else Equal(notes)
