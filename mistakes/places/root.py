"""The roles and databases of one root module, in Postgres."""

from mistakes.objects import Key, Live
from testbed.postgres import Postgres

ROLE, DATABASE = "postgresql_role", "postgresql_database"
_EDITED_LIMIT = 1_000_001
_OBJECTS = (
    f"SELECT '{ROLE}', oid::text, rolname, rolconnlimit::text FROM pg_roles UNION ALL"
    f" SELECT '{DATABASE}', oid::text, datname, datconnlimit::text FROM pg_database"
)


class RootPlace:
    def __init__(self, postgres: Postgres, backend: str, prefix: str) -> None:
        """The Backend has the name of its root. `prefix` begins the name of each object."""
        self._postgres, self._backend, self._prefix = postgres, backend, prefix
        self._keys: dict[str, Key] = {}
        """By oid. An object keeps the key of its first name, since a new name loses nothing."""
        self._names: dict[Key, str] = {}

    def key(self, type: str, label: str) -> Key:
        return Key(self._backend, f"{self._backend}/{type}.{label}")

    def read(self) -> dict[Key, Live]:
        standing = {}
        for type, oid, name, limit in self._postgres.execute(_OBJECTS):
            if name.startswith(self._prefix):
                key = self._keys.setdefault(oid, self.key(type, name.removeprefix(self._prefix)))
                data = oid if type == DATABASE else None
                standing[key] = Live((name, limit), self._backend, oid, data)
                self._names[key] = name
        return standing

    def delete(self, key: Key) -> None:
        self._postgres.execute(f'DROP ROLE "{self._names[key]}"')

    def edit(self, key: Key) -> None:
        self._postgres.execute(f'ALTER ROLE "{self._names[key]}" CONNECTION LIMIT {_EDITED_LIMIT}')
