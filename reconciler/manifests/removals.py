"""What guarded a manifest just before it was removed, which may never have been stored."""

from collections.abc import Mapping

from reconciler.manifests.revision import Revision
from reconciler.model.address import Address, whole_of
from reconciler.model.lifecycle import Lifecycle, safer
from reconciler.model.state import ObjectRecord

Lifecycles = Mapping[Address, Lifecycle]

_UNGUARDED = Lifecycle()


def lifecycles(revision: Revision) -> Lifecycles:
    """Return the lifecycle of each set and resource, under its former addresses too."""
    found = {a: each.lifecycle for a, each in revision.resources.items()}
    found |= {old: found[new] for old, new in revision.aliases.items() if new in found}
    return found | {a: each.lifecycle for a, each in revision.sets.items()}


def declared_by(row: ObjectRecord) -> tuple[Address, ...]:
    """Return the addresses that may declare a row. For a live item, files name only its set."""
    live = (item.set for item in row.items if item.query)
    return tuple(filter(None, (whole_of(row.address), row.parent, *live)))


def note_edit(guards: dict[Address, Lifecycle], before: Lifecycles, after: Lifecycles) -> None:
    """Add the guards of what an edit removes, and drop those of what it brings back."""
    for address in before.keys() - after.keys():
        if (guard := safer(guards.get(address, _UNGUARDED), before[address])) is not _UNGUARDED:
            guards[address] = guard
    for address in (guards.keys() & after.keys()) - before.keys():
        del guards[address]
