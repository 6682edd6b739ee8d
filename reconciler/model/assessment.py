"""How a live object compares with its target. Ownership marks are no part of the comparison."""

from collections.abc import Mapping
from typing import Any, TypeAlias

from reconciler.model.loss import Loss
from reconciler.model.observation import Unknown
from reconciler.model.value import Value

# Names, each with what it takes to find an object by it. None if the provider states none.
Claims: TypeAlias = Mapping[str, str] | None


class Difference(Value):
    path: str
    """A JSON Pointer into `Target.fields`, without the leading slash."""
    live: Any
    desired: Any


class Equal(Value):
    notes: tuple[str, ...] = ()
    """Remarks for `plan` and `explain` that leave the status as it is. Never a secret."""


class Update(Value):
    """One write makes it equal. Also the answer for a valid object that does not exist yet."""

    diff: tuple[Difference, ...] = ()
    disruption: str = ""
    """What the write interrupts, such as `needs a power cycle`. `protect` holds such a write."""
    hazard: str = ""
    """Why else the write to a live object waits for `approve`, protected or not."""
    notes: tuple[str, ...] = ()
    changed_by: str = ""
    """Who made the live object differ, where the backend says."""
    losses: tuple[Loss, ...] = ()
    """Every object that the write would delete."""
    members: tuple[int, int | None] = (0, None)
    """If it manages other objects, as a release does: how many, before and after the write."""
    claims: Claims = None
    """Vacant names that the write may give the object, where its key is not its name.

    They are stored before the write, and come back in `Probe.claims` while it is in doubt.
    """
    blind: bool = False
    """For a create: only its row could tell that we have made it before."""
    nameless: bool = False
    """It is blind, and no setting says which object it is, so each create makes another."""
    unrestorable: str = ""
    """For a create: what it cannot bring back. If others deleted it, it waits for `approve`."""
    overwrites: bool = False
    """It is blind, and would overwrite an object that differs and cannot be adopted."""
    rolled_back: bool = False
    """It was tried and undone. It waits for `approve` as Failed, and `hazard` says why."""
    cause: str = ""
    """Why it is written, if that is neither an edit nor drift. If blind, where it may exist."""


class Replace(Value):
    """It cannot be changed in place, and its replacement is known to be valid."""

    diff: tuple[Difference, ...]
    cause: str
    notes: tuple[str, ...] = ()
    hazard: str = ""
    """As `Update.hazard`."""
    losses: tuple[Loss, ...] | None = None
    """What it would delete, if that is not what `Kind.losses` says of a plain delete."""
    claims: Claims = None
    """As `Update.claims`, for the new object."""
    for_good: bool = False
    """Nothing takes its place: it is a member that its group lists only in order to delete it."""


class Invalid(Value):
    reason: str
    message: str
    pointer: str | None = None
    """The field at fault, rooted at `spec`. With it, the message gains its file and line."""
    conflict: bool = False
    """The spec is sound, but something that it needs is another's."""


Assessment: TypeAlias = Equal | Update | Replace | Invalid | Unknown
