"""Runs `helm install`, `upgrade` and `uninstall`, and tells from the records how each ended."""

import time
from collections.abc import Collection, Mapping
from contextlib import suppress

import anyio

from reconciler.model.value import replace
from reconciler.providers import (
    BackendError,
    Done,
    InDoubt,
    Key,
    Mark,
    Outcome,
    Outdated,
    Receipt,
    Refused,
)
from reconciler.providers.kubernetes.charts.helm import Helm, HelmError
from reconciler.providers.kubernetes.client import keys
from reconciler.providers.kubernetes.client.api import NAMESPACES, Api, ApiError, encoded
from reconciler.providers.kubernetes.client.keys import Object, ObjectKind, Ref
from reconciler.providers.kubernetes.client.refusals import discreet
from reconciler.providers.kubernetes.objects import records
from reconciler.providers.kubernetes.objects.advice import omission_advice
from reconciler.providers.kubernetes.objects.applier import Applier
from reconciler.providers.kubernetes.objects.records import SECRETS, Revision
from reconciler.providers.kubernetes.releases.crds import Crds
from reconciler.providers.kubernetes.releases.departures import Departure
from reconciler.providers.kubernetes.releases.deployment import kept_note
from reconciler.providers.kubernetes.releases.handover import Handover
from reconciler.providers.kubernetes.releases.hooks import Hooks
from reconciler.providers.kubernetes.releases.installed import Installed, ReleasePut
from reconciler.providers.kubernetes.releases.members import ObjectReader, Objects
from reconciler.providers.kubernetes.releases.post_renderer import post_rendering
from reconciler.providers.kubernetes.releases.remains import late_receipt
from reconciler.providers.kubernetes.releases.renderer import command
from reconciler.providers.kubernetes.releases.rollbacks import cause_memo
from reconciler.providers.kubernetes.releases.spec import Wanted
from reconciler.providers.kubernetes.releases.state import State, state_of
from reconciler.providers.kubernetes.releases.storage import History, Storage
from reconciler.providers.kubernetes.releases.work import Deploy, RollBack

_KEPT_REVISIONS = 10
_NOTICE_SECONDS = 10


def labels_for(wanted: Wanted, mark: Mark, revision: int) -> dict[str, str]:
    return {
        records.MARK: records.mark_label(mark),
        records.REVISION: str(revision),
        records.SOURCE: wanted.source,
    } | ({records.EDITED: str(revision)} if wanted.edited else {})


class Deployer:
    def __init__(
        self,
        api: Api,
        helm: Helm,
        storage: Storage,
        members: ObjectReader,
        hooks: Hooks,
        handover: Handover,
        crds: Crds,
    ) -> None:
        self._api = api
        self._helm = helm
        self._storage = storage
        self._members = members
        self._hooks = hooks
        self._handover = handover
        self._crds = crds

    async def deploy(self, put: ReleasePut, work: Deploy) -> Outcome:
        wanted, action = put.target.body, work.rendering.action
        before = await self._storage.history(wanted.ref)
        if _version(before) != (put.live.body.history.version if put.live else ""):
            return Outdated()
        # Helm's flag needs the right to create namespaces, even where there is one.
        lacks_namespace = before is None and await self._lacks_namespace(wanted)
        if lacks_namespace and not wanted.spec.create_namespace:
            advice = "declare it as a KubernetesObject, or set `createNamespace: true`"
            return Refused("NotFound", f"there is no namespace {wanted.ref.namespace}; {advice}")
        await self._hooks.clear(work.rendering.hooks, work.departure.losses)
        if before and action == "install":
            await self._trim(wanted.ref)
        await self._crds.write(work.crds)
        release = put.live.body if put.live else None
        if release:
            await self._handover.give(release, work.departure.handed)
            if action == "upgrade":
                await self._prepare(
                    release,
                    release.history.base,
                    release.base_objects,
                    work.rendering.objects,
                    work.departure,
                )
        await self._handover.take(work.taken, upgrade=action == "upgrade")
        number = before.last.number + 1 if before else 1
        mark = replace(put.mark, adopted=True) if work.adopted else put.mark
        labels, options = (
            labels_for(wanted, mark, number),
            await self._options(wanted, work, before),
        )
        if work.pins:
            labels[records.NOTED] = str(number)
            options.append(f"--description={kept_note(work.pins)}")
        pins = {
            k: {**work.pins.get(k, {}), **work.scaled.get(k, {})}
            for k in {*work.pins, *work.scaled}
        }
        options += (f"--labels={name}={value}" for name, value in labels.items())
        if lacks_namespace:
            options.append("--create-namespace")
        hooks = len(work.rendering.contents.hooks) if work.rendering.contents else 8
        try:
            async with post_rendering(self._helm, wanted, pins) as post:
                await self._helm.write(
                    command(action, wanted, work.rendering.chart, *options, *post.options),
                    wanted.values,
                    post.env,
                    seconds=_longest(wanted.spec.timeout, hooks),
                )
        except HelmError as error:
            sent = list(work.rendering.objects.values())
            outcome = await self._failed(
                wanted.ref, action, number, error, sent, work.rendering.hooks
            )
            rolls_back = action == "upgrade" and wanted.spec.on_failure == "rollback"
            # So that the rollback follows at once, also in an `apply`.
            return (
                replace(outcome, transient=True)
                if rolls_back and isinstance(outcome, Refused)
                else outcome
            )
        await self._handover.settle(await self._members.existing(work.taken))
        strays = release.strays if release else ()
        known = release.base_objects if release and action == "upgrade" else ()
        await self._members.delete(
            live
            for key, live in work.departure.deleted.items()
            if key in strays and key not in known
        )
        return Done()

    async def roll_back(self, put: ReleasePut, release: Installed, work: RollBack) -> Outcome:
        wanted, last, target = put.target.body, release.history.last, work.target
        if _version(await self._storage.history(release.ref)) != release.history.version:
            return Outdated()
        hooks = await self._members.hooks(release.ref, target.contents)
        await self._hooks.clear(hooks, work.departure.losses)
        await self._handover.give(release, work.departure.handed)
        # Helm 3 fails on an object that exists and that the last revision does not list.
        strays = {key: release.ever_listed[key] for key in work.departure.deleted}
        old = work.objects | strays | release.objects
        await self._prepare(release, last, old, work.objects, work.departure)
        # Helm has no option for labels here, but gives the new revision those of its target.
        number = last.number + 1
        await self._relist(target, work.objects, _rollback_labels(work, put.mark, number))
        options = [f"--timeout={wanted.spec.timeout:g}s", f"--namespace={release.ref.namespace}"]
        if target.server_side and await self._helm.version() >= (4, 0):
            options.append("--force-conflicts")
        try:
            await self._helm.write(
                ["rollback", *options, "--", release.ref.name, str(target.number)],
                seconds=_longest(wanted.spec.timeout, len(target.contents.hooks)),
            )
        except HelmError as error:
            sent = [*work.objects.values(), *release.objects.values()]
            return await self._failed(release.ref, "rollback", number, error, sent, hooks)
        # A stuck Pod can be told from the others only once its StatefulSet has seen the rollback.
        sets = {k: v for k, v in work.objects.items() if ObjectKind.of(v) == keys.STATEFUL_SET}
        with anyio.move_on_after(_NOTICE_SECONDS), suppress(BackendError):
            while any(map(_is_unnoticed, (await self._members.existing(sets)).values())):
                await anyio.sleep(0.2)
        return Done(receipt=Receipt(memo=cause_memo(work.rollback, work.cause)))

    async def unmark(self, release: Installed, handed: Collection[Key]) -> Outcome:
        """From every revision, since a rollback would bring an older one's labels back."""
        secrets = await self._storage.secrets(release.ref)
        last = release.history.last
        if not secrets or secrets[-1]["metadata"] != last.metadata:
            return Outdated()
        if last.mark and not last.mark.adopted and not release.objects.keys().isdisjoint(handed):
            await self._handover.give(release, handed)
            rest = {key: body for key, body in release.objects.items() if key not in handed}
            await self._relist(last, rest, _naming(last, records.PARTIAL))
            secrets = await self._storage.secrets(release.ref)
        for metadata in (secret["metadata"] for secret in secrets):
            if records.MARK in metadata["labels"]:
                await self._storage.label(metadata, dict.fromkeys(records.OUR_LABELS))
        return Done()

    async def uninstall(self, release: Installed, departure: Departure, timeout: float) -> Outcome:
        ref, history = release.ref, await self._storage.history(release.ref)
        if history is None or history.version != release.history.version:
            return Outdated()
        hooks = await self._members.hooks(ref, history.last.contents)
        await self._hooks.clear(hooks, departure.losses)
        await self._handover.give(release, departure.handed)
        # Helm deletes what the last revision lists, and fails on a version that is not served.
        doomed = {
            key: release.ever_listed[key] | {"apiVersion": live["apiVersion"]}
            for key, live in departure.deleted.items()
        }
        # If objects are handed over, the application lives on, and a delete hook is for its end.
        more: Object = {"hooks": []} if departure.handed else {}
        # The label lets a later run know this uninstall, should it be cut short, from a person's.
        await self._relist(
            history.last, doomed, _naming(history.last, records.UNINSTALL, records.PARTIAL), **more
        )
        options = [f"--timeout={timeout:g}s", f"--namespace={ref.namespace}"]
        try:
            await self._helm.write(
                ["uninstall", *options, "--", ref.name],
                seconds=_longest(timeout, len(history.last.contents.hooks)),
            )
        except HelmError as error:
            sent = list(release.objects.values())
            return await self._failed(ref, "uninstall", history.last.number, error, sent, hooks)
        receipt = late_receipt(release, time.time())
        return Done(receipt=receipt, unsettled=receipt is not None)

    async def _prepare(
        self, release: Installed, start: Revision, old: Objects, new: Objects, departure: Departure
    ) -> None:
        """Makes the revision that Helm starts from list only what Helm may delete.

        An object whose `apiVersion` changes gets the new one there. Otherwise Helm fails if the
        old one is served no more, and Helm 4.0 and 4.1 delete the object.
        """
        deletes, listed = (4, 0) <= await self._helm.version() < (4, 2), {}
        for key, body in old.items():
            served = await self._members.served_version(body)
            if key in departure.handed or not (served and release.can_see(key)):
                continue
            if key in new and (deletes or served != body["apiVersion"]):
                served = new[key]["apiVersion"]
            listed[key] = body | {"apiVersion": served}
        if listed != (release.objects if start is release.history.last else release.base_objects):
            await self._relist(start, listed, _naming(start, records.PARTIAL))

    async def _relist(
        self, revision: Revision, objects: Objects, labels: Mapping[str, str | None], **more: object
    ) -> None:
        manifest = "\n---\n".join(encoded(body).decode() for body in objects.values())
        await self._storage.edit(
            revision, lambda record: record.update(manifest=manifest, **more), labels
        )

    async def _options(self, wanted: Wanted, work: Deploy, before: History | None) -> list[str]:
        options = [f"--timeout={wanted.spec.timeout:g}s"]
        if work.taken:
            options.append("--take-ownership")
        # Helm 4 refuses the flag for a release that Helm 3 made, which it goes on patching.
        applies = before.last.server_side if before and before.ever_deployed else bool(work.taken)
        if applies and await self._helm.version() >= (4, 0):
            options.append("--force-conflicts")
        return options

    async def _failed(
        self,
        ref: Ref,
        action: str,
        number: int,
        error: HelmError,
        objects: list[Object],
        hooks: Objects,
    ) -> Outcome:
        context, quotable = self._api.context, [*objects, *hooks.values()]
        said = discreet(str(error), context, *quotable) + omission_advice(str(error), objects)
        try:
            history = await self._storage.history(ref)
        except BackendError:
            return InDoubt(said)
        last = history.last if history else None
        state = state_of(history, context.owner, time.time(), running=False)
        if state is State.OURS_INTERRUPTED and action != "uninstall":
            return InDoubt(said)
        if state is State.THEIRS_RUNNING:
            return Outdated("another Helm was quicker")
        reason = f"{action.title()}Failed"
        if last is None or last.number < number:
            # Helm fails alike whether its record was refused, or is still on its way.
            return InDoubt(said, reason=reason)
        if last.number == number and (cause := await self._hooks.failure(ref, last.contents)):
            said = f"{discreet(cause, context, *quotable)} (helm: {said})"
        return Refused(reason, said)

    async def _lacks_namespace(self, wanted: Wanted) -> bool:
        try:
            namespace = Ref(keys.NAMESPACE, "", wanted.ref.namespace)
            return await self._api.get(NAMESPACES, namespace) is None
        except ApiError as error:
            if error.forbidden:
                return False
            raise

    async def _trim(self, ref: Ref) -> None:
        """Only an upgrade limits the history, and an install that keeps failing would fill it."""
        for secret in (await self._storage.secrets(ref))[: 1 - _KEPT_REVISIONS]:
            if secret["metadata"]["labels"]["status"] == "failed":
                await Applier(self._api).delete(SECRETS, secret)


def _rollback_labels(work: RollBack, mark: Mark, number: int) -> dict[str, str | None]:
    """What the target says of itself is said of the new revision, also in a second attempt."""
    target, stored = work.target, work.target.labels
    own = str(max(target.number, int(stored.get(records.REVISION, 0))))

    def holds(label: str) -> bool:
        return label in stored and stored[label] == own

    vouched = holds(records.REVISION)
    return {
        records.MARK: records.mark_label(mark),
        records.REVISION: str(number),
        records.ROLLBACK: work.rollback.label(number),
        records.SOURCE: stored.get(records.SOURCE) if vouched else None,
        records.EDITED: str(number) if holds(records.EDITED) else None,
        records.PARTIAL: str(number) if work.partial or holds(records.PARTIAL) else None,
    }


def _is_unnoticed(live: Object) -> bool:
    return bool(live["status"].get("observedGeneration") != live["metadata"]["generation"])


def _naming(revision: Revision, *labels: str) -> dict[str, str]:
    return dict.fromkeys(labels, str(revision.number))


def _version(history: History | None) -> str:
    return history.version if history and not history.uninstalled else ""


def _longest(timeout: float, hooks: int) -> float:
    """Helm waits for each hook, and for its deletion. This ends only a Helm that hangs."""
    return 600 + 2 * timeout * hooks
