"""Paces requests, because going over Cloudflare's limit locks the whole user out for 5 minutes."""

import re
import time
from collections.abc import Callable, Mapping
from functools import lru_cache

from reconciler.providers import BackendError

# Any 5 minutes hold at most 300 + 300 * 2.7 = 1,110 of the 1,200 requests that are allowed.
_BURST = 300
_PER_SECOND = 2.7
# Left for requests in flight, when other clients have spent the rest.
_RESERVE = 2
_LONGEST_PAUSE = 600
_ALLOWANCE = re.compile(r";\s*r=(\d{1,9})\s*;\s*t=(\d{1,9})")


class Budget:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._refilled_at = self._paused_until = clock()

    def reserve(self, patience: float) -> float:
        """The seconds to wait before one request. Raises if they are more than `patience`."""
        now = self._clock()
        refilled_at = max(self._refilled_at, now) + 1 / _PER_SECOND
        wait = max(0, self._paused_until - now, refilled_at - _BURST / _PER_SECOND - now)
        if wait > patience:
            # No figure, so that the message stays the same from pass to pass.
            message = "Cloudflare's rate limit is used up; requests resume when it resets"
            raise BackendError("RateLimited", message, sent=False)
        self._refilled_at = refilled_at
        return wait

    def note(self, status: int, headers: Mapping[str, str]) -> None:
        """Take in what a reply says of the limit, which other clients draw on too."""
        allowances = _ALLOWANCE.findall(headers.get("Ratelimit", ""))
        pauses = [int(reset) for left, reset in allowances if int(left) <= _RESERVE]
        if status == 429:
            asked = re.fullmatch(r"\d{1,9}", headers.get("Retry-After", ""))
            pauses = [int(asked[0])] if asked else pauses or [1]
        if pauses:
            until = self._clock() + min(max(pauses), _LONGEST_PAUSE)
            self._paused_until = max(self._paused_until, until)


@lru_cache(maxsize=256)
def budget_for(root: str, token: str) -> Budget:
    """Backends with one token share a budget, and it outlives an edit of their settings."""
    return Budget()
