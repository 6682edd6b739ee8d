"""What a fault has to work with, and how it gets a write to strike."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from random import Random

from chaos.author import Author
from chaos.checker import Checker
from chaos.journal import Journal, Missed
from chaos.lab import Backend, Lab, Replica
from reconciler.conformance.faults import Request, Reset
from testbed.waiting import eventually

# Long enough for a lease to lapse, and the successor to write.
_PATIENCE_SECONDS = 20


@dataclass(frozen=True)
class Scene:
    lab: Lab
    author: Author
    checker: Checker
    journal: Journal
    random: Random
    backend: Backend

    def leader(self) -> Replica:
        if leader := self.lab.leader():
            return leader
        raise Missed

    def linger(self, shortest: float, longest: float) -> None:
        time.sleep(self.random.uniform(shortest, longest))

    def wait_for(self, condition: Callable[[], object], seconds: float = _PATIENCE_SECONDS) -> None:
        try:
            eventually(condition, timeout=seconds, every=0.2)
        except AssertionError:
            raise Missed from None

    def provoke(self, struck: threading.Event) -> None:
        """Edit the backend's manifests until this is set. Such edits are not counted as faults."""
        author, deadline = self.author, time.monotonic() + _PATIENCE_SECONDS
        edit = self.random.choice((author.add, author.remove, author.move, author.change))
        while time.monotonic() < deadline:
            with suppress(Missed):
                edit(self.random, self.backend.access.name)
            if struck.wait(self.backend.seconds_to_write):
                return
            edit = author.change
        raise Missed

    @contextmanager
    def write_in_flight(self) -> Iterator[None]:
        """The block runs while a write waits in the backend's proxy, which stands still for it."""
        arrived, done = threading.Event(), threading.Event()

        def detain(request: Request) -> bool:
            if self.backend.is_write(request) and not arrived.is_set():
                arrived.set()
                done.wait(5)
            return False

        with self.backend.proxy.inject(Reset(), when=detain):
            try:
                self.provoke(arrived)
                yield
            finally:
                done.set()
