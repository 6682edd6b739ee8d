"""The server's record of who set which field, which decides what an apply removes."""

from typing import Any

from reconciler.providers.kubernetes.keys import Object
from reconciler.providers.kubernetes.marks import FIELD_MANAGER
from reconciler.providers.kubernetes.trees import Path


def our_fields(live: Object) -> dict[str, Any]:
    entries = live["metadata"].get("managedFields", ())
    return next((entry.get("fieldsV1", {}) for entry in entries if _is_ours(entry)), {})


def owns(live: Object, path: Path) -> bool:
    """Whether leaving the field out of an apply could remove it."""
    fields = our_fields(live)
    for step in path:
        if f"f:{step}" not in fields:
            # Items of a list are recorded by their keys, which a pointer does not tell.
            return any(name.startswith(("k:", "v:")) for name in fields)
        if not (fields := fields[f"f:{step}"]):
            break
    return True


def sole_ownership(live: Object) -> list[Object] | None:
    """`managedFields` in which nobody shares a field with us, or None if that is so already.

    A field that kubectl once set to the same value would otherwise outlive its removal from the
    manifest.
    """
    ours = our_fields(live)
    entries = live["metadata"].get("managedFields", [])
    reduced = [
        entry
        if _is_ours(entry) or entry.get("subresource")
        else entry | {"fieldsV1": _without(entry.get("fieldsV1", {}), ours)}
        for entry in entries
    ]
    return None if reduced == entries else [entry for entry in reduced if entry.get("fieldsV1")]


def _is_ours(entry: Object) -> bool:
    return (entry.get("manager"), entry.get("operation")) == (FIELD_MANAGER, "Apply")


def _without(theirs: dict[str, Any], ours: dict[str, Any]) -> dict[str, Any]:
    rest = {}
    for name, below in theirs.items():
        if name not in ours:
            rest[name] = below
        elif left := _without(below, ours[name]):
            rest[name] = left
    return rest
