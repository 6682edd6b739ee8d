"""One writer per owner. The lease lapses by itself, so there is never a lock to clear."""

from enum import StrEnum
from typing import Any

from sqlalchemy import Connection, Row, select, text, update

from reconciler.model.deployment import ManifestsState
from reconciler.model.state import Edits
from reconciler.model.value import Value
from reconciler.store.database import Database, reader
from reconciler.store.owners import lock_owner
from reconciler.store.state import apply_edits
from reconciler.store.tables import owners

LEASE_SECONDS = 10.0

# Postgres ends a transaction that idles between statements, but waits for ever, with the owner's
# lock held, for a client that froze or was cut off in the middle of one.
_END_STALLED_WRITER = text("""
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND usename = current_user AND backend_xid IS NOT NULL
      AND pid IN (SELECT pid FROM pg_locks WHERE relation = to_regclass('owners'))
      AND state = 'active' AND wait_event_type = 'Client'
      AND query_start < clock_timestamp() - interval '5 seconds'
""")


class Role(StrEnum):
    DAEMON = "daemon"
    COMMAND = "command"
    OBSERVER = "observer"
    """A daemon whose manifests were superseded. It writes nothing, so anyone may displace it."""


class Loaded(Value):
    """A revision of the manifests, and how many seconds ago this process read it."""

    digest: str
    age: float
    leeway: float = 0
    """How much later the read may have been, as a fetch takes time. Both ends err to be safe."""


class Granted(Value):
    epoch: int
    role: Role


class Taken(Value):
    holder: str
    role: Role
    expires_at: float


class LeaseStore:
    def __init__(self, database: Database, owner: str, holder: str) -> None:
        self.database, self.owner, self.holder = database, owner, holder
        self._watched = (0, 0.0, 0.0)
        """Another's epoch and expiry as last seen, and when that lapses by our own clock."""

    def acquire(self, role: Role, loaded: Loaded) -> Granted | Taken:
        ours = select(owners).where(owners.c.owner == self.owner)
        # A look first, so that a standby takes no lock that the leader could have to wait for.
        with self.database.reading() as connection:
            seen = connection.execute(ours).first()
            claim = seen and self._claim(seen, self.database.now(connection), role, loaded)
            if isinstance(claim, Taken):
                return claim
            if self.database.postgres:
                connection.execute(_END_STALLED_WRITER)
        with self.database.writing() as connection:
            lock_owner(connection, self.owner)
            # The row's own lock keeps a late renewal from landing between this and the update.
            row = connection.execute(ours.with_for_update()).one()
            now = self.database.now(connection)
            claim = self._claim(row, now, role, loaded)
            if isinstance(claim, Taken):
                return claim
            role = claim
            connection.execute(
                update(owners)
                .where(owners.c.owner == self.owner)
                .values(
                    epoch=row.epoch + 1,
                    holder=self.holder,
                    role=role,
                    expires_at=now + LEASE_SECONDS,
                )
            )
            if role is not Role.OBSERVER:
                self._announce(connection, row.epoch + 1, loaded)
            return Granted(row.epoch + 1, role)

    def renew(self, epoch: int) -> bool:
        with self.database.writing() as connection:
            return self.renew_within(connection, epoch)

    def renew_within(self, connection: Connection, epoch: int) -> bool:
        expires_at = self.database.now(connection) + LEASE_SECONDS
        return self._update(connection, epoch, expires_at=expires_at)

    def release(self, epoch: int) -> None:
        with self.database.writing() as connection:
            self._update(connection, epoch, holder="", role="", expires_at=0)

    def announce(self, epoch: int, loaded: Loaded, redate: bool = False) -> None:
        """Tell successors which manifests are the newest. `redate` after the clock was set."""
        with self.database.writing() as connection:
            self._announce(connection, epoch, loaded, redate)

    def report_unenforced(self, manifests: ManifestsState) -> None:
        """Store why a daemon enforces nothing, unless another process holds the lease."""
        with self.database.reading() as connection:
            row = connection.execute(select(owners).filter_by(owner=self.owner)).first()
            held = row and row.holder and self._is_live(row, self.database.now(connection))
            if held or (before := reader(connection).manifests(self.owner)) == manifests:
                return
        from_git = manifests.rejected or manifests.unfetched
        events = manifests.events_since(before, self.database.clock.now()) if from_git else []
        with self.database.writing() as connection:
            lock_owner(connection, self.owner)
            apply_edits(connection, self.owner, Edits(manifests=manifests, events=events))

    def changes(self) -> int:
        with self.database.reading() as connection:
            return reader(connection).changes(self.owner)

    def _claim(self, row: Row[Any], now: float, role: Role, loaded: Loaded) -> Role | Taken:
        # A revision from the future was dated before the clock was set back, and proves nothing.
        superseded = row.revision != loaded.digest and now - loaded.age < row.revision_at <= now
        if superseded and role is Role.DAEMON:
            role = Role.OBSERVER
        displaces = row.role == Role.OBSERVER and role is not Role.OBSERVER
        if row.holder not in ("", self.holder) and self._is_live(row, now) and not displaces:
            return Taken(row.holder, Role(row.role), row.expires_at)
        return role

    def _is_live(self, row: Row[Any], now: float) -> bool:
        """Time each renewal on our own monotonic clock, which no one can set."""
        monotonic = self.database.clock.monotonic()
        epoch, expires_at, lapses = self._watched
        if (row.epoch, row.expires_at) != (epoch, expires_at):
            left = min(row.expires_at - now, LEASE_SECONDS)
            # Renewed since we last looked and yet expired: the clock was set forward.
            stepped = left <= 0 and row.epoch == epoch and monotonic < lapses
            lapses = monotonic + (LEASE_SECONDS if stepped else left)
            self._watched = (row.epoch, row.expires_at, lapses)
        return monotonic < lapses

    def _announce(
        self, connection: Connection, epoch: int, loaded: Loaded, redate: bool = False
    ) -> None:
        known = connection.scalar(select(owners.c.revision).where(owners.c.owner == self.owner))
        if redate or known != loaded.digest:
            at = self.database.now(connection) - loaded.age + loaded.leeway
            self._update(connection, epoch, revision=loaded.digest, revision_at=at)

    def _update(self, connection: Connection, epoch: int, **values: object) -> bool:
        ours = (
            owners.c.owner == self.owner,
            owners.c.epoch == epoch,
            owners.c.holder == self.holder,
        )
        return connection.execute(update(owners).where(*ours).values(**values)).rowcount == 1


def is_led(database: Database, owner: str) -> bool:
    """Whether a daemon enforces this owner's manifests now."""
    with database.reading() as connection:
        row = connection.execute(select(owners).filter_by(owner=owner)).first()
        return bool(row and row.role == Role.DAEMON and row.expires_at > database.now(connection))
