"""What is stored for one owner. These classes are the format of the database and of exports.

A new field needs a default, so that what earlier releases stored still opens. A field that has its
default is not stored, so a default must never change.
"""

import dataclasses
from collections.abc import Collection, Mapping
from typing import Any, Literal, TypeAlias

from reconciler.model.address import Address, Key, whole_of
from reconciler.model.assessment import Claims, Difference
from reconciler.model.clock import Instant
from reconciler.model.deployment import Deployment, ManifestsState
from reconciler.model.health import Health
from reconciler.model.history import Event
from reconciler.model.item import Item, is_live, sets_of
from reconciler.model.lifecycle import Lifecycle
from reconciler.model.loss import Loss
from reconciler.model.pause import Pause
from reconciler.model.status import Action, Reason, Status
from reconciler.model.value import PartlyCompared, Value, field, replace

# A physical object: the id of its scope, and its key.
Ref: TypeAlias = tuple[str, Key]
# Objects that the mass-delete guard counts together: the id of their scope, and their group if any.
Population: TypeAlias = tuple[str, Address]
_USUAL = Lifecycle()


class Scope(Value):
    """A place that holds objects. It outlives the name and the credentials of its Backend."""

    id: str
    provider: str
    name: str
    backend: str
    locator: str
    identity: str | None = None
    abandoned: bool = False
    """Its Backend was accepted as another place."""
    suspect: str = ""
    """The other place that its Backend was last seen to be."""
    accepted: str = ""
    """The `suspect` that the operator accepted, or `*` for whichever is seen next."""


class Intent(Value):
    """A write that was about to be sent, and whose outcome is not recorded."""

    action: Action
    handle: str = ""
    message: str = ""
    completes: bool = False
    """It is the create of a replace whose delete is in the history already."""
    losses: tuple[Loss, ...] = ()
    claims: Claims = None
    """As `Update.claims`. No two rows of a scope claim one name."""


class Doubt(Value):
    """A write that may still land."""

    action: Action
    until: Instant
    sole: bool
    """No other write can have had the same effect, so seeing the effect ends the doubt."""
    claims: Claims = None
    """Those of every write that it stands for."""


class ObjectRecord(Value, gc=False):
    """Our claim on an object that exists or may exist. It holds all it takes to delete it."""

    scope: str
    key: Key
    address: Address
    lifecycle: Lifecycle = _USUAL
    current: bool = True
    generated: bool = False
    adopted: bool = False
    seen: bool = False
    born: Instant = 0.0
    """Shared by rows in two scopes that may stand for one object."""
    ids: tuple[str, ...] = ()
    memo: Mapping[str, str] = field(default_factory=dict)
    family: str = ""
    parent: Address = ""
    source: str = ""
    uses: tuple[Ref, ...] = ()
    """Objects, and groups as `group_ref`, that are not deleted before this one."""
    secret_fields: tuple[str, ...] = ()
    digest: str = ""
    """Of the spec to which it was last equal."""
    verified: str = ""
    """Of that spec and the live version together. While it holds, nothing is assessed."""
    intent: Intent | None = None
    doubt: Doubt | None = None
    doomed_since: Instant | None = None
    latched: bool = False
    """It was part of a mass delete."""
    approval: str = ""
    notes: tuple[str, ...] = ()
    """Those of the assessment that `verified` stands for."""
    foreign: bool = False
    """It is not ours, but lies in an exclusive group that does not declare it."""
    preexisting: bool = False
    """It is foreign, and was there before its group became exclusive."""
    items: tuple[Item, ...] = ()
    """The sets that made its resource, outermost first."""
    stated: str = ""
    """A digest of the guarded field, as the manifest that it was last equal to stated it."""
    mass_update: str = ""
    """The same for an edit that is not written yet, and was one of too many."""

    @property
    def ref(self) -> Ref:
        return (self.scope, self.key)

    @property
    def claims(self) -> Claims:
        """The names that a write in flight or in doubt may have given its object."""
        earlier = self.doubt.claims if self.doubt else None
        latest = self.intent.claims if self.intent else None
        return earlier if latest is None else {**(earlier or {}), **latest}

    def without_claims(self, names: Collection[str]) -> "ObjectRecord":
        def others(claims: Claims) -> Claims:
            return claims and {name: each for name, each in claims.items() if name not in names}

        intent = self.intent and replace(self.intent, claims=others(self.intent.claims))
        doubt = self.doubt and replace(self.doubt, claims=others(self.doubt.claims))
        return replace(self, intent=intent, doubt=doubt)

    @property
    def group(self) -> Address:
        """Its zone or bundle. The parts of one resource are no group to users."""
        return self.parent if self.parent and self.parent != whole_of(self.address) else ""

    @property
    def groups(self) -> tuple[Address, ...]:
        """Every group that it lies in, innermost first."""
        if not (self.parent or self.items):
            return ()
        group, sets = self.group, sets_of(self.items)[::-1]
        return (group, *sets) if group else sets

    def is_taken_by(self, items: tuple[Item, ...]) -> bool:
        """Whether a live item now declares an object that a manifest declared."""
        return is_live(items) and self.seen and not (self.foreign or is_live(self.items))

    @property
    def population(self) -> Population:
        return (self.scope, self.group or (self.items[0].set if self.items else ""))


def group_ref(group: Address) -> Ref:
    """Return what stands in `uses` for all of a group's members, so that no row lists them."""
    return ("", group)


def take_over_approval(owner: str) -> str:
    """Return the `approval` that lets one object be taken from this owner."""
    return f"take-over {owner}"


def retired_id(ref: Ref) -> str:
    return f"@{ref[0]}/{ref[1]}"


class Timer(Value):
    """How long an object that is Progressing has made no progress."""

    subject: str
    """A digest of the object's id and its goal."""
    remaining: int | None
    """The fewest steps that it has had left."""
    since: Instant
    limit: float
    stopped: Instant | None = None
    """When it ceased to be Progressing. The timer goes on if it falls back within `limit`."""


class ResourceStatus(PartlyCompared, gc=False):
    """The latest observation of a resource, or of an object that is no longer declared."""

    uncompared = ("since",)

    address: Address
    backend: str
    status: Status
    scope: str = ""
    key: Key | None = None
    retired: bool = False
    parent: Address = ""
    observed: Literal["present", "absent", "unknown"] = "unknown"
    action: Action = Action.NONE
    reason: str = ""
    message: str = ""
    diff: tuple[Difference, ...] = ()
    outputs: Mapping[str, Any] = field(default_factory=dict)
    token: str = ""
    """Set when the action destroys or disrupts. Approval and consent are given to this."""
    was_synced: bool = False
    """For Unknown: it was Synced when last seen."""
    since: Instant = 0.0
    health: Health = Health.NONE
    health_message: str = ""
    contents: tuple[tuple[Key, Health], ...] = ()
    """The objects that it holds and that are no resources themselves, such as a release's."""
    notes: tuple[str, ...] = ()
    """Remarks that leave the status as it is, such as a field that was added by hand."""
    dependency: Address = ""
    """What it waits for. When Held without a token, this is what needs the approval."""
    other_owner: str = ""
    handover: str = ""
    """The command that makes the object's other manager let go of it."""
    changed_by: str = ""
    drifted_at: Instant = 0.0
    """When the drift that is not repaired yet was first seen."""
    before_outage: tuple[Status, str, Instant] | None = None
    """For Unknown: its last known status, reason and `since`."""
    awaited: bool = False
    """It has a health, and `lifecycle.wait` applies."""
    losses: tuple[Loss, ...] = ()
    """Every object that the action deletes."""
    health_since: Instant = 0.0
    troubled: bool = False
    """It has been Failed, in Conflict or Degraded since it was last Synced and well."""
    observe_only: bool = False
    timers: tuple[Timer, ...] = ()
    sets: tuple[Address, ...] = ()
    """Those that made it."""

    @property
    def groups(self) -> tuple[Address, ...]:
        """The other addresses that stand for it."""
        return (self.parent, *self.sets) if self.parent else self.sets

    @property
    def needs_approval(self) -> bool:
        return self.status is Status.HELD or self.reason == Reason.ROLLED_BACK

    @property
    def ready(self) -> bool:
        """Whether its health lets what depends on it go ahead."""
        return not self.awaited or self.health is Health.HEALTHY

    @property
    def id(self) -> str:
        return retired_id((self.scope, self.key or "")) if self.retired else self.address


class BackendState(Value):
    name: str
    provider: str
    up: bool = False
    message: str = ""
    scopes: Mapping[str, str] = field(default_factory=dict)
    """The id of each scope, by name."""
    observed_at: Instant | None = None
    strays: tuple[Key, ...] = ()
    warnings: tuple[str, ...] = ()
    destroyed: Mapping[Address, tuple[str, Instant]] = field(default_factory=dict)
    """What the daemon has lately destroyed unasked, in which scope, and when."""
    destroyed_from: Mapping[Address, Address] = field(default_factory=dict)
    """The group of each of those that had one."""
    exclusive: tuple[str, ...] = ()
    """A digest for each place that has been listed whole since it became exclusive."""
    blank: Mapping[str, Instant] = field(default_factory=dict)
    """The manifest files that are empty, and when each was first seen to be."""
    inherited_at: Instant = 0.0
    """When its first read found objects with our mark and no row, as after a lost database."""
    found_unmarkable_at: Instant = 0.0
    """When that read found declared objects that can bear no mark, and so may have been ours."""


@dataclasses.dataclass(slots=True)
class State:
    scopes: dict[str, Scope] = dataclasses.field(default_factory=dict)
    rows: dict[Ref, ObjectRecord] = dataclasses.field(default_factory=dict)
    entries: dict[str, ResourceStatus] = dataclasses.field(default_factory=dict)
    backends: dict[str, BackendState] = dataclasses.field(default_factory=dict)
    pauses: tuple[Pause, ...] = ()
    manifests: ManifestsState = dataclasses.field(default_factory=ManifestsState)

    def copy(self) -> "State":
        return State(
            self.scopes.copy(),
            self.rows.copy(),
            self.entries.copy(),
            self.backends.copy(),
            self.pauses,
            self.manifests,
        )


@dataclasses.dataclass(slots=True)
class Edits:
    """What one transaction changes. None deletes."""

    scopes: dict[str, Scope | None] = dataclasses.field(default_factory=dict)
    rows: dict[Ref, ObjectRecord | None] = dataclasses.field(default_factory=dict)
    entries: dict[str, ResourceStatus | None] = dataclasses.field(default_factory=dict)
    backends: dict[str, BackendState | None] = dataclasses.field(default_factory=dict)
    pauses: tuple[Pause, ...] | None = None
    events: list[Event] = dataclasses.field(default_factory=list)
    manifests: ManifestsState | None = None
    deployments: list[Deployment] = dataclasses.field(default_factory=list)

    def __bool__(self) -> bool:
        changed = self.scopes or self.rows or self.entries or self.backends or self.events
        return bool(changed or self.manifests or self.deployments) or self.pauses is not None

    def extend(self, later: "Edits") -> "Edits":
        self.scopes |= later.scopes
        self.rows |= later.rows
        self.entries |= later.entries
        self.backends |= later.backends
        self.pauses = self.pauses if later.pauses is None else later.pauses
        self.events += later.events
        self.deployments += later.deployments
        self.manifests = later.manifests or self.manifests
        return self

    def then(self, later: "Edits") -> "Edits":
        return Edits().extend(self).extend(later)

    def apply_to(self, state: State) -> None:
        _apply(self.scopes, state.scopes)
        _apply(self.rows, state.rows)
        _apply(self.entries, state.entries)
        _apply(self.backends, state.backends)
        state.pauses = state.pauses if self.pauses is None else self.pauses
        state.manifests = self.manifests or state.manifests


def _apply(changes: Mapping[Any, Any], records: dict[Any, Any]) -> None:
    for key, record in changes.items():
        if record is None:
            records.pop(key, None)
        else:
            records[key] = record
