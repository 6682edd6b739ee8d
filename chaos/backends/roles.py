"""The roles of a Postgres, which the product keeps through Terraform's postgresql plugin."""

import psycopg

from chaos.backends.access import OWNER, Found
from testbed.postgres import Postgres

FOREIGN_LIMIT, EDITED_LIMIT = 1_000_001, 1_000_002
_LOST_TO_A_WRITE = (
    psycopg.errors.UndefinedObject,
    psycopg.errors.DeadlockDetected,
    psycopg.errors.LockNotAvailable,
    psycopg.InternalError,
)


class Roles:
    """A role has no mark, so one counts as ours by a name that the manifests may use."""

    def __init__(self, name: str, type: str, postgres: Postgres) -> None:
        self.name, self._type, self._postgres = name, type, postgres

    def read(self) -> list[Found]:
        """A role's value is its connection limit."""
        roles = self._postgres.execute(
            "SELECT rolname, rolconnlimit, xmin::text, oid::text FROM pg_authid"
            " WHERE rolname !~ '^(pg_|postgres$)'"
        )
        return [
            Found(self.name, name, self._type, (str(limit),), OWNER * (name[0] == "n"), xmin, oid)
            for name, limit, xmin, oid in roles
        ]

    def delete(self, found: Found) -> bool:
        return self._landed(f'DROP ROLE "{found.name}"')

    clear = delete

    def edit(self, found: Found) -> bool:
        return self._landed(f'ALTER ROLE "{found.name}" CONNECTION LIMIT {EDITED_LIMIT}')

    def plant(self, name: str, type: str, owner: str) -> Found:
        """At a vacant name."""
        self._postgres.execute(f'CREATE ROLE "{name}" CONNECTION LIMIT {FOREIGN_LIMIT}')
        return next(found for found in self.read() if found.name == name)

    def _landed(self, sql: str) -> bool:
        try:
            # The lock may be that of a write which a fault holds back until this hand is done.
            self._postgres.execute(f"SET lock_timeout = '5s'; {sql}")
        except _LOST_TO_A_WRITE:
            return False
        return True
