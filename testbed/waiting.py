"""Waiting by polling, so that nothing depends on how fast the machine is."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def eventually(
    condition: Callable[[], T], what: str = "", *, timeout: float = 30, every: float = 0.05
) -> T:
    """The first true result of `condition`. A failed `assert` within it counts as not yet."""
    deadline = time.monotonic() + timeout
    while True:
        failure = None
        try:
            if result := condition():
                return result
        except AssertionError as error:
            failure = error
        if time.monotonic() > deadline:
            awaited = what or getattr(condition, "__qualname__", "the condition")
            raise AssertionError(f"still waiting after {timeout:g}s for {awaited}") from failure
        time.sleep(every)
