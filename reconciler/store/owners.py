"""Which owner a command acts for, and the lock that each owner's writers queue on."""

from typing import Any
from zlib import crc32

from sqlalchemy import Connection, Row, Table, select, text

from reconciler.model.mark import new_owner
from reconciler.store import tables
from reconciler.store.database import Database, reader
from reconciler.store.reader import DEFAULT_OWNER


def set_default_owner(connection: Connection, owner: str) -> str:
    """Unless there is one. Gives the one that stands."""
    _insert_missing(connection, tables.settings, name=DEFAULT_OWNER, value=owner)
    return reader(connection).default_owner() or owner


def owner_for_writing(database: Database, proposal: str) -> str:
    with database.writing() as connection:
        return reader(connection).default_owner() or set_default_owner(connection, proposal)


def owner_for_planning(database: Database) -> str:
    with database.reading() as connection:
        return reader(connection).default_owner() or new_owner()


def owner_for_reading(database: Database, named: str | None) -> str:
    with database.reading() as connection:
        return reader(connection).owner_for_reading(named)


def absent_owner(database: Database, owner: str) -> str | None:
    with database.reading() as connection:
        return reader(connection).absent_owner(owner, database.name)


def lock_owner(connection: Connection, owner: str) -> Row[Any]:
    """Not by the row's own lock, which would keep a renewal waiting behind a long commit."""
    if connection.dialect.name == "postgresql":
        # The transaction id marks it as a writer, which a successor may end if it stalls.
        lock = f"pg_advisory_xact_lock({crc32(owner.encode())})"
        connection.exec_driver_sql(f"SELECT {lock}, txid_current()")
    query = select(tables.owners).where(tables.owners.c.owner == owner)
    if row := connection.execute(query).first():
        return row
    _insert_missing(connection, tables.owners, owner=owner)
    return connection.execute(query).one()


def _insert_missing(connection: Connection, table: Table, **values: object) -> None:
    """Both databases know this clause, though SQLAlchemy spells it once for each."""
    columns, binds = ", ".join(values), ", ".join(f":{name}" for name in values)
    statement = f"INSERT INTO {table.name} ({columns}) VALUES ({binds}) ON CONFLICT DO NOTHING"
    connection.execute(text(statement), values)
