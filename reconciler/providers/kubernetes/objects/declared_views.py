"""Adds to an observation what only its manifest, its memo or other objects can tell."""

from collections.abc import Mapping
from typing import Any

from reconciler.model.digest import digest
from reconciler.model.value import replace
from reconciler.providers import Absent, BackendError, Key, Observation, Present, Probe, Target
from reconciler.providers.kubernetes.client import keys
from reconciler.providers.kubernetes.client.api import Api
from reconciler.providers.kubernetes.client.keys import Object, ObjectKind, Ref
from reconciler.providers.kubernetes.objects import frozen_fields, job_runs
from reconciler.providers.kubernetes.objects.autoscalers import Autoscalers
from reconciler.providers.kubernetes.objects.claims import Claims
from reconciler.providers.kubernetes.objects.desired import Desired
from reconciler.providers.kubernetes.objects.helm_claims import HelmClaims, handover, named_release
from reconciler.providers.kubernetes.objects.job_runs import cleans_itself_up
from reconciler.providers.kubernetes.objects.marks import HELM_NAME, manager_of
from reconciler.providers.kubernetes.objects.observer import Seen
from reconciler.providers.kubernetes.objects.presence import version_of
from reconciler.providers.support.failures import as_unknown


class DeclaredViews:
    """One call of `observe`. `cluster` tells this cluster from any other."""

    def __init__(self, api: Api, cluster: str, claims: Claims) -> None:
        self._api = api
        self._cluster = cluster
        self._autoscalers = Autoscalers(api)
        self._claims = claims
        self._helm_claims = HelmClaims(api)

    async def refine(self, seen: Seen, probes: Mapping[Key, Probe[Any]]) -> Seen:
        for key, probe in probes.items():
            if probe.target and key in seen:
                try:
                    seen[key] = await self._refined(key, seen[key], probe.target, probe)
                except BackendError as error:
                    if error.reason == "Timeout":
                        raise  # or each further object would wait as long
                    seen[key] = as_unknown(error)
            live = seen.get(key)
            if isinstance(live, Absent) and not probe.target:
                seen[key] = job_runs.undeclared_run(Ref.parse(key), probe, self._cluster) or live
            if isinstance(live, Present) and ObjectKind.of(live.body) == keys.SECRET:
                generated = frozen_fields.generated_entries(live.body, {**probe.memo, **live.memo})
                seen[key] = replace(live, holds_data=bool(generated))
        return seen

    async def _refined(
        self, key: Key, seen: Observation[Object], target: Target[Desired], probe: Probe[Any]
    ) -> Observation[Object]:
        if isinstance(seen, Present):
            seen = await self._present(seen, target, probe)
        elif isinstance(seen, Absent) and probe.import_id and cleans_itself_up(target.body.body):
            probe = replace(probe, ids=(key,), memo=job_runs.imported_run(target, self._cluster))
        if ObjectKind.of(target.body.body) != keys.JOB or not probe.ids:
            return seen
        if isinstance(seen, Absent):
            memo = probe.memo
        elif isinstance(seen, Present) and seen.terminating and seen.memo.get("jobResult"):
            memo = seen.memo
        else:
            return seen
        ref, uid = Ref.parse(key), probe.ids[0]
        return await job_runs.past_run(self._api, ref, uid, target, memo, self._cluster) or seen

    async def _present(
        self, live: Present[Object], target: Target[Desired], probe: Probe[Any]
    ) -> Present[Object]:
        desired, body = target.body, live.body
        memo = frozen_fields.origins(desired, body, probe.memo)
        if ObjectKind.of(body) == keys.JOB:
            memo |= job_runs.run_memo(body, target, self._cluster)
        # An assessment depends on these too, so the version has to move with them.
        facts = frozen_fields.stale_fields(desired, memo)
        if scaler := await self._autoscalers.scaler_of(desired.body, body):
            facts.append(scaler)
        if memo or facts or desired.health:
            version = version_of(body, desired.health) + (f"/{digest(*facts)}" if facts else "")
            live = replace(live, version=version, memo={**live.memo, **memo})
        return live if live.mark else await self._with_helm_claim(live)

    async def _with_helm_claim(self, live: Present[Object]) -> Present[Object]:
        if manager_of(live.body, but=HELM_NAME):
            controlled = any(
                e.get("controller") for e in live.body["metadata"].get("ownerReferences", ())
            )
            return (
                live if controlled else replace(live, handover="reconciler handover -f MANIFESTS")
            )
        release = named_release(live.body) or await self._helm_claims.release_of(live.body)
        if release is None:
            return live
        mark, key = await self._helm_claims.mark_of(release), Ref.of(live.body).key
        if mark and self._claims.has_left(key, release.key, mark, self._api.context.owner):
            # It is ours already. The release puts that mark on it when it lets go.
            return replace(live, manager="", mark=mark)
        manager = f"the Helm release {release.name}"
        return replace(live, manager=manager, handover=handover(release, live.body))
