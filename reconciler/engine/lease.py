"""Holding the owner's lease: renewing it, knowing when it may be lost, hearing of commands."""

import os
import secrets
import socket
from collections.abc import Callable
from contextlib import suppress

import anyio

from reconciler.engine.ledger import StoredLedger
from reconciler.engine.threads import in_store
from reconciler.model.errors import LeaseLostError, StoreError
from reconciler.store.database import Database
from reconciler.store.lease import LEASE_SECONDS, Granted, LeaseStore, Loaded, Role, Taken
from reconciler.store.state import Fence, StateStore

RENEW_SECONDS = 1.0
POLL_SECONDS = 0.25
# We stop writing this long before anyone else may start.
_MARGIN_SECONDS = 2.0


class Lease:
    def __init__(self, database: Database, owner: str) -> None:
        holder = f"{socket.gethostname()}:{os.getpid()}:{secrets.token_hex(3)}"
        self.store = LeaseStore(database, owner, holder)
        self.fault: StoreError | None = None
        """Why the last renewal failed."""
        self._clock = database.clock
        self._epoch = 0
        self._deadline = float("-inf")

    @property
    def held(self) -> bool:
        return self._clock.monotonic() < self._deadline

    def check(self) -> None:
        if not self.held:
            raise LeaseLostError

    async def acquire(self, role: Role, loaded: Loaded) -> Granted | Taken:
        asked = self._clock.monotonic()
        answer = await in_store(self.store.acquire, role, loaded)
        if isinstance(answer, Granted):
            self._epoch, self.fault = answer.epoch, None
            self._deadline = asked + LEASE_SECONDS - _MARGIN_SECONDS
        return answer

    async def renew(self) -> None:
        asked = self._clock.monotonic()
        renewed = await in_store(self.store.renew, self._epoch)
        self._deadline = asked + LEASE_SECONDS - _MARGIN_SECONDS if renewed else float("-inf")

    async def announce(self, loaded: Loaded) -> None:
        await in_store(self.store.announce, self._epoch, loaded)

    async def release(self) -> None:
        self._deadline = float("-inf")
        with anyio.move_on_after(2, shield=True), suppress(StoreError):
            await in_store(self.store.release, self._epoch)

    async def open_ledger(self) -> StoredLedger:
        state = StateStore(self.store.database, self.store.owner)
        ledger = StoredLedger(state, Fence(self._epoch, self.store.holder))
        await ledger.catch_up()
        return ledger

    async def keep(self) -> None:
        """Renews until the lease is lost, and then raises."""
        while True:
            await anyio.sleep(max(min(RENEW_SECONDS, self._deadline - self._clock.monotonic()), 0))
            self.check()
            fault = StoreError(f"database {self.store.database.name} gives no answer")
            with anyio.move_on_after(self._deadline - self._clock.monotonic()):
                try:
                    await self.renew()
                    self.fault = None
                    continue
                except StoreError as error:
                    fault = error
            self.fault = fault

    async def hear_commands(self, ledger: StoredLedger, wake: Callable[[], None]) -> None:
        while True:
            await anyio.sleep(POLL_SECONDS)
            with suppress(StoreError), anyio.move_on_after(3 * LEASE_SECONDS):
                if await ledger.catch_up(await in_store(self.store.changes)):
                    wake()
