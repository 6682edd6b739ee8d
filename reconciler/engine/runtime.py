"""What all the controllers of one run have in common."""

from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto

import anyio

from reconciler.engine.monitor import Monitor
from reconciler.engine.running import RunningWrites
from reconciler.engine.state.cache import StateCache
from reconciler.manifests.revision import Revision
from reconciler.model.clock import Clock, SteadyClock
from reconciler.model.deployment import ManifestsState
from reconciler.model.errors import Problem
from reconciler.model.lifecycle import LastGuards
from reconciler.model.secrets import Secrets
from reconciler.planning.context import Policy

_MOST_PROBLEMS = 100


class Mode(Enum):
    PLAN = auto()
    APPLY = auto()
    RUN = auto()
    OBSERVE = auto()
    """A daemon whose manifests are older than those that were last applied."""

    @property
    def writes(self) -> bool:
        return self in (Mode.APPLY, Mode.RUN)

    @property
    def continuous(self) -> bool:
        return self in (Mode.RUN, Mode.OBSERVE)


async def _always(revision: Revision) -> bool:
    return True


@dataclass(slots=True)
class Runtime:
    revision: Revision
    cache: StateCache
    policy: Policy
    mode: Mode
    clock: SteadyClock = field(default_factory=lambda: SteadyClock(Clock()))
    monitor: Monitor = field(default_factory=Monitor)
    secrets: Secrets = field(default_factory=Secrets)
    check_lease: Callable[[], None] = lambda: None
    interval: float = 0
    """Between whole reads, for a Backend that sets none. Only a continuous mode has them."""
    valid_since: float | None = 0
    """The monotonic time since which the manifests have been valid. None while they are not."""
    is_on_disk: Callable[[Revision], Awaitable[bool]] = _always
    """Asked before anything is pruned."""
    last_guards: LastGuards = field(default_factory=LastGuards)
    stopping: bool = False
    """No further batch is started."""
    running: RunningWrites = field(default_factory=RunningWrites)
    scope_holders: dict[str, str] = field(default_factory=dict)
    """The backend that each scope id is bound to in this run."""
    input_backends: Collection[str] = ()
    """Those that a set reads objects from."""
    scope_lock: anyio.Lock = field(default_factory=anyio.Lock)
    copy_lock: anyio.Lock = field(default_factory=lambda: anyio.Lock(fast_acquire=True))
    """Lets one controller at a time hold a copy of a large state."""


def manifests_state(revision: Revision | None, problems: Sequence[Problem]) -> ManifestsState:
    """Return what is stored of the revision that is enforced, and of why a later one is not."""
    shown = tuple(map(str, problems[:_MOST_PROBLEMS]))
    if revision is None:
        return ManifestsState(not problems, "", shown)
    name = revision.commit or revision.digest
    kept = tuple(file for unit in revision.broken for file in unit.kept)
    return ManifestsState(not problems, name, shown, revision.author, revision.subject, kept=kept)
