"""A fault that is in force, and the requests that it picks."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Self

from reconciler.conformance.faults import Fault, Request


@dataclass(eq=False)
class Rule:
    """In force from `Proxy.inject` until `remove`, or the end of its `with` block."""

    fault: Fault
    when: Callable[[Request], bool] | None
    nth: int | None
    _withdraw: Callable[["Rule"], None]
    hits: int = 0
    """How many requests have met the fault."""
    struck: threading.Event = field(default_factory=threading.Event)
    """Set once one has: where it lands, once the backend has answered."""
    held: list[Callable[[], None]] = field(default_factory=list)
    _matches: int = 0

    def takes(self, request: Request) -> bool:
        if self.when and not self.when(request):
            return False
        self._matches += 1
        taken = self.nth in (None, self._matches)
        self.hits += taken
        return taken

    def deliver(self) -> None:
        """Send on what `Hold` kept back, and wait until the backend has answered."""
        while self.held:
            self.held.pop(0)()

    def remove(self) -> None:
        self._withdraw(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()
