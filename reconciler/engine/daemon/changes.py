"""Tells which resources a revision changed, so that older trouble is not held against it."""

from collections.abc import Iterator, Mapping

from reconciler.engine.state.index import Index
from reconciler.manifests.revision import Manifest, Revision
from reconciler.manifests.sets.extension import live_sets
from reconciler.model.address import Address, whole_of
from reconciler.model.item import SetState
from reconciler.model.state import ResourceStatus, State
from reconciler.model.status import Status
from reconciler.model.value import Value, replace
from reconciler.reporting.report import entries_of


class Baseline(Value):
    """How things stood before the controllers took a revision."""

    unshown = ("revision", "entries", "digests")

    revision: Revision | None
    """None after a restart, when any manifest may have been edited."""
    entries: Mapping[str, ResourceStatus]
    digests: Mapping[Address, str]
    """Of the spec of each that was not Synced, as an edit may leave such an entry as it is."""
    tainted_since: float = float("inf")
    """From when an earlier process worked on the revision, so that the entries show it already."""


def changed_addresses(
    before: Baseline, revision: Revision, state: State, digests: Mapping[Address, str]
) -> tuple[Address, ...] | None:
    """`state` and `digests` are from after each backend was compared with it. None means all.

    An edited manifest always counts. Which members of a bundle an edit concerns, and what an edit
    of a Backend or a zone does, shows only in how their entries have moved.
    """
    if not before.entries:
        return None
    old = before.revision
    changed: set[Address] = set()
    if old:
        changed = {
            *(old.resources.keys() - revision.resources.keys()),
            *_edited_sets(old, revision),
        }
    changed |= {whole_of(a) for a, was in before.digests.items() if digests.get(a, was) != was}
    same_backends = {
        n for n, each in revision.backends.items() if old and old.backends.get(n) == each
    }
    for entry in entries_of(state):
        if _is_untouched(entry, before, revision):
            continue
        whole, was = whole_of(entry.address), before.entries.get(entry.id)
        ours, former = revision.manifest_of(whole), old.manifest_of(whole) if old else None
        edited = old is None or _differs(former, ours)
        exposed = edited or entry.backend not in same_backends
        declared = whole in revision.resources
        if (
            (old and edited and declared and not entry.retired)
            or entry.since >= before.tainted_since
            or _has_moved(was, entry, exposed=exposed)
        ):
            changed.add(whole)
            if entry.status is Status.UNKNOWN and entry.parent and not declared:
                changed.add(entry.parent)  # It may turn out to have new members.
    return tuple(sorted(changed | users_of(changed, outputs_used(revision))))


def outputs_used(revision: Revision) -> dict[Address, set[Address]]:
    """For each manifest that uses outputs, itself or in its Backend, the resources they are of."""
    used: dict[Address, set[Address]] = {}
    for address, manifest in revision.resources.items():
        for reference in (*manifest.references, *manifest.backend.references):
            if reference.output:
                source = revision.manifest_of(reference.name) or manifest
                used.setdefault(address, set()).update((reference.name, source.address))
    return used


def users_of(sources: set[Address], used: Mapping[Address, set[Address]]) -> set[Address]:
    """Return the manifests that use outputs of these resources, directly or through others."""
    by_source = Index[Address, Address]()
    for user, names in used.items():
        for name in names:
            by_source.add(name, user)
    found: set[Address] = set()
    while sources := {user for each in sources for user in by_source[each]} - found:
        found |= sources
    return found


def _edited_sets(old: Revision, new: Revision) -> Iterator[Address]:
    """Yield the edited sets whose members are not all known, so that no entry shows the edit."""
    before, after = ({a: s.definition for a, s in live_sets(each).items()} for each in (old, new))
    for address, state in new.sets.items():
        was = old.sets.get(address)
        edited = not was or was.failed != state.failed or before.get(address) != after.get(address)
        if edited and (state.unknown or state.failed):
            yield address
    inputs = {part.item: part.made_from for part in old.parts if part.made_from}
    for part in new.parts:
        if not (part.item and part.made_from):
            continue
        failed = (new.sets.get(part.item.set) or SetState()).failed
        if part.item.name in failed and part.made_from != inputs.get(part.item):
            yield part.item.set


def _is_untouched(entry: ResourceStatus, before: Baseline, revision: Revision) -> bool:
    """Whether it has stayed Synced with the same manifest, as nearly all do in an edit."""
    address, old = entry.address, before.revision
    if not (old and entry.status is Status.SYNCED and before.entries.get(address) is entry):
        return False
    former, ours = old.resources.get(address), revision.resources.get(address)
    same = ours is not None and (former is ours or former == ours)
    return same and entry.since < before.tainted_since


def _differs(old: Manifest | None, new: Manifest | None) -> bool:
    """A manifest that only moved to another file is the same."""
    if old is new or old is None or new is None:
        return old is not new
    alike = replace(new, backend=old.backend, source=old.source, directory=old.directory)
    return old.backend.name != new.backend.name or alike != old


def _has_moved(was: ResourceStatus | None, now: ResourceStatus, *, exposed: bool) -> bool:
    """`exposed` is whether its manifest or its Backend may have been edited."""
    if now.status in (Status.UNKNOWN, Status.PENDING):
        return exposed or was is None  # Such an entry hides what the edit means for it.
    if was is None:
        return True
    if was.status is Status.SYNCED:
        # Drift that happens to be seen meanwhile is not the revision's.
        moved = now.status is not Status.SYNCED or now.since != was.since
        return moved and (exposed or not now.drifted_at)
    if was.status is Status.UNKNOWN and was.before_outage:
        return exposed and was.before_outage != (now.status, now.reason, now.since)
    if was.diff or now.diff:
        return exposed and (was.diff, was.token) != (now.diff, now.token)
    return exposed and (was.status, was.reason, was.token) != (now.status, now.reason, now.token)
