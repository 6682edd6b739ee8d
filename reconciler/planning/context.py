"""What the planner is told."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from reconciler.model.address import Address, Key
from reconciler.model.assessment import Assessment, Difference
from reconciler.model.desired import Resource
from reconciler.model.health import NO_HEALTH, HealthReport
from reconciler.model.item import Item, SetState
from reconciler.model.lifecycle import LastGuards, Lifecycle
from reconciler.model.loss import Loss
from reconciler.model.observation import Observation
from reconciler.model.pause import Pause
from reconciler.model.state import BackendState, ObjectRecord, Population, Ref, ResourceStatus
from reconciler.model.status import Status
from reconciler.model.value import Value, field


class Pair(Value):
    """A resource and its row. Either may be missing."""

    resource: Resource | None
    row: ObjectRecord | None
    scope: str = ""
    """The scope's id. Empty while the scope has never been reached."""
    key: Key | None = None

    @property
    def address(self) -> Address:
        subject = self.resource or self.row
        assert subject is not None
        return subject.address


class Observed(Value):
    """All that the provider said about a pair."""

    pair: Pair
    observation: Observation
    assessment: Assessment | None = None
    outputs: Mapping[str, Any] = field(default_factory=dict)
    health: HealthReport = NO_HEALTH
    hazard: str = ""
    """That of the assessment."""
    losses: tuple[Loss, ...] = ()
    """What its update, replace or delete would destroy."""
    fresh_key: Key = ""
    """The key for the replacement of an object with a generated id."""
    clashes: tuple[Key, ...] = ()
    """The undeclared keys that cannot exist beside this one."""
    claimed: bool = False
    """An exclusive group wants this undeclared object gone."""
    contents: tuple[Difference, ...] = ()
    """What an undeclared object holds, where that is safe to show."""
    doubt: str = ""
    """Why the object that is claimed may be another tool's."""
    approved_absent: bool = False
    """Its absence rests on a person's word."""


class DependencyStatus(Value):
    """How a resource stood when the pass began, over all of its members."""

    cause: str = ""
    """Why what depends on it has to wait. Empty when nothing has to."""
    checked: bool = True
    """Whether its own backend has looked at it since it last changed."""
    was_synced: bool = False
    """It is Unknown now, and was Synced when last seen."""
    exists: bool = False
    members: tuple[Address, ...] = ()
    refs: tuple[Ref, ...] = ()
    outputs: Mapping[str, Any] = field(default_factory=dict)


class PossibleHeir(Value):
    """Something that may stand for an undeclared object, which waits until that is known."""

    reason: str
    message: str
    address: Address = ""


class Leftover(Value):
    """What speaks for and against removing an object that no resource has claimed."""

    successor: Address | None = None
    """The resource that stood for it, and now stands for another object."""
    successor_digest: str = ""
    successor_backend: str = ""
    same_name: bool = False
    """The successor is a replacement or a new value, and was neither renamed nor moved."""
    claimed_elsewhere: bool = False
    """A declared resource has found this very object by way of another Backend."""
    possible_heir: PossibleHeir | None = None
    covered_by: Address | None = None
    needed_by: Address | None = None
    spared: bool = False
    """A group is told to leave its key alone."""
    declared_groups: tuple[Address, ...] = ()
    """Those of its groups that are still declared."""
    emptied_group: Address = ""
    """One of those that has no members."""
    lifecycle: Lifecycle | None = None
    """That of its group or its successor, as they are declared now."""
    backend_lifecycle: Lifecycle = field(default_factory=Lifecycle)


class RetryAfter(Value):
    """A resource's back-off after writes that failed or did not last."""

    until: float
    status: Status
    reason: str
    message: str
    transient: bool
    """Trying again soon may help, so `apply` waits for it."""


class Policy(Value):
    """What the user allows."""

    owner: str
    grace: float = 0
    consent: frozenset[str] | None = None
    """The destructions that were confirmed. None confirms all."""
    allow_mass_delete: bool = False
    take_over: str | None = None
    selectors: Sequence[str] = ()
    wait: bool = False
    """`lifecycle.wait` for every resource."""
    unattended: bool = False
    """Nobody is asked before a destruction, as under the daemon, so more of them are Held."""
    from_base: bool = False
    """Former manifests say which live values are secret, where no row does."""
    as_base: bool = False
    """These are such manifests. A daemon enforces them, so it has their unmarkable objects."""
    destroy: bool = False
    """Everything is to go, whatever the manifests declare."""


class Census(Value):
    """What the mass-delete guard counts, beyond the pairs of one pass."""

    scopes: Collection[str] = ()
    """The ids of the backend's scopes."""
    sizes: Mapping[Population, int] = field(default_factory=dict)
    """How many resources have an object."""
    doomed: Sequence[ObjectRecord] = ()
    """The backend's rows that are waiting to be removed."""
    destroyed: Mapping[Address, tuple[str, float]] = field(default_factory=dict)
    """This and the next are as in `BackendState`."""
    destroyed_from: Mapping[Address, Address] = field(default_factory=dict)
    vanished: Collection[Address] = ()
    """Those of `destroyed` that `sizes` no longer counts."""
    sets: Mapping[Address, SetState] = field(default_factory=dict)

    def lost_item(self, row: ObjectRecord) -> Item | None:
        """Return the live item that a row goes with. All of its members count as one."""
        lost = (e for e in row.items if e.set in self.sets and self.sets[e.set].has_lost(e))
        return next(lost, None) if row.items else None


class PlanContext(Value):
    policy: Policy
    backend: str
    now: float
    """When the observation began."""
    atomic: bool = False
    previous: Mapping[str, ResourceStatus] = field(default_factory=dict)
    """The stored entries of the pass's pairs, by id."""
    dependencies: Mapping[Address, DependencyStatus] = field(default_factory=dict)
    """Of every address that a pair may have to wait for."""
    containers: Mapping[Ref, Address] = field(default_factory=dict)
    """What is declared at each key that a target needs."""
    stages: Mapping[Address, Sequence[tuple[int, Address]]] = field(default_factory=dict)
    """`Group.stages`, for the groups of the pass's pairs."""
    births: Mapping[tuple[Address, Key], float] = field(default_factory=dict)
    """The `born` of a row that a resource has left at a key in what may be the same place."""
    leftovers: Mapping[Ref, Leftover] = field(default_factory=dict)
    """One for each row that is undeclared."""
    last_guards: LastGuards = field(default_factory=LastGuards)
    users: Sequence[ObjectRecord] = ()
    """The rows, in any backend, that use an undeclared row directly or through others."""
    census: Census = field(default_factory=Census)
    retries: Mapping[str, RetryAfter] = field(default_factory=dict)
    pauses: Sequence[Pause] = ()
    valid_since: float | None = 0
    """Since when the manifests have been valid without a break. None while they are not."""
    unread: Collection[str] = ()
    """The Backends that have had no pass yet with this database."""
    backends: Collection[BackendState] = ()
    up_to_date: bool = True
    """Whether the manifests on disk are still those that were loaded."""
