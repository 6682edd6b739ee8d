"""Whether a database is there, whether this release can read it, and migrating it."""

from pathlib import Path

from sqlalchemy import Connection, insert, inspect, select

from reconciler.store import tables
from reconciler.store.database import Database
from reconciler.store.version import HEAD, readable

_MIGRATION_LOCK = 0x7265636F6E63


def exists(database: Database) -> bool:
    """Raises for one from a newer release. An older one can be read and commanded as it is."""
    return _stored_version(database) is not None


def version_of(connection: Connection) -> int:
    """It may be an older one, since only `apply`, `run` and `migrate` migrate."""
    return int(connection.scalar(select(tables.version)) or 0)


def migrate(database: Database) -> bool:
    """Whether anything had to be done. Of several processes at once, one does it."""
    if _stored_version(database) == HEAD:
        return False
    database.create_file()
    with database.writing(idle_seconds=60) as connection:
        if database.postgres:
            connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})")
        version = _version(database, connection)
        if version is None:
            tables.metadata.create_all(connection, checkfirst=False)
            connection.execute(insert(tables.version).values(version_num=HEAD))
        elif version != HEAD:
            run_migrations(connection)
    return version != HEAD


def run_migrations(connection: Connection) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config()
    config.set_main_option("script_location", str(migrations_directory()).replace("%", "%%"))
    config.attributes["connection"] = connection
    command.upgrade(config, HEAD)


def migrations_directory() -> Path:
    """A wheel carries them inside this package; a checkout keeps them at its top."""
    here = Path(__file__).parent
    return here / "migrations" if (here / "migrations").is_dir() else here.parents[1] / "migrations"


def _stored_version(database: Database) -> str | None:
    if database.file and not database.file.exists():
        return None
    with database.reading() as connection:
        return _version(database, connection)


def _version(database: Database, connection: Connection) -> str | None:
    if not inspect(connection).has_table(tables.version.name):
        return None
    return readable(connection.scalar(select(tables.version)), database.name)
