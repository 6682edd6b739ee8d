"""What the engine asks of a provider, and how a write can end."""

from collections.abc import Awaitable, Callable, Collection, Mapping
from typing import Generic, TypeAlias

from reconciler.model.address import Address, Key
from reconciler.model.assessment import Claims
from reconciler.model.health import NO_HEALTH, HealthReport
from reconciler.model.loss import Loss
from reconciler.model.mark import Mark
from reconciler.model.observation import Live, Present
from reconciler.model.status import Action
from reconciler.model.target import Target, Wanted
from reconciler.model.value import Value, field


class Probe(Value, Generic[Wanted], gc=False):
    """What is known of a key before it is observed."""

    target: Target[Wanted] | None = None
    """None once the manifest is gone."""
    ids: tuple[str, ...] = ()
    memo: Mapping[str, str] = field(default_factory=dict)
    seen: bool = False
    """We have seen an object of ours at this key."""
    in_doubt: Action = Action.NONE
    """A write of ours whose outcome was never learnt, after a lost reply or a crash."""
    import_id: str = ""
    """From the `import` command: find the object by this id, whatever the memo says."""
    handle: str = ""
    """Of the write in progress whose outcome is not known yet."""
    address: Address = ""
    outputs: Collection[str] = ()
    """The outputs that other resources use."""
    family: str = ""
    """That of its row."""
    claims: Claims = None
    """The `Update.claims` of its writes that are in flight or in doubt."""


class Put(Value, Generic[Wanted, Live]):
    """Make the object at `key` equal to `target`, and give it `mark` in the same write."""

    key: Key
    target: Target[Wanted]
    mark: Mark
    live: Present[Live] | None = None
    """The write is conditional on this. None creates, and must not overwrite anything."""
    ignore: tuple[str, ...] = ()
    """JSON Pointers into `Target.fields` that keep their live value. A create sets them."""
    memo: Mapping[str, str] = field(default_factory=dict)
    revert_edits: bool = False
    """`lifecycle.manualEdits: revert`: fields that a person added are drift."""
    displaces: tuple[Key, ...] = ()
    """For `assess`: objects of the family that are not ours, and that an exclusive zone deletes."""
    losses: tuple[Loss, ...] = ()
    """For `write`: what the plan listed. A write that would delete more is `Outdated`."""
    health: HealthReport = NO_HEALTH
    """That of `live`, with its deadline applied. A Degraded object is assessed in every pass."""
    held: bool = False
    """Its last assessment waits for a person. A harmless repair may be offered in its place."""


class Delete(Value, Generic[Live]):
    key: Key
    live: Present[Live]
    memo: Mapping[str, str] = field(default_factory=dict)
    successor: Target | None = None
    """In a replace, what will take its place."""
    losses: tuple[Loss, ...] = ()
    """As `Put.losses`."""


class Release(Value, Generic[Live]):
    """Remove our mark and nothing else."""

    key: Key
    live: Present[Live]
    memo: Mapping[str, str] = field(default_factory=dict)


Step: TypeAlias = Put[Wanted, Live] | Delete[Live] | Release[Live]

# One step. Only an `atomic` provider gets more: deletes, then creates, to land whole or not at all.
Change: TypeAlias = tuple[Step[Wanted, Live], ...]


class Receipt(Value):
    """What only the reply to a write tells. It is committed before anything else is sent."""

    ids: tuple[str, ...] = ()
    """If any, the object is ours by these from now on."""
    memo: Mapping[str, str] = field(default_factory=dict)
    """Merged into the stored memo. Never a secret."""


class Done(Value):
    """The backend accepted it. The engine still observes again before it believes so."""

    version: str = ""
    """The `Present.version` at which the object is known to be equal, to spare an assessment."""
    receipt: Receipt | None = None
    unsettled: bool = False
    """A part of an earlier write may still land, so the key is watched as after a lost create."""


class Refused(Value):
    """It is certain that the write did not land, and never will."""

    reason: str
    message: str
    transient: bool = False
    """The same write may soon succeed (a rate limit, a webhook that is starting)."""
    receipt: Receipt | None = None
    """For a task that has failed for good, and left something behind."""


class Outdated(Value):
    """A precondition failed or the object exists already: nothing landed, so observe again."""

    message: str = "it changed after it was read"


class InProgress(Value):
    """A task began in the backend. The handle is stored and given to `follow` until it ends."""

    handle: str
    message: str


class InDoubt(Value):
    """The write may have landed, in whole or in part, or may land later."""

    message: str
    receipt: Receipt | None = None
    reason: str = ""
    """For a task that is known to have failed: the resource is Failed at once, for this reason."""


Outcome: TypeAlias = Done | Refused | Outdated | InProgress | InDoubt


class LongWrite(Value):
    """A write that takes long in this process. The engine runs it beside the passes.

    Until it ends, probes of its key have a `handle`, no other write of that key is sent, and its
    provider stays open. It is cancelled when the process stops or loses the lease.
    """

    message: str
    run: Callable[[], Awaitable[Outcome]]
    patience: float = 0
    """How long the pass waits for it, so that a quick one is never shown as in progress."""
