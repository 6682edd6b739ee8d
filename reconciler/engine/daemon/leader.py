"""One period of holding the lease, during which controllers run on the latest good manifests."""

import anyio
import structlog
from anyio.abc import TaskGroup

from reconciler.engine.controller.controller import Controller
from reconciler.engine.controller.controller_set import ControllerSet
from reconciler.engine.controller.drift import DriftDetector
from reconciler.engine.daemon.deployments import Deployments
from reconciler.engine.daemon.reloader import Reloader
from reconciler.engine.logs import tolerating
from reconciler.engine.monitor import Monitor
from reconciler.engine.runtime import Mode, Runtime
from reconciler.engine.state.cache import StateCache, StoredStateCache
from reconciler.engine.state.lease import POLL_SECONDS, Lease
from reconciler.engine.threads import in_store
from reconciler.manifests.revision import Revision
from reconciler.model.clock import SteadyClock
from reconciler.model.errors import OutdatedStateError, StoreError
from reconciler.model.secrets import Secrets
from reconciler.model.value import Value
from reconciler.planning.context import Policy
from reconciler.store import deployments as stored_deployments
from reconciler.store import history
from reconciler.store.lease import Role

_COMMIT_SECONDS = 0.5
_FLUSH_SECONDS = 1
_FOLLOW_SECONDS = 0.2
_TRIM_SECONDS = 60

log = structlog.get_logger()


class Settings(Value):
    owner: str | None
    interval: float
    grace: float
    take_over: str | None = None


class Leadership:
    def __init__(self, lease: Lease, manifests: Reloader, settings: Settings, news: int) -> None:
        """`news` is that of the manifests with which the lease was won."""
        self.lease = lease
        self.controllers: ControllerSet | None = None
        self._manifests, self._settings = manifests, settings
        self._database, self._owner = lease.store.database, lease.store.owner
        self._news = news
        self._running: dict[str, anyio.CancelScope] = {}

    async def run(self, role: Role, monitor: Monitor, secrets: Secrets) -> None:
        """Run until it is wound down, or an observer's manifests change."""
        settings, revision = self._settings, self._manifests.revision
        assert revision is not None
        stored = await self.lease.open_cache()
        mode = Mode.RUN if role is Role.DAEMON else Mode.OBSERVE
        runtime = Runtime(
            revision=revision,
            cache=stored if mode.writes else StateCache(stored.state),
            policy=Policy(
                self._owner, settings.grace, take_over=settings.take_over, unattended=True
            ),
            mode=mode,
            clock=SteadyClock(self._database.clock),
            monitor=monitor,
            secrets=secrets,
            check_lease=self.lease.check,
            interval=settings.interval,
            valid_since=self._manifests.valid_since,
            is_on_disk=self._manifests.is_on_disk,
        )
        del revision  # Or this frame would keep it after every later edit.
        self.controllers = ControllerSet(runtime)
        async with anyio.create_task_group() as group:
            if mode.writes:
                log.info("leading", owner=self._owner)
                group.start_soon(self._follow_store, stored, runtime.clock)
                group.start_soon(self._flush, stored)
                group.start_soon(self._keep_history)
            else:
                log.warning(
                    "newer manifests than ours have been applied; only observing until ours change"
                )
            group.start_soon(self.controllers.inputs.follow, self.controllers.revise)
            await self._follow_manifests(self.controllers)
            group.cancel_scope.cancel()

    async def wind_down(self) -> None:
        """Wait for writes in flight. A slow read is no reason to keep a successor waiting."""
        if self.controllers:
            self.controllers.stop()
            self._manifests.changed.set()
            await anyio.sleep(_COMMIT_SECONDS)
            while any(controller.sender.sending for controller in self.controllers):
                await anyio.sleep(0.05)

    async def close(self) -> None:
        if self.controllers:
            await self.controllers.close()
        await self.lease.release()

    async def _follow_manifests(self, controllers: ControllerSet) -> None:
        runtime, manifests, used = controllers.runtime, self._manifests, None
        latest = await in_store(stored_deployments.latest, self._database, self._owner)
        deployments = Deployments(controllers, manifests, latest)
        unstored = ("the state of the manifests is not stored yet", StoreError, OutdatedStateError)
        async with anyio.create_task_group() as group:
            while not runtime.stopping:
                revision, valid_since = manifests.revision, manifests.valid_since
                assert revision is not None
                if not runtime.mode.writes and manifests.news != self._news:
                    break
                # Pruning stops at once, but starts again only on the revision that mended it.
                if valid_since is None or revision is used:
                    self._set_valid_since(controllers, valid_since)
                with tolerating(*unstored):
                    await deployments.record()
                if revision is not used:
                    await self._use(used := revision, controllers, group)
                    continue
                with tolerating(*unstored):
                    await deployments.follow()
                await manifests.changed.wait(_FOLLOW_SECONDS if deployments.under_way else 1)
            controllers.stop()

    async def _use(self, revision: Revision, controllers: ControllerSet, group: TaskGroup) -> None:
        if controllers.runtime.mode.writes and (loaded := self._manifests.loaded()):
            await self.lease.announce(loaded)
        for name in self._running.keys() - revision.backends.keys():
            self._running.pop(name).cancel()
        await controllers.use(revision)
        for name in revision.backends.keys() - self._running.keys():
            self._running[name] = anyio.CancelScope()
            group.start_soon(_control, controllers.by_name[name], self._running[name])

    def _set_valid_since(self, controllers: ControllerSet, valid_since: float | None) -> None:
        if controllers.runtime.valid_since != valid_since:
            controllers.runtime.valid_since = valid_since
            for controller in controllers:
                controller.queue.add(controller.progress.unsettled)

    async def _follow_store(self, cache: StoredStateCache, clock: SteadyClock) -> None:
        """Hear of the operator's commands, and of steps of the clock that they are dated by."""
        while True:
            await anyio.sleep(POLL_SECONDS)
            if step := clock.step():
                with tolerating("deadlines are not moved yet", StoreError, OutdatedStateError):
                    await cache.follow_step(clock, step)
                    log.warning("the clock was set; deadlines move with it", seconds=round(step))
                    if loaded := self._manifests.loaded():
                        await self.lease.announce(loaded, redate=True)
            await self.lease.hear_commands(cache)
            with tolerating("requests to fetch go unheard", StoreError):
                await self._manifests.hear_standbys(self._database, self._owner)

    async def _flush(self, cache: StoredStateCache) -> None:
        while True:
            await anyio.sleep(_FLUSH_SECONDS)
            with tolerating("what is staged is not stored yet", StoreError, OutdatedStateError):
                await cache.flush()

    async def _keep_history(self) -> None:
        while True:
            with tolerating("older events are not sorted into incidents", StoreError):
                await in_store(history.sort_into_incidents, self._database, self._owner)
            await anyio.sleep(_TRIM_SECONDS)
            with tolerating("the history is not trimmed", StoreError):
                await in_store(history.trim, self._database, self._owner)


async def _control(controller: Controller, scope: anyio.CancelScope) -> None:
    with scope:
        async with anyio.create_task_group() as group:
            group.start_soon(DriftDetector(controller).run)
            await controller.run()
            group.cancel_scope.cancel()
