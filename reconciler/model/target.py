"""A provider's reading of a spec: the physical object that should exist."""

from collections.abc import Mapping
from typing import Any, Generic

from typing_extensions import TypeVar

from reconciler.model.address import Address, Key
from reconciler.model.status import Status
from reconciler.model.value import Value, field

Wanted = TypeVar("Wanted", default=Any, covariant=True)

# Shared, since an empty one for each resource adds up.
NO_MEMO: Mapping[str, str] = {}


class SpecWarning(Value):
    """A spec that is valid, and probably not what was meant."""

    pointer: str
    """Rooted at `spec`. It gives the line."""
    message: str


class Stage(Value):
    """A member's place in its group's order. A change waits for lower stages; a repair never."""

    number: int
    """Former members of the group are pruned after the stages below 0."""
    awaited: bool
    """Its health is waited for, as with `lifecycle.wait`."""
    seal: str = ""
    """A digest, safe to store, of what makes a change besides the fields that are not secret."""


class Guard(Value):
    """A field whose edits need consent as a delete does: when there are many in a scope at once."""

    field: str
    """Its name in the spec, and in `Target.fields`."""
    always: tuple[str, str] | None = None
    """The reason and the message, if a single edit needs it too."""


class Target(Value, Generic[Wanted], gc=False):
    scope: str
    """One of the names that `Provider.scopes` gives."""
    key: Key | None
    """Unique in the scope, and shown to users as the id. None asks for a generated id."""
    body: Wanted
    """The provider's own view of the spec."""
    fields: Mapping[str, object]
    """The whole of `body` as canonical JSON, rooted where diff paths and `lifecycle.ignore` are."""
    family: str = ""
    """Fixed keys: `clash` is asked about keys of one family.

    Generated ids: a name that only one object in the scope may bear, if there is one. It finds
    the object to adopt, and makes a replace delete first.
    """
    needs: tuple[Key, ...] = ()
    """Keys in the scope that, where they are ours, are written before and deleted after this."""
    holds_data: bool = False
    """The default of `lifecycle.protect`."""
    secret_fields: tuple[str, ...] = ()
    """JSON Pointers into `fields` whose values must reach no diff, output or row."""
    memo: Mapping[str, str] = field(default_factory=dict)
    """Stored with the intent: what it takes, beside the key, to find and delete the object."""
    part: str = ""
    """Tells apart several targets of one resource, which is still reported as one entry."""
    address: Address = ""
    """Set on a bundle's members, each of which is reported under an address of its own."""
    order: int = 0
    """Writes of a lower order are sent first. Unlike with `needs`, nothing waits for success."""
    covers: tuple[Key, ...] = ()
    """Keys that this object manages. One of ours that is undeclared is released, not deleted."""
    warnings: tuple[SpecWarning, ...] = ()
    own_secrets: bool = False
    """`complete` has traced the spec's secrets, so `secret_fields` needs none added."""
    stage: Stage | None = None
    guard: Guard | None = None
    public: bool = False
    """Whatever the object holds is published anyway, as an address is, and so is never hidden."""


class Unplaced(Value):
    """A spec that gives no target for now. Whatever it stood for before is left alone."""

    status: Status
    reason: str
    message: str
    address: Address = ""
    """Set when only this member of a bundle is affected."""
    pointer: str | None = None
    """As `Invalid.pointer`."""
    stage: Stage | None = None
    provisional: bool = False
    """A dependency or an earlier stage may bring what is missing, so it first waits for those."""
