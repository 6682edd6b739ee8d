"""`onFailure: rollback`: when a release goes back, to which revision, and what that deletes.

The records say which spec was given up, so that outlives the database. Only the last revision
that was seen Healthy is in the memo. Without it, nothing that is deployed is rolled back.
"""

from collections.abc import Mapping

from anyio import to_thread

from reconciler.model.pointer import lookup
from reconciler.providers import Content, Difference, Health, Loss, Update
from reconciler.providers.kubernetes.client import keys
from reconciler.providers.kubernetes.client.api import PODS, Api, ApiError
from reconciler.providers.kubernetes.client.keys import Object, ObjectKind, Ref
from reconciler.providers.kubernetes.client.refusals import discreet
from reconciler.providers.kubernetes.objects import diffs, records
from reconciler.providers.kubernetes.objects.desired import Desired
from reconciler.providers.kubernetes.objects.losses import some_of
from reconciler.providers.kubernetes.objects.presence import conditions_of
from reconciler.providers.kubernetes.objects.pruning import pruning_hazard
from reconciler.providers.kubernetes.objects.records import Revision, Rollback
from reconciler.providers.kubernetes.objects.sealing import sealed
from reconciler.providers.kubernetes.releases.departures import Departures
from reconciler.providers.kubernetes.releases.differences import Differences
from reconciler.providers.kubernetes.releases.drift import Member, Restorer
from reconciler.providers.kubernetes.releases.hooks import Hooks
from reconciler.providers.kubernetes.releases.installed import Installed, ReleasePut
from reconciler.providers.kubernetes.releases.members import ObjectReader, Objects
from reconciler.providers.kubernetes.releases.ownership import Ownership
from reconciler.providers.kubernetes.releases.post_renderer import pinned
from reconciler.providers.kubernetes.releases.spec import Wanted
from reconciler.providers.kubernetes.releases.state import State
from reconciler.providers.kubernetes.releases.storage import Storage
from reconciler.providers.kubernetes.releases.work import RollBack

_HEALTHY = "healthyRevision"
_TRIES = 3


def healthy_memo(release: Installed, health: Health) -> dict[str, str]:
    return {_HEALTHY: release.history.last.metadata["uid"]} if health is Health.HEALTHY else {}


def cause_memo(rollback: Rollback, cause: str) -> dict[str, str]:
    return {"rolledBack": f"{rollback.failed} {cause}"} if cause else {}


def given_up(rollback: Rollback, memo: Mapping[str, str]) -> str:
    """Why the manifest is not deployed. It names the revision, so each try needs its approval."""
    failed, _, cause = memo.get("rolledBack", "").partition(" ")
    because = f" ({cause})" if failed == str(rollback.failed) else ""
    return (
        f"revision {rollback.failed} failed{because}, and was rolled back to {rollback.target}; "
        "change the manifest, or approve another try"
    )


async def _spec_of(wanted: Wanted) -> str:
    return await to_thread.run_sync(sealed, wanted.inputs, wanted.ref.key)


async def rejection_of(wanted: Wanted, release: Installed) -> Rollback | None:
    """The rollback that the last revision is, if it was away from this very spec."""
    rollback = release.history.last.rollback if wanted.spec.on_failure == "rollback" else None
    return rollback if rollback and rollback.spec == await _spec_of(wanted) else None


class Rollbacks:
    def __init__(
        self,
        api: Api,
        storage: Storage,
        members: ObjectReader,
        ownership: Ownership,
        departures: Departures,
        restorer: Restorer,
        hooks: Hooks,
    ) -> None:
        self._api = api
        self._storage = storage
        self._members = members
        self._ownership = ownership
        self._departures = departures
        self._restorer = restorer
        self._hooks = hooks

    async def due(self, put: ReleasePut, release: Installed) -> RollBack | None:
        wanted, last = put.target.body, release.history.last
        if wanted.spec.on_failure != "rollback":
            return None
        if begun := await rejection_of(wanted, release):
            failed = release.state is State.FAILED
            target = failed and await self._storage.revision(release.ref, begun.target)
            return await self._plan(put, release, target, begun, "") if target else None
        if last.rollback or not wanted.has_made(last):
            return None
        healthy, fallback = put.memo.get(_HEALTHY), None
        if release.state is State.FAILED and last.description != records.INTERRUPTED:
            hook = await self._hooks.failure(release.ref, last.contents)
            cause, fallback = hook or last.description, release.history.deployed
            if (healthy or fallback) and not hook and await self._may_pass(wanted, release):
                return None
        elif release.state is State.DEPLOYED and put.health.health is Health.DEGRADED:
            cause = put.health.message
        else:
            return None
        if healthy == last.metadata["uid"] or not (healthy or fallback):
            return None
        stored = (each["metadata"] for each in await self._storage.secrets(release.ref))
        numbers = [int(each["labels"]["version"]) for each in stored if each["uid"] == healthy]
        target = await self._storage.revision(release.ref, numbers[0]) if numbers else fallback
        if target is None:
            return None
        rollback = Rollback(last.number, target.number, await _spec_of(wanted))
        cause = discreet(cause, self._api.context, *release.quotable)
        return await self._plan(put, release, target, rollback, cause)

    async def stuck_pods(self, release: Installed) -> Objects:
        """After a rollback, the Pods for which a StatefulSet would wait for ever."""
        stuck: Objects = {}
        for live in _stateful_sets(release).values():
            if lookup(live, "/status/observedGeneration") == live["metadata"]["generation"]:
                stuck |= await self._unready(live)
        return stuck

    async def _may_pass(self, wanted: Wanted, release: Installed) -> bool:
        """Whether a failed upgrade gets another try, since an outage fails a good one too."""
        history = release.history
        tries = {
            each.number
            for each in (*history.failed, history.last)
            if each.number > history.base.number and wanted.has_made(each)
        }
        members = [
            Member(key, Desired(body), release.live(key))
            for key, body in release.objects.items()
            if release.can_see(key)
        ]
        return len(tries) < _TRIES and not await self._restorer.is_refused(members)

    async def _plan(
        self, put: ReleasePut, release: Installed, target: Revision, rollback: Rollback, cause: str
    ) -> RollBack:
        wanted, ref = put.target.body, release.ref
        listed = await self._members.listed(ref, target.contents.manifest)
        # A CRD stays as the upgrade has made it, since its objects may use its new fields by now.
        crds = {
            key: body
            for key, body in release.objects.items()
            if ObjectKind.of(body) == keys.DEFINITION
            and (live := release.live(key))
            and not diffs.estimated(live, body)
        }
        whole, listed = listed, listed | crds
        lives = await self._members.existing(listed)
        # What has moved to another resource since then stays there.
        new = {
            k: v for k, v in listed.items() if not self._ownership.is_spared(ref, k, lives.get(k))
        }
        lives = {key: live for key, live in lives.items() if key in new}
        returning = {k: live for k, live in lives.items() if k not in release.ever_listed}
        await self._ownership.check_new(wanted, returning, known=True)
        hooks = await self._members.hooks(ref, target.contents)
        departure = await self._departures.of_deploy(wanted, release, "rollback", new, hooks)
        if kept := await self._departures.precious(wanted, release, departure.deleted):
            new |= {key: release.ever_listed[key] for key in kept}
            departure = await self._departures.of_deploy(wanted, release, "rollback", new, hooks)
        erased = await self._departures.of_overwrites(wanted, release, lives, release.objects, new)
        for key in (k for k in lives if any(loss.id == f"{k}/data" for loss in erased)):
            data = release.objects.get(key, {}).get("data", {}) | new[key].get("data", {})
            new[key] = new[key] | {"data": data}
            kept += [key] if data != listed[key].get("data") else []
        scaled = await self._restorer.autoscaled(lives, new, departure.deleted)
        new = {key: pinned(body, scaled.get(key, {})) for key, body in new.items()}
        losses = [*departure.losses]
        losses += await self._departures.of_overwrites(wanted, release, lives, release.objects, new)
        hazards = [await pruning_hazard(self._api, live, new[key]) for key, live in lives.items()]
        # The objects' own differences are left out, since the target's secret fields are not known.
        changes = Differences()
        changes.found.append(Difference("revision", release.history.last.number, target.number))
        changes.add_deleted(departure.deleted, release.objects)
        update = Update(
            tuple(changes.found),
            hazard="; ".join(filter(None, hazards)),
            notes=(
                f"rolls back to revision {target.number}" + (f": {cause}" if cause else ""),
                *(
                    [f"keeps what the upgrade added, as it may hold data: {some_of(kept)}"]
                    if kept
                    else []
                ),
            ),
            losses=tuple(losses),
            members=(len({*release.objects, *departure.deleted}), len(new)),
            cause="its upgrade has to be undone",
        )
        partial = (
            bool(kept)
            or whole.keys() != new.keys()
            or any(whole[key] != body for key, body in crds.items() if key in whole)
        )
        return RollBack(update, rollback, cause, target, new, partial, departure)

    async def _unready(self, workload: Object) -> Objects:
        """Its Pods that are not ready, and not of its present template."""
        revision, uid = lookup(workload, "/status/updateRevision"), workload["metadata"]["uid"]
        selector = f"controller-revision-hash!={revision}"
        try:
            pods = await self._api.list(PODS, Ref.of(workload).namespace, selector)
        except ApiError as error:
            if error.forbidden:
                return {}
            raise
        return {
            Ref.of(pod).key: pod
            for pod in (pods if revision else ())
            if any(each["uid"] == uid for each in pod["metadata"].get("ownerReferences", ()))
            if "Ready" not in conditions_of(pod) and "deletionTimestamp" not in pod["metadata"]
        }


def pod_loss(key: str) -> Loss:
    return Loss(key, Content.NONE, remade=True)


def _stateful_sets(release: Installed) -> Objects:
    """Those that replace their Pods by themselves, all of them."""
    sets = (k for k, body in release.objects.items() if ObjectKind.of(body) == keys.STATEFUL_SET)
    return {
        key: live
        for key in sets
        if (live := release.live(key))
        and lookup(live, "/spec/updateStrategy/type") == "RollingUpdate"
        and not lookup(live, "/spec/updateStrategy/rollingUpdate/partition")
    }
