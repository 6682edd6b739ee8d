"""Works out what a release needs: nothing, a repair of its objects, or Helm."""

from reconciler.model import pointer
from reconciler.model.value import replace
from reconciler.providers import Absent, BackendError, Difference, Equal, Present, Update
from reconciler.providers.kubernetes.charts.downloads import is_range, range_note
from reconciler.providers.kubernetes.charts.errors import ChartError
from reconciler.providers.kubernetes.client import keys
from reconciler.providers.kubernetes.client.keys import ObjectKind
from reconciler.providers.kubernetes.objects import diffs
from reconciler.providers.kubernetes.objects.desired import Desired
from reconciler.providers.kubernetes.objects.ignoring import ignored_in
from reconciler.providers.kubernetes.objects.job_runs import cleans_itself_up
from reconciler.providers.kubernetes.objects.records import Rollback
from reconciler.providers.kubernetes.releases.authorities import remembered
from reconciler.providers.kubernetes.releases.crds import Crds
from reconciler.providers.kubernetes.releases.departures import Departures
from reconciler.providers.kubernetes.releases.deployment import DeploymentPlanner
from reconciler.providers.kubernetes.releases.differences import Differences
from reconciler.providers.kubernetes.releases.drift import Comparison, Member, Restorer
from reconciler.providers.kubernetes.releases.installed import Installed, ReleasePut
from reconciler.providers.kubernetes.releases.ownership import Ownership
from reconciler.providers.kubernetes.releases.renderer import ReleaseRenderer
from reconciler.providers.kubernetes.releases.rollbacks import (
    Rollbacks,
    given_up,
    pod_loss,
    rejection_of,
)
from reconciler.providers.kubernetes.releases.state import Goal, Move, State, move_for
from reconciler.providers.kubernetes.releases.storage import History
from reconciler.providers.kubernetes.releases.work import (
    Deploy,
    Recover,
    Repair,
    Unchanged,
    Wait,
    Work,
)


def awaited(history: History) -> str:
    return f"waiting: {_operation(history)}"


def abandoned(release: Installed) -> ChartError:
    history, ref = release.history, release.ref
    secret = f"kubectl delete secret -n {ref.namespace} {history.last.metadata['name']}"
    rollback = f"helm rollback -n {ref.namespace} {ref.name}"
    advice = f"if that has died, run: {rollback if history.deployed else secret}"
    return ChartError("OperationAbandoned", f"{_operation(history)}, for over an hour; {advice}")


def _operation(history: History) -> str:
    return f"revision {history.last.number} is {history.last.status}, by somebody else's Helm"


class Planner:
    def __init__(
        self,
        renderer: ReleaseRenderer,
        restorer: Restorer,
        deployments: DeploymentPlanner,
        ownership: Ownership,
        departures: Departures,
        crds: Crds,
        rollbacks: Rollbacks,
    ) -> None:
        self._renderer = renderer
        self._restorer = restorer
        self._deployments = deployments
        self._ownership = ownership
        self._departures = departures
        self._crds = crds
        self._rollbacks = rollbacks

    async def plan(self, put: ReleasePut) -> Work:
        """Raises `ChartError`, or `BackendError` where something could not be seen."""
        if put.live is None:
            return await self._deployments.plan(put)
        release = put.live.body
        if put.live.manager:
            message = (
                f"it is managed by {put.live.manager}; `reconciler handover` makes that let go"
            )
            raise ChartError("OtherManager", message, conflict=True)
        last, move = release.history.last, move_for(release.state, Goal.ENFORCE)
        status = (Difference("status", last.status, "deployed"),)
        match move:
            case Move.RECOVER:
                note = (
                    f"revision {last.number} was cut short; it is marked as failed, and done again"
                )
                return Recover(Update(status, notes=(note,)))
            case Move.REFUSE:
                raise abandoned(release)
            case Move.WAIT if release.state is State.OURS_RUNNING:
                return Wait(Update(status))
            case Move.WAIT if last.mark is None:
                # Whether it may be adopted is not known until then.
                raise BackendError("OperationInProgress", awaited(release.history), sent=False)
            case Move.WAIT:
                return Wait(Update(status, notes=(awaited(release.history),)))
            case _:
                return await self._rollbacks.due(put, release) or await self._converge(
                    put, release, move
                )

    async def _converge(self, put: ReleasePut, release: Installed, move: Move) -> Work:
        wanted = put.target.body
        if move is Move.COMPARE:
            if rollback := await rejection_of(wanted, release):
                return await self._rolled_back(put, release, rollback)
            if await self._renderer.is_deployed(wanted, release, put.memo):
                return await self._drift(put, release)
        if repair := self._missing(put, release):
            return repair
        upgrade = await self._deployments.plan(put)
        repair = await self._meanwhile(put, release, upgrade) if put.held else None
        return repair or upgrade

    async def _meanwhile(
        self, put: ReleasePut, release: Installed, upgrade: Deploy
    ) -> Repair | None:
        """While an upgrade waits for a person, the deployed revision is repaired.

        What the upgrade would delete is not, nor what somebody has already made as it would be.
        """
        if release.state is not State.DEPLOYED:
            return None
        new, staying = upgrade.rendering.objects, {}
        for key, body in release.base_objects.items():
            seen = release.seen.get(key)
            if key not in new or self._ownership.is_wanted_elsewhere(release.ref, key):
                continue
            if isinstance(seen, Absent) or (
                isinstance(seen, Present)
                and not seen.terminating
                and (body == new[key] or diffs.estimated(seen.body, new[key]))
            ):
                staying[key] = body
        try:
            work = await self._drift(put, replace(_with_missing_crds(release), objects=staying))
        except (BackendError, ChartError):
            return None  # Nothing can be repaired, and the hold is what is to be shown.
        if isinstance(work, Unchanged) or work.assessment.losses or work.assessment.hazard:
            return None
        return replace(work, complete=False)

    async def _rolled_back(self, put: ReleasePut, release: Installed, rollback: Rollback) -> Work:
        """The good revision is repaired, and the manifest waits for a person."""
        if stuck := await self._rollbacks.stuck_pods(release):
            changes, note = (
                Differences(),
                "a Pod of the failed revision is never replaced otherwise",
            )
            changes.add_deleted(stuck, {})
            losses, cause = tuple(map(pod_loss, stuck)), "its rollback has left a Pod behind"
            update = Update(tuple(changes.found), notes=(note,), losses=losses, cause=cause)
            return Repair(update, [], complete=False, deleted=stuck)
        if isinstance(repair := await self._drift(put, _with_missing_crds(release)), Repair):
            return replace(repair, complete=False)
        retry = await self._deployments.plan(put)
        hazard = "; ".join(filter(None, (given_up(rollback, put.memo), retry.assessment.hazard)))
        update = replace(
            retry.assessment, hazard=hazard, rolled_back=True, cause="it is tried again"
        )
        return replace(retry, assessment=update)

    async def _drift(self, put: ReleasePut, release: Installed) -> Unchanged | Repair:
        """An object that cannot be read or restored waits until the others are repaired.

        They may be what it needs, such as the Service of a webhook that checks it.
        """
        if any(isinstance(each, Absent) for each in release.crds.values()):
            # Its objects cannot come back without it.
            crds = await self._crds.of_installed(put, release, only_missing=True)
            if crds.members:
                return Repair(Update(crds.diff), [], complete=False, crds=crds)
        members, unseen = _members(put, release)
        members = await self._restorer.deferring(members)
        existing = [member for member in members if member.live]
        for member in existing:
            await self._ownership.check_listed(release.ref, member.key, member.live or {})
        compared, stopped = await self._restorer.compare_each(put.key, existing)
        obstacles = [*unseen, *stopped.values()]
        differing = {
            m.key: m.live or {} for m in existing if m.key in compared and compared[m.key].diff
        }
        for member in (each for each in existing if each.key in differing):
            compared[member.key] = await self._with_rotation(
                put, release, member, compared[member.key]
            )
        pruning = await self._crds.in_templates(differing, release.objects)
        # What may wait for a person comes last, so that it holds up no other repair.
        risky = {*pruning, *(key for key, each in compared.items() if each.losses)}
        lost = any(m.live is None and not cleans_itself_up(m.desired.body) for m in members)
        later = risky if lost or differing.keys() - risky else set()
        members = [member for member in members if member.key not in later]
        changes, drifted, last = Differences(), [], release.history.last
        for member in members:
            if member.live is None and not cleans_itself_up(member.desired.body):
                changes.add_object(member.key, None, member.desired.body)
            elif member.live and (since := member.live["metadata"].get("deletionTimestamp")):
                changes.add(f"{member.key}/metadata/deletionTimestamp", since, None)
            elif member.key in compared and compared[member.key].diff:
                changes.add_fields(member.key, compared[member.key].diff)
            else:
                continue
            drifted.append(member)
        notes = (*last.notes, *(f"{k}: {n}" for k, each in compared.items() for n in each.notes))
        if is_range(version := put.target.body.spec.version):
            notes += (range_note(version, last.contents.version),)
        if not drifted:
            crds = await self._crds.of_installed(put, release)
            notes += crds.notes
            if crds.members:
                update = Update(crds.diff, hazard=crds.hazard, notes=notes)
                return Repair(update, [], complete=False, crds=crds)
            if obstacles:
                raise obstacles[0]
            return await self._strays(put, release) or Unchanged(Equal(notes))
        notes += tuple(map(str, obstacles))
        update = Update(
            tuple(changes.found),
            hazard="" if later else "; ".join(pruning.values()),
            notes=(f"restored from revision {last.number}, with no hook", *notes),
            changed_by=", ".join(sorted({e for each in compared.values() for e in each.editors})),
            losses=tuple(
                loss for k, each in compared.items() if k not in later for loss in each.losses
            ),
        )
        return Repair(update, drifted, complete=not (obstacles or later))

    async def _with_rotation(
        self, put: ReleasePut, release: Installed, member: Member, found: Comparison
    ) -> Comparison:
        """A generated password that was changed by hand may be the one that works now."""
        live, restored = member.live or {}, member.body(member.live)
        if lost := await self._departures.of_repair(put.target.body, release, live, restored):
            advice = f"to keep it, add /{member.key}/data/NAME to lifecycle.ignore"
            note = f"a generated value was changed by hand; {advice}"
            return replace(found, losses=(*found.losses, *lost), notes=(*found.notes, note))
        return found

    async def _strays(self, put: ReleasePut, release: Installed) -> Repair | None:
        departure = await self._departures.of_strays(put.target.body, release)
        changes = Differences()
        changes.add_deleted(departure.deleted, {})
        count = len(release.objects)
        update = Update(
            tuple(changes.found),
            notes=("a failed revision has made objects that the chart no longer has",),
            losses=departure.losses,
            members=(count + len(departure.deleted), count),
        )
        return Repair(update, [], deleted=departure.deleted) if departure.deleted else None

    def _missing(self, put: ReleasePut, release: Installed) -> Repair | None:
        """What comes back before Helm runs.

        Secrets always do, or `lookup` would make new passwords. The rest does while the same
        upgrade fails, as that may go on for long.
        """
        wanted, last = put.target.body, release.history.last
        if release.history.deployed is None:
            return None
        again = last.status == "failed" and wanted.has_made(last)
        # Objects of the new version must not come before the hook that prepares for them.
        begun = again and not last.contents.stopped_early
        source = release.objects if begun else release.base_objects
        lost = [
            Member(key, Desired(body), None)
            for key, body in source.items()
            if key in release.objects and key in release.base_objects
            if ObjectKind.of(body) == keys.SECRET or (again and not cleans_itself_up(body))
            if release.can_see(key) and release.live(key) is None
            if not self._ownership.is_wanted_elsewhere(release.ref, key)
        ]
        changes = Differences()
        for member in lost:
            changes.add_object(member.key, None, member.desired.body)
        update = Update(tuple(changes.found), notes=("an upgrade follows",))
        return Repair(update, lost, complete=False) if lost else None


def _with_missing_crds(release: Installed) -> Installed:
    """The others stay as they are, since the declared chart is not the deployed one."""
    return replace(release, crds={k: v for k, v in release.crds.items() if isinstance(v, Absent)})


def _members(put: ReleasePut, release: Installed) -> tuple[list[Member], list[BackendError]]:
    """Those that were seen, and why the others were not."""
    members, unseen = [], []
    for key, body in release.objects.items():
        if "" in (ignored := ignored_in(key, put.ignore)):
            continue
        authorities = {
            place: value
            for place, value in remembered(key, body, put.memo).items()
            if not any(pointer.within(place, each) for each in ignored)
        }
        try:
            live = release.live(key)
        except BackendError as error:
            unseen.append(error)
        else:
            members.append(Member(key, Desired(body), live, ignored, put.revert_edits, authorities))
    return members, unseen
