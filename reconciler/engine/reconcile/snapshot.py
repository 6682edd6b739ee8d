"""What a pass is given, and what it returns. Both are plain data."""

import dataclasses
from collections.abc import Callable, Collection, Mapping, Sequence

from reconciler.engine.runtime import Mode
from reconciler.manifests.revision import Revision
from reconciler.model.address import Address, Key
from reconciler.model.change import Probe
from reconciler.model.group import Group
from reconciler.model.history import Event
from reconciler.model.observation import Unknown
from reconciler.model.state import Edits
from reconciler.model.value import Value, field
from reconciler.planning.context import Pair, PlanContext
from reconciler.planning.mass_delete import Destroyed
from reconciler.planning.plan import Write


class BoundScope(Value):
    """One of a Backend's places, as it was last bound to a stored scope."""

    id: str
    identity: str | None = None


class Snapshot(Value):
    revision: Revision
    mode: Mode
    whole: bool
    """The addresses are all of the backend's."""
    addresses: Collection[Address]
    context: PlanContext
    scopes: Mapping[str, BoundScope]
    """By name."""
    faults: Mapping[str, Unknown]
    """The scopes, by name, of which nothing is to be asked."""
    outage: Unknown | None
    """Why it is not known which keys are declared."""
    exclusive: Mapping[str, Group]
    """By the name of its scope."""
    consents: Mapping[str, str] = field(default_factory=dict)
    """By scope, what `BackendState.exclusive` gains once that has been listed."""
    deferred: Collection[Address] = ()
    """Left for later passes, even if this one is `whole`."""
    pairs: Sequence[Pair] = ()
    declared_keys: Mapping[str, Collection[Key]] = field(default_factory=dict)
    """By the scope's name. This and the next are filled only for a pass that needs them."""
    stored_keys: Mapping[str, Collection[Key]] = field(default_factory=dict)
    wanted_by: Callable[[str, Key], Collection[Address]] = lambda scope, key: ()
    """The resources that declare or manage a key."""

    @property
    def complete(self) -> bool:
        """Whether it is whole, with nothing left for later passes."""
        return self.whole and not self.deferred

    def is_known(self, scope: str, key: Key) -> bool:
        return key in self.declared_keys.get(scope, ()) or key in self.stored_keys.get(scope, ())


class Settled(Value, gc=False):
    """A Synced resource. While its version stays the same, no pass needs to look at it."""

    scope: str
    key: Key
    probe: Probe
    version: str


class Requeue(Value):
    """When a resource needs another look."""

    address: Address
    at: float | None
    awaits: tuple[Address, ...]


@dataclasses.dataclass(slots=True)
class PassResult:
    """A pass changes nothing. Its controller commits the edits, and then sends the writes."""

    edits: Edits = dataclasses.field(default_factory=Edits)
    writes: Sequence[Write] = ()
    changed: set[Address] = dataclasses.field(default_factory=set)
    """For whatever waits on them."""
    drifted: list[Address] = dataclasses.field(default_factory=list)
    repaired: list[tuple[Event, float]] = dataclasses.field(default_factory=list)
    """Each with the time at which its drift was first seen."""
    destroyed: Destroyed = dataclasses.field(default_factory=Destroyed)

    requeues: list[Requeue] = dataclasses.field(default_factory=list)
    settled: dict[Address, Settled] = dataclasses.field(default_factory=dict)
    unsettled: set[Address] = dataclasses.field(default_factory=set)
    synced: set[Address] = dataclasses.field(default_factory=set)
    transient: dict[Address, str] = dataclasses.field(default_factory=dict)
    """What `apply` waits for, each with the reason."""
    progressing: set[Address] = dataclasses.field(default_factory=set)
    """Those of `transient` that lack only their health."""
    degraded: set[Address] = dataclasses.field(default_factory=set)
    """Synced and Degraded, with `lifecycle.wait`."""

    faults: dict[str, Unknown] = dataclasses.field(default_factory=dict)
    moved: bool = False
    """A scope's identity changed while it was read."""
    inherited: bool = False
    """A whole read found an object with our mark and no row."""
    found_unmarkable: bool = False
    """It found one that can bear no mark, and has no row."""
    strays: dict[str, tuple[Key, ...]] = dataclasses.field(default_factory=dict)
