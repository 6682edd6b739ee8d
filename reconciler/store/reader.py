"""Reads whose state a database holds, and that state.

The SQL is plain, so that it runs with or without SQLAlchemy.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from reconciler.model.deployment import ManifestsState
from reconciler.model.errors import UsageError
from reconciler.model.mark import new_owner
from reconciler.model.pause import Pause
from reconciler.model.state import BackendState, ObjectRecord, ResourceStatus, Scope, State
from reconciler.model.value import Value
from reconciler.store.codec import SharedText, decode

Record = TypeVar("Record")

DEFAULT_OWNER = "default_owner"
MANIFESTS = "manifests of "
_NAMED = 20


class Reader(Value):
    select: Callable[[str, Mapping[str, str]], Iterable[Sequence[Any]]]
    """Runs a query with named parameters, in one transaction."""

    def state(self, owner: str, *, compact: bool = False) -> tuple[State, int]:
        """The state, and the value of the change counter that it belongs to.

        To be `compact` takes twice as long, and is worth it for a state that is kept.
        """
        mine = {"owner": owner}

        def records(table: str, kind: type[Record]) -> Iterator[Record]:
            stored = self.select(f"SELECT data FROM {table} WHERE owner = :owner", mine)
            return (decode(kind, text, table) for (text,) in stored)

        query = "SELECT changes, pauses FROM owners WHERE owner = :owner"
        [(changes, pauses)] = [*self.select(query, mine)] or [(0, "[]")]
        rows, entries = records("objects", ObjectRecord), records("entries", ResourceStatus)
        if compact:
            copies = SharedText()
            rows, entries = map(copies.row, rows), map(copies.entry, entries)
        state = State(
            scopes={scope.id: scope for scope in records("scopes", Scope)},
            rows={row.ref: row for row in rows},
            entries={entry.id: entry for entry in entries},
            backends={backend.name: backend for backend in records("backends", BackendState)},
            pauses=decode(tuple[Pause, ...], pauses, "owners"),
            manifests=self.manifests(owner),
        )
        return state, changes

    def changes(self, owner: str) -> int:
        """The owner's change counter."""
        query = "SELECT changes FROM owners WHERE owner = :owner"
        return next((number for (number,) in self.select(query, {"owner": owner})), 0)

    def manifests(self, owner: str) -> ManifestsState:
        stored = self.setting(MANIFESTS + owner)
        return decode(list[ManifestsState], stored, "settings")[0] if stored else ManifestsState()

    def setting(self, name: str) -> str:
        """Empty if it is not set."""
        return "".join(self._texts("SELECT value FROM settings WHERE name = :name", name=name))

    def default_owner(self) -> str | None:
        return self.setting(DEFAULT_OWNER) or None

    def owners(self) -> list[str]:
        return self._texts("SELECT owner FROM owners ORDER BY owner")

    def owner_for_reading(self, named: str | None) -> str:
        """The named one, the default one, or else the only one."""
        if owner := named or self.default_owner():
            return owner
        if len(known := self.owners()) > 1:
            raise UsageError(f"this database has several owners; pass --owner: {_some(known)}")
        return known[0] if known else new_owner()

    def absent_owner(self, owner: str, database: str) -> str | None:
        """A complaint, if only other owners have state here: that is likely a wrong `--owner`."""
        has_rows = "EXISTS (SELECT 1 FROM objects WHERE objects.owner = scopes.owner)"
        others = sorted(self._texts(f"SELECT DISTINCT owner FROM scopes WHERE {has_rows}"))
        entry = self._texts("SELECT id FROM entries WHERE owner = :owner LIMIT 1", owner=owner)
        if entry or not others or owner in others:
            return None
        return f"owner {owner} has nothing in {database}; see --owner {_some(others)}"

    def _texts(self, query: str, **parameters: str) -> list[str]:
        return [text for (text,) in self.select(query, parameters)]


def _some(owners: list[str]) -> str:
    more = f" and {len(owners) - _NAMED} more" if len(owners) > _NAMED else ""
    return ", ".join(owners[:_NAMED]) + more
