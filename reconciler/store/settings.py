"""Small named values. Whoever writes one of an owner's holds that owner's lock."""

from sqlalchemy import Connection, delete, insert

from reconciler.store.database import reader
from reconciler.store.tables import settings


def setting(connection: Connection, name: str) -> str:
    """Empty if it is not set."""
    return reader(connection).setting(name)


def put_setting(connection: Connection, name: str, value: str) -> None:
    connection.execute(delete(settings).filter_by(name=name))
    connection.execute(insert(settings).values(name=name, value=value))
