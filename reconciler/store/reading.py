"""Opens a database for a command that only reads its state, once.

SQLite is read without SQLAlchemy, whose import would be a fifth of a `plan`.
"""

import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from reconciler.model.errors import StoreError
from reconciler.store.reader import Reader
from reconciler.store.version import readable

BUSY_SECONDS = 30
_PLAIN_SQLITE = re.compile(r"sqlite:///(?!:memory:$)([^?%]+)")


@contextmanager
def reading(url: str) -> Iterator[tuple[str, Reader | None]]:
    """Yield the database's name, and one snapshot of it if it exists."""
    if plain := _PLAIN_SQLITE.fullmatch(url):
        file = sqlite_file(plain[1])
        with _reading_file(file) as found:
            yield str(file), found
        return
    from reconciler.store import schema
    from reconciler.store.database import Database, reader

    with closing(Database(url)) as database:
        if not schema.exists(database):
            yield database.name, None
            return
        with database.reading() as connection:
            yield database.name, reader(connection)


def sqlite_file(written: str) -> Path:
    return Path(os.path.expanduser(written)).absolute()  # noqa: PTH111 - leaves an unknown ~user


def unusable(database: object, cause: BaseException | None) -> StoreError:
    first_line = str(cause).strip().partition("\n")[0]
    return StoreError(f"database {database} is unusable: {first_line}")


@contextmanager
def _reading_file(file: Path) -> Iterator[Reader | None]:
    if not file.exists():
        yield None
        return
    try:
        with closing(sqlite3.connect(file, BUSY_SECONDS, isolation_level=None)) as connection:
            connection.execute("BEGIN")
            versions = connection.execute("PRAGMA table_info(alembic_version)").fetchall()
            row = versions and connection.execute("SELECT * FROM alembic_version").fetchone()
            yield Reader(connection.execute) if row and readable(row[0], str(file)) else None
    except sqlite3.Error as error:
        raise unusable(file, error) from None
