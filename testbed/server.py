"""A server process on loopback that a test can stop, kill, freeze and start again."""

import os
import random
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from testbed.process import spawn
from testbed.waiting import eventually

HOST = "127.0.0.1"

# Below the ports that the kernel gives to clients, one of which could take a stopped server's.
_BLOCKS = range(20_000, 32_000, 50)


def _bindable(port: int, kind: socket.SocketKind) -> bool:
    with socket.socket(type=kind) as probe, suppress(OSError):
        probe.bind((HOST, port))
        return True
    return False


def _unclaimed_ports() -> Iterator[int]:
    """A process claims a block of ports by holding the first of them for as long as it lives."""
    claims = []
    for first in random.SystemRandom().sample(_BLOCKS, len(_BLOCKS)):
        with suppress(OSError):
            claims.append(socket.create_server((HOST, first)))
            for port in range(first + 1, first + _BLOCKS.step):
                if _bindable(port, socket.SOCK_STREAM) and _bindable(port, socket.SOCK_DGRAM):
                    yield port


_ports = _unclaimed_ports()
_ports_lock = threading.Lock()


def free_port() -> int:
    """Free for TCP and UDP, and given to no one else, in this process or another."""
    with _ports_lock:
        return next(_ports)


class Server(ABC):
    """`with` starts it, and in the end kills it and removes `directory`.

    A subclass gives `command`, and may override `prepare`, `ready` and `popen_options`.
    """

    stop_signal = signal.SIGTERM
    start_timeout = 90.0
    parent_directory: str | None = None

    def __init__(self) -> None:
        self.port = free_port()
        prefix = f"testbed-{type(self).__name__.lower()}-"
        self.directory = Path(tempfile.mkdtemp(prefix=prefix, dir=self.parent_directory))
        self.process: subprocess.Popen[bytes] | None = None

    @abstractmethod
    def command(self) -> Sequence[object]:
        """Runs the server in the foreground, in `directory`."""

    def prepare(self) -> None:  # noqa: B027
        """Runs before each start."""

    def ready(self) -> bool:
        with suppress(OSError), socket.create_connection((HOST, self.port), timeout=1):
            return True
        return False

    def popen_options(self) -> Mapping[str, Any]:
        """Such as `env`, `cwd` or `user`."""
        return {}

    @property
    def running(self) -> bool:
        return self.process is not None and self.process.poll() is None

    def log(self) -> str:
        """All that it has printed, over all its starts."""
        return (self.directory / "server.log").read_text(errors="replace")

    def start(self, *, wait: bool = True) -> None:
        if not self.running:
            self.prepare()
            with (self.directory / "server.log").open("ab") as log:
                options = {"cwd": self.directory, **self.popen_options()}
                self.process = spawn(
                    self.command(), stdin=subprocess.DEVNULL, stdout=log, stderr=log, **options
                )
        if wait:
            with suppress(AssertionError):
                eventually(lambda: not self.running or self.ready(), timeout=self.start_timeout)
                if self.running:
                    return
            raise RuntimeError(f"{type(self).__name__} did not start:\n{self.log()[-4000:]}")

    def stop(self) -> int | None:
        """Ask it to end, kill it if it does not, and give its exit code."""
        if self.process and self.running:
            self.process.send_signal(self.stop_signal)
            self.thaw()
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(30)
        self.kill()
        return self.process.returncode if self.process else None

    def kill(self) -> None:
        self._signal(signal.SIGKILL)
        if self.process:
            self.process.wait()

    def restart(self) -> None:
        self.stop()
        self.start()

    def freeze(self) -> None:
        self._signal(signal.SIGSTOP)

    def thaw(self) -> None:
        self._signal(signal.SIGCONT)

    def close(self) -> None:
        self.kill()
        shutil.rmtree(self.directory, ignore_errors=True)

    def _signal(self, number: signal.Signals) -> None:
        if self.process and self.running:
            os.killpg(self.process.pid, number)

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
