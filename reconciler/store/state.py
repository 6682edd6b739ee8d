"""Reads one owner's state whole, and changes it in fenced transactions."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from sqlalchemy import Connection, Table, update

from reconciler.model.commit import Commit
from reconciler.model.digest import digest
from reconciler.model.errors import LeaseLostError, OutdatedStateError
from reconciler.model.state import Edits, State
from reconciler.model.value import Value
from reconciler.store import tables
from reconciler.store.bulk import delete_many, insert_many
from reconciler.store.codec import encode
from reconciler.store.commands import append_command, commands_between
from reconciler.store.database import Database, reader
from reconciler.store.deployments import put_deployments
from reconciler.store.history import append_events
from reconciler.store.owners import lock_owner
from reconciler.store.reader import MANIFESTS
from reconciler.store.settings import put_setting

Encoded = Sequence[tuple[Table, str, Sequence[tuple[object, ...]]]]
_NO_COMMIT = Commit("")


class Fence(Value):
    epoch: int
    holder: str


class StateStore(Value):
    database: Database
    owner: str

    def load(self, *, compact: bool = False) -> tuple[State, int]:
        """As `Reader.state`."""
        with self.database.reading() as connection:
            return reader(connection).state(self.owner, compact=compact)

    def commit(self, edits: Edits, fence: Fence, changes: int) -> int:
        """Lands only for the holder of the lease, and only on the state that was read."""
        encoded = _encode(self.owner, edits)
        with self.database.writing() as connection:
            row = lock_owner(connection, self.owner)
            if (row.epoch, row.holder) != (fence.epoch, fence.holder):
                raise LeaseLostError
            if row.changes != changes:
                raise OutdatedStateError
            _write(connection, self.owner, edits, encoded, self._enforced(connection, edits))
        return changes + 1

    def commands_since(self, changes: int) -> tuple[Edits | None, int]:
        """Return what commands have edited since then, if that is known, and the counter."""
        with self.database.reading() as connection:
            now = reader(connection).changes(self.owner)
            return commands_between(connection, self.owner, changes, now), now

    @contextmanager
    def editing(self) -> Iterator[tuple[State, Edits]]:
        """For the operator's commands, which need no lease: a daemon sees the counter move."""
        # Read ahead of the lock, which a daemon's repairs would wait for.
        state, changes = self.load()
        with self.database.writing(idle_seconds=60) as connection:
            if lock_owner(connection, self.owner).changes != changes:
                state, changes = reader(connection).state(self.owner)
            edits = Edits()
            yield state, edits
            if edits:
                encoded = _encode(self.owner, edits)
                _write(connection, self.owner, edits, encoded, state.manifests.commit)
                append_command(connection, self.owner, changes + 1, edits)

    def _enforced(self, connection: Connection, edits: Edits) -> Commit:
        if not edits.events:
            return _NO_COMMIT
        return (edits.manifests or reader(connection).manifests(self.owner)).commit


def apply_edits(connection: Connection, owner: str, edits: Edits) -> None:
    _write(connection, owner, edits, _encode(owner, edits))


def _encode(owner: str, edits: Edits) -> Encoded:
    """Done ahead of the transaction, which holds the owner's lock."""
    scopes = [
        (owner, s.id, digest(s.provider, s.name, s.locator, s.identity or ""), encode(s))
        for s in edits.scopes.values()
        if s
    ]
    rows = [
        (owner, r.scope, r.key, r.address, r.current, encode(r)) for r in edits.rows.values() if r
    ]
    entries = [(owner, entry.id, encode(entry)) for entry in edits.entries.values() if entry]
    backends = [(owner, b.name, encode(b)) for b in edits.backends.values() if b]
    return [
        (tables.scopes, "owner, id, place, data", scopes),
        (tables.objects, "owner, scope, key, address, is_current, data", rows),
        (tables.entries, "owner, id, data", entries),
        (tables.backends, "owner, id, data", backends),
    ]


def _write(
    connection: Connection,
    owner: str,
    edits: Edits,
    encoded: Encoded,
    enforced: Commit = _NO_COMMIT,
) -> None:
    """Deletes before it inserts, so that two rows can swap addresses under the constraints."""
    keys: dict[str, list[str]] = defaultdict(list)
    for scope, key in edits.rows:
        keys[scope].append(key)
    for scope, some in keys.items():
        delete_many(connection, tables.objects, "key", some, owner=owner, scope=scope)
    delete_many(connection, tables.scopes, "id", edits.scopes, owner=owner)
    delete_many(connection, tables.entries, "id", edits.entries, owner=owner)
    delete_many(connection, tables.backends, "id", edits.backends, owner=owner)
    for table, columns, values in encoded:
        insert_many(connection, table, columns, values)
    append_events(connection, owner, edits.events, enforced)
    put_deployments(connection, owner, edits.deployments)
    if edits.manifests:
        put_setting(connection, MANIFESTS + owner, encode([edits.manifests]))
    head: dict[str, Any] = {"changes": tables.owners.c.changes + 1}
    if edits.pauses is not None:
        head["pauses"] = encode(edits.pauses)
    connection.execute(update(tables.owners).where(tables.owners.c.owner == owner).values(head))
