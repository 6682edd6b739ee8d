"""Connections and transactions, on SQLite and Postgres alike. Every failure is a `StoreError`."""

import re
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from sqlalchemy import URL, Connection, Engine, create_engine, event, make_url, text
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.exc import ArgumentError, DBAPIError, SQLAlchemyError

from reconciler.model.clock import Clock
from reconciler.model.errors import StoreError, UsageError
from reconciler.store.reader import Reader
from reconciler.store.reading import BUSY_SECONDS, sqlite_file, unusable

_USAGE = "--database should be postgresql://USER@HOST/NAME or sqlite:///PATH"
_POSTGRES_OPTIONS = {
    "connect_timeout": 5,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "tcp_user_timeout": 10_000,
    "application_name": "reconciler",
    "client_encoding": "utf8",  # Else the text of a SQL_ASCII database arrives as bytes.
}
_SEVERAL_HOSTS = re.compile(r"postgres[\w+]*://(?:[^@/]*@)?([^@/?]*,[^@/?]*)(?=[/?][^@]*$|$)")
_RECENT_SECONDS = 5
_LONG_SECONDS = 1


class Database:
    def __init__(self, url: str, clock: Clock | None = None) -> None:
        self.clock = clock or Clock()
        parsed = _parse(url)
        self.postgres = parsed.get_backend_name() == "postgresql"
        self.file = None if self.postgres else sqlite_file(parsed.database or "")
        if self.file:
            self.name = str(self.file)
            options: dict[str, Any] = {"timeout": BUSY_SECONDS, "isolation_level": None}
            parsed = parsed.set(database=self.name)
        else:
            where = {name: parsed.query[name] for name in ("host", "port") if name in parsed.query}
            self.name = URL.create(
                "postgresql", None, None, parsed.host, parsed.port, parsed.database, where
            ).render_as_string()
            options = {k: v for k, v in _POSTGRES_OPTIONS.items() if k not in parsed.query}
            # A pooler in transaction mode cannot keep prepared statements.
            options["prepare_threshold"] = None
            parsed = parsed.difference_update_query(["prepare_threshold"])
        self.public_url = public_url(url)
        # Two pools, so that readers never keep a renewal of the lease waiting for a connection.
        self._readers, self._writers = self._pool(parsed, options), self._pool(parsed, options)
        self.locked_since: float | None = None
        """While this process has SQLite's one write lock, which also keeps renewals waiting."""
        self.around_long_commit: Callable[[Connection], AbstractContextManager[None]] | None = None
        self._inode: int | None = None
        self._write_fault: tuple[float, StoreError] | None = None

    def close(self) -> None:
        self._readers.dispose()
        self._writers.dispose()

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """One snapshot."""
        snapshot = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY"
        with self._transaction(self._readers, snapshot if self.postgres else "BEGIN") as connection:
            yield connection

    @contextmanager
    def writing(self, *, idle_seconds: int = 5) -> Iterator[Connection]:
        """Postgres ends a transaction that idles, so that a frozen process keeps no lock."""
        limit = f"SET LOCAL idle_in_transaction_session_timeout = {idle_seconds * 1000}"
        try:
            with (
                self._transaction(self._writers, limit)
                if self.postgres
                else self._exclusive() as connection
            ):
                yield connection
        except StoreError as error:
            self._write_fault = (self.clock.monotonic(), StoreError(str(error)))
            raise

    def recent_write_fault(self) -> StoreError | None:
        """Not cleared by a write that succeeds, as a small one may fit where a large one cannot."""
        failed = self._write_fault
        recent = failed and self.clock.monotonic() - failed[0] < _RECENT_SECONDS
        return failed[1] if failed and recent else None

    def ping(self) -> None:
        if self.postgres:
            with self.reading():
                pass

    def now(self, connection: Connection) -> float:
        """Replicas share the server's clock, so that skew between them does not matter."""
        if not self.postgres:
            return self.clock.now()
        query = "SELECT extract(epoch FROM clock_timestamp())"
        return float(connection.exec_driver_sql(query).scalar_one())

    def create_file(self) -> None:
        if self.file and not self.file.exists():
            try:
                self.file.parent.mkdir(parents=True, exist_ok=True)
                self.file.touch(0o600)
            except OSError as error:
                raise StoreError(f"cannot create {self.name}: {error.strerror}") from None

    def _pool(self, url: URL, options: dict[str, Any]) -> Engine:
        try:
            pool = create_engine(
                url,
                connect_args=options,
                pool_pre_ping=self.postgres,
                pool_size=2,
                max_overflow=5,
                pool_timeout=5,
                hide_parameters=True,
            )
        except ArgumentError as error:
            raise UsageError(f"--database has a faulty parameter: {error}") from None
        event.listen(pool, "connect", self._configure)
        if self.postgres:
            event.listen(pool, "handle_error", _discard_connection)
        return pool

    @contextmanager
    def _exclusive(self) -> Iterator[Connection]:
        began = None
        try:
            with (
                ExitStack() as commit,
                self._transaction(self._writers, "BEGIN IMMEDIATE") as connection,
            ):
                self.locked_since = began = self.clock.monotonic()
                yield connection
                if self.around_long_commit and self.clock.monotonic() - began > _LONG_SECONDS:
                    commit.enter_context(self.around_long_commit(connection))
        finally:
            if self.locked_since == began:
                self.locked_since = None

    @contextmanager
    def _transaction(self, pool: Engine, opening: str) -> Iterator[Connection]:
        try:
            if self.file:
                self._follow_file(self.file)
            with pool.begin() as connection:
                connection.exec_driver_sql(opening)
                yield connection
        except (SQLAlchemyError, OSError) as error:
            cause = error.orig if isinstance(error, DBAPIError) else error
            raise unusable(self.name, cause) from None

    def _follow_file(self, file: Path) -> None:
        """An open connection would go on writing to a file that was deleted or replaced."""
        inode = file.stat().st_ino
        if inode != self._inode:
            self.close()
            self._inode = inode

    def _configure(self, connection: Any, _: object) -> None:
        if not self.postgres:
            connection.execute("PRAGMA foreign_keys = ON")
            connection.execute("PRAGMA synchronous = FULL")
            connection.execute("PRAGMA cache_size = -4000")  # in KiB, for each connection
            # It fails at once if another process is switching too; then that one does it.
            with suppress(sqlite3.OperationalError):
                connection.execute("PRAGMA journal_mode = WAL")


def reader(connection: Connection) -> Reader:
    return Reader(lambda query, parameters: connection.execute(text(query), parameters))


def public_url(url: str) -> str:
    """Return a URL that leads to the same database from any directory, and holds no password."""
    parsed = _parse(url)
    if parsed.get_backend_name() == "sqlite":
        return f"sqlite:///{sqlite_file(parsed.database or '')}"
    query = parsed.difference_update_query(["password", "sslpassword"]).query
    return URL.create(
        "postgresql", parsed.username, None, parsed.host, parsed.port, parsed.database, query
    ).render_as_string()


def _discard_connection(failure: ExceptionContext) -> None:
    """Use no connection again after an error, since one cut off in a batch still looks open."""
    failure.is_disconnect |= isinstance(failure.sqlalchemy_exception, DBAPIError)


def _with_hosts(url: str) -> URL:
    """Take libpq's `host1:port,host2:port` too, which SQLAlchemy wants as parameters."""
    if not (several := _SEVERAL_HOSTS.match(url)):
        return make_url(url)
    parsed = make_url(url[: several.start(1)] + url[several.end(1) :])
    places = [urlsplit(f"//{each}") for each in several[1].split(",")]
    query = {
        "host": ",".join(each.hostname or "" for each in places),
        "port": ",".join(str(each.port or 5432) for each in places),
        "target_session_attrs": "read-write",
    }
    return parsed.set(query=query | dict(parsed.query))


def _parse(url: str) -> URL:
    try:
        parsed = _with_hosts(url)
    except (ArgumentError, ValueError):
        raise UsageError(_USAGE) from None
    if "@" in f"{parsed.host}{parsed.database if parsed.host else ''}":
        # The rest of the password would be taken for the host, and be shown as such.
        raise UsageError("in --database, write an @ in the password as %40, and a / as %2F")
    backend = parsed.get_backend_name()
    if backend in ("postgres", "postgresql"):
        return parsed.set(drivername="postgresql+psycopg")
    if backend != "sqlite" or parsed.host or parsed.database in (None, "", ":memory:"):
        raise UsageError(_USAGE)
    return URL.create("sqlite", database=parsed.database)
