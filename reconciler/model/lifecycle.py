"""What may be done to a resource's object."""

from collections.abc import Mapping
from typing import Literal

from reconciler.model.address import Address
from reconciler.model.value import Value, field, replace


class Lifecycle(Value):
    adopt: Literal["never", "ifIdentical", "always"] = "ifIdentical"
    on_remove: Literal["delete", "keep"] | None = None
    """None deletes what was created and keeps what was adopted."""
    protect: bool | None = None
    """None, in a manifest, protects the kinds that hold data."""
    mode: Literal["enforce", "observe"] = "enforce"
    ignore: tuple[str, ...] = ()
    wait: bool = False
    """What depends on it waits until it is Healthy."""
    deadline: float | None = None
    """The seconds without progress after which it is Degraded. None leaves that to its kind."""
    manual_edits: Literal["keep", "revert"] = "keep"


class LastGuards(Value):
    """What guarded manifests just before they were removed, where their rows do not say so yet."""

    by_address: Mapping[Address, Lifecycle] = field(default_factory=dict)
    unread_since: str = ""
    """The commits after this one could not be read, so anything removed may have had a guard."""


def safer(stored: Lifecycle, declared: Lifecycle) -> Lifecycle:
    """Return `stored` with the guards of `declared`, or itself if it has them all."""
    if declared.protect and not stored.protect:
        stored = replace(stored, protect=True)
    if declared.on_remove == "keep" and stored.on_remove != "keep":
        stored = replace(stored, on_remove="keep")
    if declared.mode == "observe" and stored.mode != "observe":
        stored = replace(stored, mode="observe")
    return stored
