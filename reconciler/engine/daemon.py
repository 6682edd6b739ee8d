"""The daemon: it follows the manifests, contends for the lease, and enforces while it leads."""

import signal
from dataclasses import dataclass

import anyio
import structlog
from anyio.abc import TaskGroup

from reconciler.engine.fleet import Fleet
from reconciler.engine.lease import POLL_SECONDS, Lease
from reconciler.engine.ledger import Ledger
from reconciler.engine.monitor import Monitor
from reconciler.engine.reloading import Reloader
from reconciler.engine.sentry import Sentry
from reconciler.engine.shared import Shared
from reconciler.engine.threads import in_store
from reconciler.model.errors import LeaseLostError, StoreError, StoreVersionError
from reconciler.model.mark import new_owner
from reconciler.model.secrets import Secrets
from reconciler.model.state import State
from reconciler.planning.verdict import Policy
from reconciler.store import history, owners, schema
from reconciler.store.database import Database
from reconciler.store.lease import Granted, Role
from reconciler.store.state import StateStore

_FINISH_SECONDS = 5
_TRIM_SECONDS = 60
_CONTEND_SECONDS = 0.5

log = structlog.get_logger()


@dataclass(frozen=True, slots=True)
class Settings:
    owner: str | None
    interval: float
    grace: float
    take_over: str | None = None


class Daemon:
    def __init__(
        self, reloader: Reloader, database: Database, settings: Settings, secrets: Secrets
    ) -> None:
        self.manifests, self.database = reloader, database
        self.owner = settings.owner
        self.store_fault: str | None = "it has not been reached yet"
        self.fleet: Fleet | None = None
        """Set while this replica holds the lease."""
        self.monitor = Monitor()
        self._settings, self._secrets = settings, secrets
        self._stopping = False

    @property
    def leading(self) -> bool:
        return self.fleet is not None and self.fleet.shared.writes

    async def state(self) -> State:
        """From memory while leading, else from the database. Raises `StoreError`."""
        if self.fleet:
            return self.fleet.shared.ledger.state
        if self.owner is None or self.store_fault:
            raise StoreError(self.store_fault or "the database has not been reached yet")
        return (await in_store(StateStore(self.database, self.owner).load))[0]

    async def run(self) -> None:
        """Until SIGTERM or SIGINT. Raises only for a database from a newer release."""
        async with anyio.create_task_group() as group:
            group.start_soon(self._stop_on_signal, group)
            group.start_soon(self.manifests.run)
            await self._contend()
            group.cancel_scope.cancel()

    async def _stop_on_signal(self, group: TaskGroup) -> None:
        with anyio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:
            log.info("stopping", signal=(await anext(signals)).name)
            self._stopping = True
            if self.fleet:
                self.fleet.shared.stopping = True
                self.fleet.wake()
                with anyio.move_on_after(_FINISH_SECONDS):
                    await anext(signals)
            group.cancel_scope.cancel()
            # A further signal must not cut the last commit short.
            with anyio.move_on_after(_FINISH_SECONDS, shield=True):
                while self.fleet:
                    await anyio.sleep(0.01)

    async def _contend(self) -> None:
        lease: Lease | None = None
        standing_by = ""
        while not self._stopping:
            try:
                with anyio.fail_after(30):
                    owner = await self._open_store()
                    lease = lease or Lease(self.database, owner)
                    loaded = self.manifests.loaded()
                    answer = await lease.acquire(Role.DAEMON, loaded) if loaded else None
                self._note_store(None)
                if isinstance(answer, Granted):
                    standing_by = ""
                    await self._hold(lease, answer.role)
                elif answer and answer.holder != standing_by:
                    standing_by = answer.holder
                    log.info("standing by", leader=answer.holder, owner=owner)
            except* StoreVersionError:
                raise
            except* (StoreError, TimeoutError) as errors:
                self._note_store(_first(errors))
            except* LeaseLostError:
                log.warning("the lease is lost; nothing more is written until it is won again")
            if not self._stopping:
                await anyio.sleep(_CONTEND_SECONDS)

    async def _open_store(self) -> str:
        """Also after a loss: the same owner then rebuilds its state from the marks."""
        if self.store_fault is None and self.owner:
            if self.manifests.revision is None:
                await in_store(schema.exists, self.database)
            return self.owner
        if await in_store(schema.migrate, self.database):
            log.info("database migrated", database=self.database.name)
        if self._settings.owner is None:
            proposal = self.owner or new_owner()
            stored = await in_store(owners.owner_for_writing, self.database, proposal)
            self.owner = self.owner or stored
        assert self.owner is not None
        return self.owner

    async def _hold(self, lease: Lease, role: Role) -> None:
        try:
            async with anyio.create_task_group() as group:
                group.start_soon(lease.keep)
                group.start_soon(self._report_store, lease)
                await self._enforce(lease, role, group)
                group.cancel_scope.cancel()
        finally:
            if self.fleet:
                await self.fleet.close()
            await lease.release()
            self.fleet = None

    async def _enforce(self, lease: Lease, role: Role, group: TaskGroup) -> None:
        revision, settings = self.manifests.revision, self._settings
        assert revision is not None and self.owner is not None
        stored = await lease.open_ledger()
        writes = role is Role.DAEMON
        shared = Shared(
            revision=revision,
            ledger=stored if writes else Ledger(stored.state),
            policy=Policy(self.owner, settings.grace, take_over=settings.take_over),
            clock=self.database.clock,
            monitor=self.monitor,
            secrets=self._secrets,
            check_lease=lease.check,
            writes=writes,
            interval=settings.interval,
            trusted_since=self.manifests.valid_since,
        )
        self.fleet = fleet = Fleet(shared)
        if writes:
            log.info("leading", owner=self.owner)
            group.start_soon(lease.hear_commands, stored, fleet.wake)
            group.start_soon(self._trim_history, self.owner)
        else:
            log.warning(
                "newer manifests than ours have been applied; only observing until ours change"
            )
        await self._follow_manifests(fleet, lease)

    async def _follow_manifests(self, fleet: Fleet, lease: Lease) -> None:
        shared = fleet.shared
        running: dict[str, anyio.CancelScope] = {}
        used = None
        async with anyio.create_task_group() as controllers:
            while not shared.stopping:
                revision, loaded = self.manifests.revision, self.manifests.loaded()
                assert revision is not None and loaded is not None
                if not shared.writes and revision.digest != shared.revision.digest:
                    shared.stopping = True
                elif revision is not used:
                    if shared.writes:
                        await lease.announce(loaded)
                    for name in running.keys() - revision.backends.keys():
                        running.pop(name).cancel()
                    await fleet.use(used := revision)
                    for name in revision.backends.keys() - running.keys():
                        running[name] = anyio.CancelScope()
                        controllers.start_soon(_control, fleet, name, running[name])
                elif shared.trusted_since != self.manifests.valid_since:
                    shared.trusted_since = self.manifests.valid_since
                    for site in fleet.sites.values():
                        site.agenda.add(site.agenda.unsettled)
                else:
                    await anyio.sleep(POLL_SECONDS / 5)
            fleet.wake()

    async def _trim_history(self, owner: str) -> None:
        while True:
            await anyio.sleep(_TRIM_SECONDS)
            await in_store(history.trim, self.database, owner)

    async def _report_store(self, lease: Lease) -> None:
        while True:
            await anyio.sleep(POLL_SECONDS)
            self._note_store(lease.fault)

    def _note_store(self, error: BaseException | None) -> None:
        fault = error and (str(error) or f"database {self.database.name} gives no answer")
        if fault and fault != self.store_fault:
            log.error("the database is unusable; nothing is written until it is back", cause=fault)
        elif self.store_fault and not fault:
            log.info("the database answers", database=self.database.name)
        self.store_fault = fault or None


async def _control(fleet: Fleet, name: str, scope: anyio.CancelScope) -> None:
    controller = fleet.controllers.get(name)
    with scope:
        async with anyio.create_task_group() as group:
            if controller:
                group.start_soon(Sentry(controller.site).run)
                await controller.work()
            group.cancel_scope.cancel()


def _first(errors: BaseException) -> BaseException:
    return _first(errors.exceptions[0]) if isinstance(errors, BaseExceptionGroup) else errors
