"""Desired state has three values too: Declared, Unresolved, and undeclared (None).

Only what is undeclared is pruned.
"""

from typing import TypeAlias

from reconciler.model.address import Address, Key
from reconciler.model.item import Item
from reconciler.model.lifecycle import Lifecycle
from reconciler.model.status import Status
from reconciler.model.target import Stage, Target
from reconciler.model.value import Value


class Declared(Value, gc=False):
    address: Address
    target: Target
    lifecycle: Lifecycle
    digest: str
    """Of the spec without its secrets. Approvals are bound to it."""
    fingerprint: str
    """Of the whole spec. With secrets it is salted, and means nothing to another process."""
    source: str = ""
    parent: Address = ""
    """The bundle, the zone, or the resource of which this is a part."""
    aliases: tuple[Address, ...] = ()
    depends_on: tuple[Address, ...] = ()
    secret_fields: tuple[str, ...] = ()
    wanted: tuple[str, ...] = ()
    """The outputs that others refer to."""
    inputs: tuple[tuple[Address, str, object], ...] = ()
    """The outputs of others that are in its target: whose, which, and the value."""
    notes: tuple[str, ...] = ()
    items: tuple[Item, ...] = ()
    stated: str = ""
    """A digest of what its author wrote for the guarded field, where that is not its value."""

    @property
    def stage(self) -> Stage | None:
        return self.target.stage


class Unresolved(Value):
    address: Address
    status: Status
    reason: str
    message: str
    lifecycle: Lifecycle
    parent: Address = ""
    place: tuple[str, Key] | None = None
    """The scope's name and the key, where they can be told all the same."""
    dependency: Address = ""
    """The resource whose output it waits for."""
    stage: Stage | None = None
    provisional: bool = False
    """As `Unplaced.provisional`."""
    depends_on: tuple[Address, ...] = ()
    items: tuple[Item, ...] = ()


Resource: TypeAlias = Declared | Unresolved
