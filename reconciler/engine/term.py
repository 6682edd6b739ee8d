"""One spell of holding the lease: a fleet that is kept in step with the manifests."""

from contextlib import suppress

import anyio
import structlog

from reconciler.engine.fleet import Fleet
from reconciler.engine.lease import Lease
from reconciler.engine.ledger import Ledger
from reconciler.engine.monitor import Monitor
from reconciler.engine.reloading import Reloader
from reconciler.engine.sentry import Sentry
from reconciler.engine.shared import Shared
from reconciler.engine.threads import in_store
from reconciler.model.errors import StoreError
from reconciler.model.frozen import frozen
from reconciler.model.secrets import Secrets
from reconciler.planning.verdict import Policy
from reconciler.store import history
from reconciler.store.lease import Role

_GLANCE_SECONDS = 0.05
_COMMIT_SECONDS = 0.5
_TRIM_SECONDS = 60

log = structlog.get_logger()


@frozen
class Settings:
    owner: str | None
    interval: float
    grace: float
    take_over: str | None = None


class Term:
    def __init__(self, lease: Lease, manifests: Reloader, settings: Settings) -> None:
        self.lease = lease
        self.fleet: Fleet | None = None
        self._manifests, self._settings = manifests, settings
        self._database, self._owner = lease.store.database, lease.store.owner

    async def run(self, role: Role, monitor: Monitor, secrets: Secrets) -> None:
        """Until it is wound down, or an observer's manifests change."""
        lease, settings = self.lease, self._settings
        revision = self._manifests.revision
        assert revision is not None
        stored = await lease.open_ledger()
        writes = role is Role.DAEMON
        shared = Shared(
            revision=revision,
            ledger=stored if writes else Ledger(stored.state),
            policy=Policy(self._owner, settings.grace, take_over=settings.take_over),
            clock=self._database.clock,
            monitor=monitor,
            secrets=secrets,
            check_lease=lease.check,
            writes=writes,
            interval=settings.interval,
            trusted_since=self._manifests.valid_since,
        )
        self.fleet = fleet = Fleet(shared)
        async with anyio.create_task_group() as group:
            if writes:
                log.info("leading", owner=self._owner)
                group.start_soon(lease.hear_commands, stored, fleet.wake)
                group.start_soon(self._trim_history)
            else:
                log.warning(
                    "newer manifests than ours have been applied; only observing until ours change"
                )
            await self._follow_manifests(fleet)
            group.cancel_scope.cancel()

    async def wind_down(self) -> None:
        """Waits for writes in flight. A slow read is no reason to keep a successor waiting."""
        if self.fleet:
            shared = self.fleet.shared
            shared.stopping = True
            self.fleet.wake()
            await anyio.sleep(_COMMIT_SECONDS)
            while any(
                row.intent and not row.intent.handle for row in shared.ledger.state.rows.values()
            ):
                await anyio.sleep(_GLANCE_SECONDS)

    async def close(self) -> None:
        if self.fleet:
            await self.fleet.close()
        await self.lease.release()

    async def _follow_manifests(self, fleet: Fleet) -> None:
        shared, manifests = fleet.shared, self._manifests
        running: dict[str, anyio.CancelScope] = {}
        used = None
        async with anyio.create_task_group() as controllers:
            while not shared.stopping:
                revision, loaded = manifests.revision, manifests.loaded()
                assert revision is not None and loaded is not None
                if not shared.writes and revision.digest != shared.revision.digest:
                    shared.stopping = True
                elif revision is not used:
                    if shared.writes:
                        await self.lease.announce(loaded)
                    for name in running.keys() - revision.backends.keys():
                        running.pop(name).cancel()
                    await fleet.use(used := revision)
                    for name in revision.backends.keys() - running.keys():
                        running[name] = anyio.CancelScope()
                        controllers.start_soon(_control, fleet, name, running[name])
                elif shared.trusted_since != manifests.valid_since:
                    shared.trusted_since = manifests.valid_since
                    for site in fleet.sites.values():
                        site.agenda.add(site.agenda.unsettled)
                else:
                    await anyio.sleep(_GLANCE_SECONDS)
            fleet.wake()

    async def _trim_history(self) -> None:
        while True:
            await anyio.sleep(_TRIM_SECONDS)
            with suppress(StoreError):
                await in_store(history.trim, self._database, self._owner)


async def _control(fleet: Fleet, name: str, scope: anyio.CancelScope) -> None:
    controller = fleet.controllers.get(name)
    with scope:
        async with anyio.create_task_group() as group:
            if controller:
                group.start_soon(Sentry(controller.site).run)
                await controller.work()
            group.cancel_scope.cancel()
