"""Whether memory, file descriptors and the database stay level."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import psycopg

from chaos.lab import Lab

_MIB = 1 << 20
_SHORTEST_SECONDS = 90
_EVERY_SECONDS = 1
# A process that has just won the lease has not yet opened its backends.
_SETTLING_SECONDS = 10
# The connections to Kubernetes rise with each burst, and fall back once they are idle.
_POOLED_DESCRIPTORS = 11
# The product's own limit, and what a minute between two trims may add.
_MOST_EVENTS = 110_000


@dataclass(frozen=True)
class Trend:
    """The second quarter of the samples against the last. The first is for warming up."""

    what: str
    samples: Sequence[float]
    share: float
    slack: float

    @property
    def before(self) -> float:
        quarter = len(self.samples) // 4
        return median(self.samples[quarter : 2 * quarter])

    @property
    def after(self) -> float:
        return median(self.samples[-(len(self.samples) // 4) :])

    @property
    def level(self) -> bool:
        return self.after <= self.before * (1 + self.share) + self.slack

    def __str__(self) -> str:
        return f"{self.what}: {self.before:.1f} -> {self.after:.1f}, peak {max(self.samples):.1f}"


class Vitals:
    """A process is sampled while it leads, since a standby holds no state and no watch."""

    def __init__(self, lab: Lab) -> None:
        self.history = (0.0, 0)
        """MiB and events."""
        self._lab = lab
        self._memory: dict[int, list[float]] = defaultdict(list)
        self._descriptors: dict[int, list[float]] = defaultdict(list)
        self._state: list[float] = []
        self._first_led: dict[int, float] = {}
        self._last_led: dict[int, float] = {}
        self._sampled = 0.0
        self._term: tuple[int | None, float] = (None, 0.0)
        """Who leads, and since when."""

    def sample(self) -> None:
        if (now := time.monotonic()) < self._sampled + _EVERY_SECONDS:
            return
        self._sampled = now
        # The database or the leader may just have been killed.
        with suppress(psycopg.OperationalError, OSError):
            state, history, events = self._lab.database.sizes()
            self._state.append(state / _MIB)
            self.history = (history / _MIB, events)
            if (pid := self._lab.database.leader()) != self._term[0]:
                self._term = (pid, now)
            if pid and now >= self._term[1] + _SETTLING_SECONDS:
                process = Path(f"/proc/{pid}")
                resident = (process / "status").read_text().partition("VmRSS:")[2].split()[:1]
                self._descriptors[pid].append(len(list((process / "fd").iterdir())))
                self._memory[pid] += [int(kib) / 1024 for kib in resident]
                self._first_led.setdefault(pid, now)
                self._last_led[pid] = now

    def trends(self) -> Iterator[Trend]:
        """Only of what was watched for long enough to tell."""
        enough = _SHORTEST_SECONDS / _EVERY_SECONDS / 2
        for pid, first in self._first_led.items():
            span = self._last_led[pid] - first
            if span >= _SHORTEST_SECONDS and len(self._memory[pid]) >= enough:
                whose = f"of process {pid} over {span:.0f} s"
                yield Trend(f"memory {whose}, MiB", self._memory[pid], 0.05, 2)
                yield Trend(f"descriptors {whose}", self._descriptors[pid], 0, _POOLED_DESCRIPTORS)
        if len(self._state) >= 2 * enough:
            yield Trend("state tables, MiB", self._state, 0.25, 0.5)

    def growth(self) -> Iterator[str]:
        yield from (str(trend) for trend in self.trends() if not trend.level)
        if self.history[1] > _MOST_EVENTS:
            yield f"the history holds {self.history[1]} events"
