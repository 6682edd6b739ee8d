"""Finds what an update takes away because of an edit. A repair takes only what the state lacks."""

from collections.abc import Iterator
from typing import Any

from reconciler.model.secrets import texts_in
from reconciler.providers.opentofu.formats import Change, Plan, ResourceChange, Schemas
from reconciler.providers.support.terraform import entries_in, loses_data, unpacked


def drops_blocks(plan: Plan) -> bool:
    """Whether it takes the plugins' schemas to judge this plan. They are slow to get."""
    changes = (each.change for each in plan.resource_changes if each.change.actions == ("update",))
    return any(next(_shrunk(change, change.before), None) for change in changes)


def lost_data(resource: ResourceChange, stored: Any, schemas: Schemas) -> tuple[str, ...]:
    """Return the attributes that lose keys or blocks in a way that is more than routine."""
    lost = []
    for name, declared, planned in _shrunk(resource.change, stored):
        value, made = unpacked(resource.change.before[name]), schemas.generated_in(resource, name)
        blocks = value.values() if isinstance(value, dict) else value
        generated = [each.get(n) for each in blocks if isinstance(each, dict) for n in made]
        if loses_data(declared, planned, generated=any(texts_in(generated))):
            lost.append(name)
    return tuple(lost)


def removed_secrets(change: Change, stored: Any) -> list[str]:
    """Return the secrets that it unsets, unless it sets another, which takes their place."""
    before, after = change.before or {}, change.after or {}
    if any(after.get(name) and not before.get(name) for name in _secrets(change.after_sensitive)):
        return []
    return [
        name
        for name in _secrets(change.before_sensitive)
        if before.get(name) and isinstance(before[name], str) and (stored or {}).get(name)
        if not (after.get(name) or _is_unknown(change, name))
    ]


def _shrunk(change: Change, stored: Any) -> Iterator[tuple[str, int, int]]:
    """Yield each such attribute, with how many entries the HCL had given it, and will."""
    for name, value in (change.before or {}).items():
        declared = min(entries_in(name, value), entries_in(name, (stored or {}).get(name)))
        # A map's keys whose values are not known yet are missing from `after`.
        sides = (change.after or {}, change.after_unknown or {})
        after, unknown = (unpacked(each.get(name)) for each in sides)
        merged = after | unknown if isinstance(after, dict) and isinstance(unknown, dict) else after
        planned = len(merged) if isinstance(merged, dict | list) else 0
        if planned < declared and not _is_unknown(change, name):
            yield name, declared, planned


def _secrets(marks: Any) -> list[str]:
    return [name for name, mark in marks.items() if mark is True] if isinstance(marks, dict) else []


def _is_unknown(change: Change, name: str) -> bool:
    return (change.after_unknown or {}).get(name) is True
