"""Records each revision that the leader meets, and follows the newest until it is live."""

import time
from collections.abc import Iterable, Sequence
from functools import partial

from reconciler.engine.controller.controller_set import ControllerSet
from reconciler.engine.daemon.changes import Baseline, changed_addresses, outputs_used, users_of
from reconciler.engine.daemon.last_guards import GuardFinder
from reconciler.engine.daemon.reloader import Reloader
from reconciler.engine.threads import compute
from reconciler.manifests.revision import Revision
from reconciler.model.address import Address, whole_of
from reconciler.model.deployment import Deployment, ManifestsState, about
from reconciler.model.desired import Declared
from reconciler.model.history import Event
from reconciler.model.lifecycle import LastGuards
from reconciler.model.state import Edits
from reconciler.model.status import Reason
from reconciler.model.value import replace
from reconciler.reporting.history import short_revision
from reconciler.reporting.revisions import Stage, is_counted, is_unsettled, verdict

_REST_PER_LOOK = 20
_NAMED = 3


class Deployments:
    """Its methods raise `StoreError` or `OutdatedStateError`, and may then be called again."""

    def __init__(
        self, controllers: ControllerSet, manifests: Reloader, latest: Sequence[Deployment]
    ) -> None:
        """`latest` is the stored one that was enforced, and those that were rejected since."""
        self._controllers, self._runtime = controllers, controllers.runtime
        self._manifests = manifests
        self._newest = latest[-1] if latest else None
        self._enforced = latest[0] if latest and latest[0].enforced else None
        self._guards = GuardFinder(controllers, manifests, self._enforced)
        self._baseline: Baseline | None = None
        self._checked: Revision | None = None
        self._judged_version, self._judge_at = -1, 0.0

    @property
    def under_way(self) -> bool:
        return self._enforced is None or not self._enforced.outcome

    async def record(self) -> None:
        """Store what has become of the manifests. Call it before the controllers take them."""
        revision, after = self._manifests.revision, self._manifests.state()
        assert revision is not None
        guards = await self._guards.update(revision)
        state, enforced = self._runtime.cache.state, self._enforced
        before, now = state.manifests, self._runtime.clock.now()
        # An `apply` between two daemons leaves another revision than the last deployment's.
        same = enforced is not None and enforced.commit.id == after.revision
        same = same and before.revision in ("", after.revision)
        if same and enforced and enforced.checked:
            taken = self._runtime.revision
            self._baseline, self._checked = None, taken if taken.loaded is revision else revision
        elif self._baseline is None:
            tainted_since = enforced.at if enforced and not enforced.checked else float("inf")
            digests = self._digests(a for a, e in state.entries.items() if is_unsettled(e))
            self._baseline = Baseline(self._checked, state.entries.copy(), digests, tainted_since)
        new = [] if same else await self._enforcing(revision, after, guards, now)
        new += await self._rejecting(after, new[-1] if new else self._newest, now)
        if same and enforced and enforced.guards != guards:
            new.insert(0, replace(enforced, guards=guards))
        if new or after != before:
            await self._store(
                Edits(manifests=after, deployments=new), after.events_since(before, now)
            )

    async def follow(self) -> None:
        """Note what the enforced revision changed, and announce when it fails or is live."""
        cache, revision, current = self._runtime.cache, self._runtime.revision, self._enforced
        name = revision.commit or revision.digest
        if current is None or current.commit.id != name or not self._runtime.mode.writes:
            return
        if not current.checked:
            backends = self._controllers.by_name
            if not all(_covers(backends[each].checked, revision) for each in revision.backends):
                return
            baseline, state, behind = self._baseline, cache.state.copy(), self._behind()
            assert baseline is not None
            work = partial(
                changed_addresses, baseline, revision, state, self._digests(baseline.digests)
            )
            changed = await compute(len(state.entries), work)
            current = replace(current, checked=True, changed=changed, behind=behind)
        elif (current.outcome == Stage.LIVE and not current.behind) or not self._is_time_to_judge():
            return
        current, events = self._judge(current)
        if current != self._enforced:
            await self._store(Edits(deployments=[current]), events)
        self._baseline, self._checked = None, revision

    async def _enforcing(
        self, revision: Revision, state: ManifestsState, guards: LastGuards, now: float
    ) -> list[Deployment]:
        former = self._enforced
        ancestry = await self._manifests.ancestry(
            state.revision, former.commit.id if former else ""
        )
        touched = (u for u in revision.broken if not (former and u.digest in former.broken))
        new = Deployment(
            number=self._newest.number + 1 if self._newest else 1,
            at=now,
            commit=state.commit,
            ancestry=ancestry,
            problems=tuple(problem for unit in touched for problem in unit.problems),
            broken=tuple(unit.digest for unit in revision.broken),
            guards=guards,
        )
        # Nobody asks any more what a revision changed that was live and is overtaken.
        finished = former and former.outcome == Stage.LIVE
        return [replace(former, changed=()), new] if former and finished else [new]

    async def _rejecting(
        self, state: ManifestsState, newest: Deployment | None, now: float
    ) -> list[Deployment]:
        commit = state.rejected
        if not (commit and newest) or commit.id in (state.revision, newest.commit.id):
            return []
        ancestry = await self._manifests.ancestry(commit.id, state.revision)
        return [Deployment(newest.number + 1, now, commit, ancestry, False, state.faults)]

    def _digests(self, addresses: Iterable[Address]) -> dict[Address, str]:
        entries, controllers = self._runtime.cache.state.entries, self._controllers.by_name
        digests = {}
        for entry in filter(None, map(entries.get, addresses)):
            controller = controllers.get(entry.backend)
            resource = controller and controller.desired.resources.by_address.get(entry.id)
            if isinstance(resource, Declared):
                digests[entry.id] = resource.digest
        return digests

    def _behind(self) -> tuple[Address, ...]:
        """Return what may be Synced only because it has yet to hear of a new output."""
        revision, entries = self._runtime.revision, self._runtime.cache.state.entries
        if not revision.wanted:
            return ()
        used = outputs_used(revision)
        busy = {each.name for each in self._controllers if each.has_new_outputs}
        hearing = {user for user in used if revision.resources[user].backend.name in busy}
        unsettled = (e for e in entries.values() if is_unsettled(e) and is_counted(e))
        sources = {whole_of(entry.address) for entry in unsettled if not entry.retired}
        return tuple(sorted(hearing | users_of(sources | hearing, used)))

    def _is_time_to_judge(self) -> bool:
        changed = self._runtime.cache.version != self._judged_version
        return changed and time.monotonic() >= self._judge_at

    def _judge(self, current: Deployment) -> tuple[Deployment, list[Event]]:
        """It reads every entry, so with many it rests a while afterwards."""
        cache, began = self._runtime.cache, time.monotonic()
        if current.behind:
            still = set(self._behind())
            current = replace(current, behind=tuple(a for a in current.behind if a in still))
        found = verdict(current.commit.id, [current], cache.state)
        self._judge_at = began + _REST_PER_LOOK * (time.monotonic() - began)
        if not found.final or current.outcome in (found.state, Stage.LIVE):
            # Look again if this is not stored yet, or if a pass may end and store nothing.
            if current == self._enforced and not any(c.has_new_outputs for c in self._controllers):
                self._judged_version = cache.version
            return current, []
        news, revision = [], f"revision {short_revision(current.commit.id)}"
        if found.state is Stage.LIVE:
            news = [("deployed", f"{revision} is live")]
        elif found.state is Stage.FAILED:
            news = [("deploy failed", f"{revision}: {'; '.join(found.problems[:_NAMED])}")]
        now = self._runtime.clock.now()
        events = [about(current.commit, name, message, now) for name, message in news]
        return replace(current, outcome=found.state), events

    async def _store(self, edits: Edits, events: list[Event]) -> None:
        runtime = self._runtime
        # The history names commits. An edit of a file shows in what it changes.
        edits.events = events if runtime.revision.commit else []
        await runtime.cache.commit(edits, runtime.cache.generation)
        runtime.monitor.happened(events)
        for each in edits.deployments:
            self._enforced = each if each.enforced else self._enforced
            if not self._newest or each.number >= self._newest.number:
                self._newest = each


def _covers(checked: Revision | None, revision: Revision) -> bool:
    """Whether a controller has compared these manifests, and each live input has been tried."""
    if checked is None or (checked.loaded or checked) is not (revision.loaded or revision):
        return False
    faults = (each.unknown for each in checked.sets.values())
    return not any(fault and fault.reason == Reason.STARTING for fault in faults)
