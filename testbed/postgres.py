"""Real Postgres. It refuses to run as root, so for root it runs as `nobody`."""

import itertools
import os
import pwd
import signal
import subprocess
from contextlib import suppress
from typing import Any

import psycopg

from testbed.server import HOST, Server
from testbed.tools import ROOT, conda

_SETTINGS = {
    "listen_addresses": HOST,
    "unix_socket_directories": "",
    "dynamic_shared_memory_type": "mmap",
    "shared_buffers": "32MB",
    "max_connections": "200",
}


class Postgres(Server):
    """Unless `durable`, commits survive a kill of the server but do not wait for the disk."""

    stop_signal = signal.SIGINT  # SIGTERM would wait for every client to leave
    parent_directory = "/tmp" if ROOT else None  # root's TMPDIR may be closed to `nobody`

    def __init__(self, *, durable: bool = False) -> None:
        self.programs = conda("postgres", "postgresql>=15")
        super().__init__()
        self.durable = durable
        self._numbers = itertools.count(1)
        self._frozen: list[int] = []

    def popen_options(self) -> dict[str, Any]:
        if not ROOT:
            return {}
        nobody = pwd.getpwnam("nobody")
        return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}

    def prepare(self) -> None:
        if (self.directory / "data").exists():
            return
        options = self.popen_options()
        os.chown(self.directory, options.get("user", -1), options.get("group", -1))
        flags = ["--username=postgres", "--auth=trust", "--encoding=UTF8", "--no-locale", "-N"]
        subprocess.run(
            [self.programs / "initdb", *flags, "data"],
            cwd=self.directory,
            stdout=subprocess.DEVNULL,
            check=True,
            **options,
        )

    def command(self) -> list[object]:
        settings = {**_SETTINGS, "port": self.port, "fsync": self.durable}
        flags = (f"--{name}={value}" for name, value in settings.items())
        return [self.programs / "postgres", "-D", "data", *flags]

    def ready(self) -> bool:
        with suppress(psycopg.OperationalError):
            return bool(self.execute("SELECT 1"))
        return False

    def url(self, database: str = "postgres") -> str:
        return f"postgresql://postgres@{HOST}:{self.port}/{database}"

    def new_database(self) -> str:
        """The URL of an empty database."""
        name = f"test_{next(self._numbers)}"
        self.execute(f"CREATE DATABASE {name} STRATEGY FILE_COPY")
        return self.url(name)

    def drop_database(self, url: str) -> None:
        self.execute(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")

    def execute(self, sql: str, url: str | None = None) -> list[tuple[Any, ...]]:
        with psycopg.connect(url or self.url(), autocommit=True, connect_timeout=10) as connection:
            cursor = connection.execute(sql.encode())
            return cursor.fetchall() if cursor.description else []

    def freeze(self) -> None:
        # Each connection has a process, and each of those leaves the server's process group.
        others = self.execute("SELECT pid FROM pg_stat_activity WHERE pid <> pg_backend_pid()")
        self._frozen = [pid for (pid,) in others]
        super().freeze()
        self._signal_frozen(signal.SIGSTOP)

    def thaw(self) -> None:
        self._signal_frozen(signal.SIGCONT)
        self._frozen = []
        super().thaw()

    def kill(self) -> None:
        """An immediate shutdown, which is a crash but for the shared memory that it frees."""
        if self.process and self.running:
            self.process.send_signal(signal.SIGQUIT)
            self.thaw()
            self.process.wait()

    def _signal_frozen(self, number: signal.Signals) -> None:
        for pid in self._frozen:
            with suppress(ProcessLookupError):
                os.kill(pid, number)
