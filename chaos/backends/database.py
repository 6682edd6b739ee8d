"""The product's tables, by plain SQL."""

import json
from dataclasses import dataclass
from typing import Any, TypeAlias

import psycopg

from chaos.backends.access import OWNER
from testbed.postgres import Postgres

# Each table's contents, as COPY gives them.
Backup: TypeAlias = dict[str, bytes]

_ROWS = (
    "SELECT key, address, is_current, data::jsonb ? 'intent',"
    " (data::jsonb #>> '{doubt,until}')::float, data::jsonb #>> '{ids,0}'"
    " FROM objects ORDER BY is_current DESC"
)
# The names of roles that a write in flight or in doubt may have made or renamed.
_NEW_ROLES = (
    "SELECT jsonb_object_keys(claims) FROM objects,"
    " jsonb_path_query(data::jsonb, '$.*.claims') AS claims"
)


@dataclass(frozen=True)
class Row:
    key: str
    address: str
    current: bool
    intent: bool
    doubt_until: float | None


class Database:
    def __init__(self, postgres: Postgres) -> None:
        self._postgres = postgres

    def rows(self) -> dict[str, Row]:
        return _by_key(self._postgres.execute(_ROWS))

    def entries(self) -> dict[str, dict[str, Any]]:
        """What the product says of each declared resource."""
        stored = self._postgres.execute("SELECT id, data FROM entries WHERE id NOT LIKE '@%'")
        return {address: json.loads(data) for address, data in stored}

    def held(self, reason: str) -> list[str]:
        held = self._postgres.execute(
            "SELECT data::jsonb ->> 'address' FROM entries"
            f" WHERE data::jsonb ->> 'status' = 'Held' AND data::jsonb ->> 'reason' = '{reason}'"
        )
        return [address for (address,) in held]

    def strays(self) -> set[str]:
        stored = self._postgres.execute("SELECT data FROM backends")
        return {key for (data,) in stored for key in json.loads(data).get("strays", ())}

    def revision(self) -> str:
        """That of the manifests which the product says it enforces."""
        stored = self._postgres.execute(
            "SELECT value::jsonb #>> '{0,revision}' FROM settings"
            f" WHERE name = 'manifests of {OWNER}'"
        )
        return str(stored[0][0]) if stored else ""

    def back_up(self) -> Backup:
        with psycopg.connect(self._postgres.url()) as connection:
            connection.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
            backup = {}
            for (table,) in connection.execute("SELECT relname FROM pg_stat_user_tables"):
                with connection.cursor().copy(f"COPY {table} TO STDOUT") as copy:
                    backup[table] = b"".join(copy)
            return backup

    def restore(self, backup: Backup) -> set[str]:
        """Put it back at one instant, and end every connection. Return the keys that this forgets.

        A key with a write in flight or in doubt counts, as the backup may not know of it.
        """
        with psycopg.connect(self._postgres.url()) as connection:
            connection.execute(f"LOCK {', '.join(backup)} IN EXCLUSIVE MODE")
            before = _by_key(connection.execute(_ROWS).fetchall())
            unrecorded = {name for (name,) in connection.execute(_NEW_ROLES)}
            for table, contents in backup.items():
                connection.execute(f"DELETE FROM {table}")
                with connection.cursor().copy(f"COPY {table} FROM STDIN") as copy:
                    copy.write(contents)
            after = _by_key(connection.execute(_ROWS).fetchall())
            connection.execute(
                "SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
                " WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()"
            )
        lost = (k for k, row in before.items() if k not in after or row.intent or row.doubt_until)
        return {*lost, *unrecorded}

    def leader(self) -> int | None:
        """The process that holds the lease."""
        holders = self._postgres.execute(
            f"SELECT holder FROM owners WHERE owner = '{OWNER}' AND role = 'daemon'"
            " AND expires_at > extract(epoch FROM clock_timestamp())"
        )
        return int(holders[0][0].split(":")[-2]) if holders else None

    def sizes(self) -> tuple[int, int, int]:
        """The bytes on disk of the state and of the history, and the events in that."""
        state, history, events = self._postgres.execute(
            "SELECT sum(pg_total_relation_size(relid)) FILTER (WHERE relname <> 'history'),"
            " pg_total_relation_size('history'), (SELECT count(*) FROM history)"
            " FROM pg_stat_user_tables"
        )[0]
        return int(state), history, events

    def dump(self) -> str:
        tables = ("owners", "backends", "objects", "entries", "history")
        rows = (row for name in tables for row in self._postgres.execute(f"TABLE {name}"))
        return "".join(f"{row}\n" for row in rows)


def _by_key(stored: list[tuple[Any, ...]]) -> dict[str, Row]:
    """A role's row goes by the role's id once it has one, unless another row has that too."""
    rows: dict[str, Row] = {}
    for key, address, current, intent, doubt_until, id in stored:
        by_id = key.startswith("postgresql_role.") and id and id not in rows
        rows[id if by_id else key] = Row(key, address, current, intent, doubt_until)
    return rows
